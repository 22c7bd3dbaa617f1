package verifier

import (
	"bytes"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// CheckLimit refuses a size over a limit. what is the thing that the limit is for.
func CheckLimit(path, what string, size, limit int64) wire.Faults {
	if size <= limit {
		return nil
	}
	return wire.At(path, 0, wire.Faultf(wire.LimitExceeded, "%s bytes is over the limit of %s for %s",
		humanize.Comma(size), humanize.IBytes(uint64(limit)), what))
}

// CheckSize compares one file with the limit for its place in the layout.
func CheckSize(path string, size int64) wire.Faults {
	switch section := wire.PlaceOf(path).Section; {
	case section == wire.ManifestSection:
		return CheckLimit(path, "the manifest", size, wire.MaxManifestBytes)
	case section.IsLog():
		return CheckLimit(path, "a log segment", size, wire.MaxSegmentBytes)
	}
	return CheckLimit(path, "a file outside the logs", size, wire.MaxFileBytes)
}

func tooManyLines(path string) wire.Faults {
	return wire.At(path, 0, wire.Faultf(wire.LimitExceeded, "the log is over the limit of %s lines",
		humanize.Comma(wire.MaxLogLines)))
}

// checkLimits refuses what the manifest alone shows to be too large.
func checkLimits(members []wire.Listed) wire.Faults {
	var authority, all int64
	for _, listed := range members {
		if faults := CheckSize(listed.Path, int64(listed.Bytes)); len(faults) > 0 {
			return faults
		}
		all += int64(listed.Bytes)
		if place := wire.PlaceOf(listed.Path); place.Section == wire.AuthoritySection {
			authority += int64(listed.Bytes)
		} else if place.Section.IsLog() && (place.Number-1)*wire.SegmentLines >= wire.MaxLogLines {
			return tooManyLines(listed.Path)
		}
	}
	return append(CheckLimit(wire.ManifestPath, "all authority files together", authority, wire.MaxAuthorityAll),
		CheckLimit(wire.ManifestPath, "all members together", all, wire.MaxBundleBytes)...)
}

// readSegment fills data, and stops at the first line that is too long.
func readSegment(src io.Reader, path string, firstLine int, data []byte) error {
	const step = 256 << 10
	line, lineStart := firstLine, 0
	for read := 0; read < len(data); {
		n, err := io.ReadFull(src, data[read:min(read+step, len(data))])
		if err != nil {
			return err
		}
		read += n
		for {
			length := bytes.IndexByte(data[lineStart:read], '\n') + 1
			if length > wire.MaxLineBytes || length == 0 && read-lineStart >= wire.MaxLineBytes {
				return wire.LineTooLong(path, line)
			}
			if length == 0 {
				break
			}
			line, lineStart = line+1, lineStart+length
		}
	}
	return nil
}
