// Package bundle opens evidence bundles, and builds them from a provider's
// store. Start with [Open] or [OpenStore]. Opening a bundle checks nothing: pass
// it to verify.Bundle before believing any of it.
package bundle

import (
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
)

// Extension ends the name of a bundle file.
const Extension = container.Extension

// Reader yields a bundle's files once, in order. It is a [verify.Source].
type Reader struct{ files container.Source }

// Open opens a bundle file, or the folder that one was extracted to. It opens a shipment too.
func Open(path string) (*Reader, error) {
	files, err := container.Open(path)
	if err != nil {
		return nil, err
	}
	return &Reader{files}, nil
}

// NewReader reads a bundle from a stream.
func NewReader(r io.Reader) *Reader { return &Reader{files: container.NewReader(r)} }

// Next moves to the next file, and returns io.EOF after the last. Damage to the
// container is a [verify.Faults].
func (r *Reader) Next() (path string, size int64, err error) { return r.files.Next() }

// Read reads the current file.
func (r *Reader) Read(data []byte) (int, error) { return r.files.Read(data) }

// Close releases the reader, and the file that [Open] opened.
func (r *Reader) Close() error { return r.files.Close() }
