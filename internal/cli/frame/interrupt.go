package frame

import (
	"context"
	"io"
)

// Interruptible lets an interrupt end a read that is waiting for input.
func (c *Call) Interruptible(open func() (io.ReadCloser, error)) io.ReadCloser {
	reader, writer := io.Pipe()
	context.AfterFunc(c.Ctx(), func() { writer.CloseWithError(context.Canceled) })
	go func() {
		source, err := open()
		if err == nil {
			defer source.Close()
			_, err = io.Copy(writer, source)
		}
		writer.CloseWithError(err)
	}()
	return reader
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
