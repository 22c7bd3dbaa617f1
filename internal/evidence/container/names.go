package container

import (
	"archive/tar"
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Extension ends the name of a bundle file.
const Extension = ".odexa.tar.zst"

// The layout of a tar header.
const (
	blockBytes = 512
	sizeStart  = 124
	sizeEnd    = 136
	typeAt     = 156
)

// checkExtensions refuses an entry whose pax and GNU headers disagree on its name
// or size. Programs differ on which header wins, so another would unpack other
// files than those verified. blocks is all of the entry's headers, its own last.
func checkExtensions(entry *tar.Header, blocks []byte) error {
	own := blocks[len(blocks)-blockBytes:]
	for len(blocks) > blockBytes {
		size, err := strconv.ParseUint(strings.Trim(string(blocks[sizeStart:sizeEnd]), " \x00"), 8, 30)
		bodyBlocks := (int(size) + blockBytes - 1) / blockBytes
		end := (1 + bodyBlocks) * blockBytes
		if err != nil || end >= len(blocks) {
			return ambiguous(entry, "the entry has an extended header whose size is not in octal")
		}
		stated := statedBy(blocks[:end], int(size), own)
		if name, named := stated["path"]; named && name != entry.Name {
			return ambiguous(entry, "the entry has a second name, %s, under which another program may unpack it",
				wire.Quote(name))
		}
		if text, sized := stated["size"]; sized && !isNumber(text, entry.Size) {
			return ambiguous(entry, "the entry has a second size, %s, with which another program may unpack it",
				wire.Quote(text))
		}
		blocks = blocks[end:]
	}
	return nil
}

// statedBy returns what one extended header says, in pax's terms.
func statedBy(extension []byte, size int, own []byte) map[string]string {
	if extension[typeAt] == tar.TypeGNULongName {
		name, _, _ := bytes.Cut(extension[blockBytes:][:size], []byte{0})
		return map[string]string{"path": string(name)}
	}
	alone, _ := tar.NewReader(bytes.NewReader(slices.Concat(extension, own))).Next()
	if alone == nil {
		return map[string]string{"path": "(in a header that cannot be read)"}
	}
	return alone.PAXRecords
}

func isNumber(text string, want int64) bool {
	number, err := strconv.ParseInt(text, 10, 64)
	return err == nil && number == want
}

func ambiguous(entry *tar.Header, format string, args ...any) error {
	return wire.At(entry.Name, 0, wire.Faultf(wire.BadContainer, format, args...))
}
