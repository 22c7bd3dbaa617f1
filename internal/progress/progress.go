// Package progress carries word of long work from the packages that do it to
// the command that shows it, without a parameter in any public signature.
package progress

import "context"

// Func is told that more bytes of work were found, or were done. It may be
// called from several goroutines at once.
type Func func(found, done int64)

type key struct{}

// With returns a context whose work is reported to f.
func With(ctx context.Context, f Func) context.Context { return context.WithValue(ctx, key{}, f) }

// Of returns the context's Func, or one that does nothing.
func Of(ctx context.Context) Func {
	if f, ok := ctx.Value(key{}).(Func); ok {
		return f
	}
	return func(int64, int64) {}
}
