package custody

import (
	"context"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

const (
	// Run looks at the clock this often, rather than sleeping until a deadline,
	// because the clock can jump and other processes can add copies.
	pollInterval = 250 * time.Millisecond
	// maxAttempt is above the client's own bounds, so it starves no service.
	maxAttempt = 5 * time.Minute
	// maxRetryAfter bounds how long one answer's Retry-After stops all sending.
	maxRetryAfter = time.Hour
	// maxCommandPause is the longest pause before a failed delete command is run again.
	maxCommandPause = 10 * time.Second
)

// Run ticks and publishes until ctx is done, and then returns nil. It releases a
// copy about two seconds before its deadline, and no copy is made in those last
// two seconds. If many or large ones are due together it begins earlier, and
// goes no faster than their ends are acknowledged unless the deadline requires
// it. It logs and outlives an outage or trouble with one copy. It returns an
// error only if the executor is closed or its journal cannot be read, and
// nothing deletes the copies then; [Keeper.Run] goes on.
func (e *Executor) Run(ctx context.Context) error {
	e.countRun(1)
	defer e.countRun(-1)
	ctx, stop := context.WithCancel(ctx)
	var publisher sync.WaitGroup
	defer publisher.Wait()
	commands := workerPool[wire.ID]{size: commandsAtOnce, maxPause: maxCommandPause, work: e.deleteElsewhere,
		onError: func(_ wire.ID, err error) { e.options.Log.Error("cannot delete", "error", err) }}
	defer commands.workers.Wait()
	defer stop()
	timeout := e.timeout()
	send := bounded(e.send, timeout)
	publisher.Go(func() {
		e.repeat(ctx, "cannot publish", timeout, func() (bool, error) {
			if err := e.checkClock(ctx); err != nil {
				return false, err
			}
			sent, err := e.publish(ctx, send)
			return len(sent) == batchSize && err == nil, err
		})
	})
	return e.repeat(ctx, "cannot tick", pollInterval, func() (bool, error) {
		more, err := e.pass()
		commands.assign(ctx, e.commandsDue())
		return more, err
	})
}

// timeout lets several attempts, and the pauses between them, fit within the deadline for reports.
func (e *Executor) timeout() time.Duration {
	return max(pollInterval, time.Duration(min(e.schedule.ReportSeconds, 120))*time.Second/4)
}

func (e *Executor) commandsDue() []wire.ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	return commandsDue(e.open, e.deletionTime())
}

func (e *Executor) countRun(change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running += change
}

// bounded gives up on an attempt after patience, so that one stalled request
// does not hold the outbox. The service may only be slow, so an attempt also
// gets twice as long as the last one that was answered or given up on.
func bounded(send sender, timeout time.Duration) sender {
	limit := timeout
	return func(ctx context.Context, jws string) (agent.Acknowledgement, error) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		acknowledgement, err := send(ctx, jws)
		if err == nil || ctx.Err() != nil {
			limit = min(max(timeout, 2*time.Since(began)), maxAttempt)
		}
		return acknowledgement, err
	}
}

// repeat pauses unless work has more to do, backs off to patience while it
// fails, and logs each new failure once.
func (e *Executor) repeat(ctx context.Context, message string, timeout time.Duration, work func() (more bool, err error)) error {
	pause, logged := pollInterval, ""
	for {
		more, err := work()
		switch failure := e.failed(); {
		case ctx.Err() != nil:
			return nil
		case failure != nil:
			return failure
		case err == nil:
			pause, logged = pollInterval, ""
		default:
			pause = max(min(2*pause, timeout), min(api.Delay(err), maxRetryAfter))
			if err.Error() != logged {
				logged = err.Error()
				e.options.Log.Error(message, "error", err)
			}
		}
		if more {
			continue
		}
		if api.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

func (e *Executor) failed() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failure
}
