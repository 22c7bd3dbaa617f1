package files

import (
	"context"
	"io"
	"os"
)

// interrupt belongs to the whole process, as a signal does.
var interrupt = context.Background()

// EndWaitsWith has [Read], [ReadText] and [ReadLines] give up on a pipe when ctx
// ends. Any file that a user names may be one that nobody writes to. It is for a
// program's main function, before anything is read.
func EndWaitsWith(ctx context.Context) { interrupt = ctx }

// openInput is [Open] for a reader that an interrupt must be able to stop.
func openInput(path string) (io.ReadCloser, error) {
	open := func() (io.ReadCloser, error) { return Open(path) }
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		return open()
	}
	return Interruptible(interrupt, open), nil
}

// Interruptible lets the end of ctx stop a read, or an open, that is waiting for input.
func Interruptible(ctx context.Context, open func() (io.ReadCloser, error)) io.ReadCloser {
	reader, writer := io.Pipe()
	forget := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Canceled) })
	go func() {
		defer forget()
		source, err := open()
		if err == nil {
			defer source.Close()
			_, err = io.Copy(writer, source)
		}
		writer.CloseWithError(err)
	}()
	return reader
}
