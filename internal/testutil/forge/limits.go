package forge

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Oversized is a small file that breaks one limit of the format.
type Oversized struct {
	Code  wire.Code
	Names string // what the fault's message must say
	Make  func(*Bundle) []byte
}

// OverLimit has a bundle for every limit, by name.
var OverLimit = map[string]Oversized{
	"manifest": {wire.LimitExceeded, "limit of 16 MiB for the manifest", func(*Bundle) []byte {
		return endless(tarOf(nil, &tar.Header{Name: wire.ManifestPath, Size: 7 << 30}), nil)
	}},
	"file": {wire.LimitExceeded, "limit of 1.0 MiB for a file outside the logs", func(b *Bundle) []byte {
		return endless(tarOf(b.All()[:2], &tar.Header{Name: "unlisted", Size: 7 << 30}), nil)
	}},
	"segment": {wire.LimitExceeded, "limit of 64 MiB for a log segment", func(b *Bundle) []byte {
		return endless(tarOf(b.All()[:len(b.Files)], &tar.Header{Name: wire.Reports.Path(1), Size: 7 << 30}), nil)
	}},
	"authority": {wire.LimitExceeded, "limit of 64 MiB for all authority files", claiming(wire.AuthoritySection, 65, wire.MaxFileBytes)},
	"lines":     {wire.LimitExceeded, "limit of 10,000,000 lines", claiming(wire.Reports, 9767, 1024)},
	"members":   {wire.LimitExceeded, "limit of 64 GiB for all members", claiming(wire.Reports, 1025, wire.MaxSegmentBytes)},
	"line": {wire.LimitExceeded, "limit of 64 KiB for a log line", func(b *Bundle) []byte {
		b.Manifest.Members[len(b.Files)-1].Bytes = wire.MaxSegmentBytes
		return endless(tarOf(b.All()[:len(b.Files)], &tar.Header{Name: wire.Reports.Path(1), Size: wire.MaxSegmentBytes}), nil)
	}},
	"window": {wire.LimitExceeded, "window is over the limit of 128 MiB", func(*Bundle) []byte {
		// A frame that asks for 256 MiB, and holds one empty last block.
		return []byte{0x28, 0xb5, 0x2f, 0xfd, 0, 18 << 3, 1, 0, 0}
	}},
	"padding": {wire.BadContainer, "padding after the tar stream is over the limit of 1.0 MiB", func(b *Bundle) []byte {
		return endless(tarOf(b.All(), nil), nil)
	}},
	"headers": {wire.BadContainer, "tar headers are over the limit", func(*Bundle) []byte {
		return endless(nil, paxHeader("comment="+string(bytes.Repeat([]byte("x"), 500_000))))
	}},
	"sparse": {wire.BadContainer, "sparse file, which would expand to 1.0 TiB", func(*Bundle) []byte {
		entry := tarOf([]File{{wire.ManifestPath, nil}}, nil)
		return compress(append(paxHeader("GNU.sparse.size=1099511627776", "GNU.sparse.numblocks=1", "GNU.sparse.map=0,0"), entry...))
	}},
}

// claiming lists files that the bundle does not go on to hold.
func claiming(section wire.Section, count int, size wire.Int) func(*Bundle) []byte {
	return func(b *Bundle) []byte {
		b.Manifest.Members = nil
		for number := range count {
			b.Manifest.Members = append(b.Manifest.Members, wire.Listed{Path: section.Path(number + 1), Bytes: size})
		}
		return Pack(b.All())
	}
}

// tarOf ends with the header last, or without one with the end marker.
func tarOf(files []File, last *tar.Header) []byte {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, f := range files {
		must(0, w.WriteHeader(&tar.Header{Name: f.Path, Size: int64(len(f.Data))}))
		must(w.Write(f.Data))
	}
	if last != nil {
		must(0, w.WriteHeader(last))
	} else {
		must(0, w.Close())
	}
	return stream.Bytes()
}

// paxHeader is made by hand, since archive/tar will not write a sparse one.
func paxHeader(records ...string) []byte {
	var body bytes.Buffer
	for _, record := range records {
		const digits = 7
		fmt.Fprintf(&body, "%0*d %s\n", digits, digits+len(record)+2, record)
	}
	entry := tarOf([]File{{"pax", body.Bytes()}}, nil)
	const typeFlag, checksum, endMarker = 156, 148, 1024
	var sum int
	must(fmt.Sscanf(string(entry[checksum:]), "%6o", &sum))
	copy(entry[checksum:], fmt.Sprintf("%06o", sum+tar.TypeXHeader-int(entry[typeFlag])))
	entry[typeFlag] = tar.TypeXHeader
	return entry[:len(entry)-endMarker]
}

func compress(data []byte) []byte {
	return must(zstd.NewWriter(io.Discard, zstd.WithEncoderLevel(zstd.SpeedFastest))).EncodeAll(data, nil)
}

// endless follows start with gigabytes of filler, or of zeros if that is nil.
func endless(start, filler []byte) []byte {
	if filler == nil {
		filler = make([]byte, 1<<20)
	}
	return append(compress(start), bytes.Repeat(compress(filler), 8<<10)...)
}
