// Package bundle opens evidence bundles, and builds them from a provider's
// store. Start with [Open] or [OpenStore]. Opening a bundle checks nothing: pass
// it to verify.Bundle before believing any of it.
package bundle

import (
	"errors"
	"io"
	"os"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Extension ends the name of a bundle file.
const Extension = container.Extension

// Reader yields a bundle's files once, in order. It is a [verify.Source].
type Reader struct {
	files interface {
		verify.Source
		io.Closer
	}
	file *os.File
}

// Open opens a bundle file, or the folder that one was extracted to.
func Open(path string) (*Reader, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return &Reader{files: container.NewFolder(path)}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Reader{container.NewReader(file), file}, nil
}

// NewReader reads a bundle from a stream.
func NewReader(r io.Reader) *Reader { return &Reader{files: container.NewReader(r)} }

// Next moves to the next file, and returns io.EOF after the last. Damage to the
// container is a [verify.Faults].
func (r *Reader) Next() (path string, size int64, err error) { return r.files.Next() }

// Read reads the current file.
func (r *Reader) Read(data []byte) (int, error) { return r.files.Read(data) }

// Close releases the reader, and the file that [Open] opened.
func (r *Reader) Close() error {
	if r.file != nil {
		return errors.Join(r.files.Close(), r.file.Close())
	}
	return r.files.Close()
}
