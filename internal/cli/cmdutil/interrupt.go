package cmdutil

import (
	"context"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// OpenInput reads a file, a pipe or standard input until an interrupt.
func (c *Call) OpenInput(name string) io.ReadCloser {
	return files.Interruptible(c.Ctx(), func() (io.ReadCloser, error) {
		if name == StdinName {
			return io.NopCloser(c.Stdin), nil
		}
		return files.Open(name)
	})
}

// UnlessInterrupted returns what load does, or gives up on it at an interrupt.
// Any file that a user names may be a pipe that nobody writes to.
func (c *Call) UnlessInterrupted(load func() error) error {
	loaded := make(chan error, 1)
	go func() { loaded <- load() }()
	select {
	case err := <-loaded:
		return err
	case <-c.Ctx().Done():
		return context.Canceled
	}
}
