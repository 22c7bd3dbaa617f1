package container

import (
	"errors"
	"io"
	"os"
)

// Source yields the files of a bundle or a shipment once, in order.
type Source interface {
	Next() (path string, size int64, err error)
	io.ReadCloser
}

// Open opens a file, or the folder that one was extracted to.
func Open(path string) (Source, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return NewFolder(path), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return NewClosingReader(file), nil
}

// NewClosingReader is [NewReader], but its Close closes the file too.
func NewClosingReader(file io.ReadCloser) Source { return &fileReader{NewReader(file), file} }

type fileReader struct {
	*Reader
	file io.Closer
}

func (r *fileReader) Close() error { return errors.Join(r.Reader.Close(), r.file.Close()) }
