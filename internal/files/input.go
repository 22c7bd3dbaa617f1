package files

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text reads UTF-8, with or without a byte order mark, or UTF-16 with one. It
// is for files that people save; never pass signed or pinned bytes through it.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns the exact bytes of a file of at most limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	return read(path, limit, func(r io.Reader) io.Reader { return r })
}

// ReadText is Read through [Text].
func ReadText(path string, limit int64) ([]byte, error) { return read(path, limit, Text) }

func read(path string, limit int64, decode func(io.Reader) io.Reader) ([]byte, error) {
	file, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(decode(file), path, limit)
}

// ReadAll is [Read] for a reader. Name is what an error calls it.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, tooLarge(name, limit)
	}
	return data, err
}

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s is larger than the limit of %s for this kind of file; check that it is the right one", name, humanize.IBytes(uint64(limit)))
}

// ReadPrefix opens a file and returns its first n bytes, or all of a shorter one.
func ReadPrefix(open func() (io.ReadCloser, error), n int64) ([]byte, error) {
	r, err := open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, n))
}
