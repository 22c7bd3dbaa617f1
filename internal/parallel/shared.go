package parallel

import (
	"context"
	"sync"
)

// Shared lets callers share the calls of one function, such as a fetch, and still get a fresh result: that of a call
// which began after they asked. The zero value is ready.
type Shared[T any] struct {
	mu      sync.Mutex
	next    *call[T] // the one that has not begun yet
	running bool
}

type call[T any] struct {
	do    func() (T, error)
	done  chan struct{}
	value T
	err   error
}

// Do returns the result of do, or of the same function of another caller. Callers that arrive during one call share the
// next, never the one under way. ctx ends only the caller's wait, so do must have a time limit of its own.
func (s *Shared[T]) Do(ctx context.Context, do func() (T, error)) (value T, err error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &call[T]{do: do, done: make(chan struct{})}
	}
	mine := s.next
	if !s.running {
		s.running = true
		go s.run()
	}
	s.mu.Unlock()
	select {
	case <-mine.done:
		return mine.value, mine.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (s *Shared[T]) run() {
	for {
		s.mu.Lock()
		current := s.next
		s.next, s.running = nil, current != nil
		s.mu.Unlock()
		if current == nil {
			return
		}
		current.value, current.err = current.do()
		close(current.done)
	}
}
