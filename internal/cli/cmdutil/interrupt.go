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
func UnlessInterrupted[T any](c *Call, load func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	loaded := make(chan result, 1)
	go func() {
		value, err := load()
		loaded <- result{value, err}
	}()
	select {
	case r := <-loaded:
		return r.value, r.err
	case <-c.Ctx().Done():
		var nothing T
		return nothing, context.Canceled
	}
}
