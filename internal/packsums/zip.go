package packsums

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// The limits on a zip. A pack's pages shrink about tenfold, and its bundles not at all.
const (
	maxZipEntries = 1_000_000
	maxZipRatio   = 100
	// freeZipBytes is what any zip may hold, however small it is.
	freeZipBytes = 16 << 20
	maxZipDepth  = 32
)

// IsZip goes by a file's name.
func IsZip(name string) bool { return strings.EqualFold(path.Ext(name), ".zip") }

// Unzip is [List] for a zip. It unpacks nothing until a file is read.
func Unzip(r io.ReaderAt, size int64) ([]File, error) {
	archive, err := zip.NewReader(r, size)
	if errors.Is(err, zip.ErrFormat) {
		return nil, errors.New("it is not a zip, or it is cut short; get it again")
	}
	if err != nil {
		return nil, err
	}
	if len(archive.File) > maxZipEntries {
		return nil, fmt.Errorf("the zip is over the limit of %d files", maxZipEntries)
	}
	// The reader gives no more of a file than the size that it declares.
	bytesLeft := freeZipBytes + maxZipRatio*uint64(size)
	for _, file := range archive.File {
		// Windows writes backslashes, and names in its own code page. io/fs takes neither.
		file.Name = strings.ToValidUTF8(strings.ReplaceAll(file.Name, `\`, "/"), "_")
		const encrypted = 1
		switch {
		case file.Flags&encrypted != 0:
			return nil, errors.New("the zip has a password; unpack it, and check the folder")
		case file.UncompressedSize64 > bytesLeft:
			return nil, fmt.Errorf("the zip unpacks to over %d times its size, which no pack does", maxZipRatio)
		case strings.Count(file.Name, "/") > maxZipDepth:
			return nil, fmt.Errorf("the zip is over the limit of %d folders within each other", maxZipDepth)
		}
		bytesLeft -= file.UncompressedSize64
	}
	return List(archive)
}
