package cmdutil

import (
	"context"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Interruptible lets an interrupt end a read that is waiting for input.
func (c *Call) Interruptible(open func() (io.ReadCloser, error)) io.ReadCloser {
	return files.Interruptible(c.Ctx(), open)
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
