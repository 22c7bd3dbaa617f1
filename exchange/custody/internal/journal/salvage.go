package journal

import (
	"bytes"
	"io"
	"os"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Salvage returns the sound lines of a damaged journal, even as an editor may have saved it. A line is sound if its
// checksum follows from one of the lines just before it.
func Salvage(path string) (head *Header, records []*Record) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	// Whatever could be read before an error is as good as any.
	text, _ := io.ReadAll(files.Text(io.LimitReader(file, 2*MaxBytes)))
	const lookBack = 8
	var before [][]byte
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if len(line) <= checksumLength {
			continue
		}
		if body, isFirst := decodeLine(nil, line); isFirst {
			head, _ = wire.Decode[Header](body)
		}
		for _, checksum := range slices.Backward(before) {
			if body, sound := decodeLine(checksum, line); sound {
				if decoded, err := wire.Decode[Record](body); err == nil {
					records = append(records, decoded)
				}
				break
			}
		}
		// If it is this line's checksum that is damaged, its record still gives the right one.
		var last []byte
		if len(before) > 0 {
			last = before[len(before)-1]
		}
		before = append(before, encodeLine(last, line[checksumLength+1:])[:checksumLength], line[:checksumLength])
		before = before[max(0, len(before)-lookBack):]
	}
	return head, records
}
