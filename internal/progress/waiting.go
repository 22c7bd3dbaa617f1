package progress

import (
	"context"
	"sync"
	"time"
)

// longWait is how long a wait for a lock may go on in silence.
const longWait = 2 * time.Second

type waitingKey struct{}

type listener struct {
	say  func(what string)
	said sync.Map // what → true
}

// WithWaiting returns a context in which a long wait for a lock calls say, once
// for each thing that is locked. Say runs on a goroutine of its own.
func WithWaiting(ctx context.Context, say func(what string)) context.Context {
	return context.WithValue(ctx, waitingKey{}, &listener{say: say})
}

// Waiting marks the start of a wait for the lock on what, such as "the archive
// evidence.db". Call done once, when the wait is over: nothing is said after that.
func Waiting(ctx context.Context, what string) (done func()) {
	l, ok := ctx.Value(waitingKey{}).(*listener)
	if !ok {
		return func() {}
	}
	spoken := make(chan struct{})
	timer := time.AfterFunc(longWait, func() {
		defer close(spoken)
		if _, again := l.said.LoadOrStore(what, true); !again {
			l.say(what)
		}
	})
	return func() {
		if !timer.Stop() {
			<-spoken
		}
	}
}
