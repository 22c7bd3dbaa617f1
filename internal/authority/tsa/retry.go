package tsa

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"
)

const (
	maxRetries = 3
	maxWaiting = time.Minute // in all
)

// busyError is an answer of 429 or 503.
type busyError struct {
	error
	delay time.Duration
	named bool // whether the authority gave the delay
}

// postWithRetries asks a busy authority again, when it says or else after 1, 2 and 4 seconds.
func (a Authority) postWithRetries(ctx context.Context, address *url.URL, query []byte) ([]byte, error) {
	var waited time.Duration
	for retries := 0; ; retries++ {
		reply, err := a.post(ctx, address, query)
		busy, ok := errors.AsType[busyError](err)
		if !ok {
			return reply, err
		}
		delay := time.Second << retries
		if busy.named {
			delay = busy.delay
		}
		if delay > maxWaiting-waited {
			return nil, fmt.Errorf("%w; try again in %s", err, delay)
		}
		if retries == maxRetries {
			return nil, fmt.Errorf("%w, after %d tries; try again later", err, retries+1)
		}
		waited += delay
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(delay):
		}
	}
}
