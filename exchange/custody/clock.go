package custody

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const (
	// minStep is the least difference between the two clocks that counts as a step.
	minStep = 500 * time.Millisecond
	// recheckInterval is how long the service's rejection of the wall clock holds.
	recheckInterval = time.Minute
	checkTimeout    = 5 * time.Second
)

// clock tells the time by the wall clock and the monotonic clock. They part when the wall clock is set, rightly or
// wrongly, or when the machine is suspended. Only the service's Date can tell which it was.
//
// A time is start, plus what has elapsed on the monotonic clock, plus an offset.
type clock struct {
	// sample returns the wall clock, and the monotonic time since start.
	sample func() (wall time.Time, elapsed time.Duration)
	start  time.Time

	mu sync.Mutex
	// trusted is the wall clock's offset at the start, or when the service last confirmed it.
	trusted time.Duration
	// rejected is an offset that the service did not confirm. It holds until rejectedUntil has elapsed.
	rejected, rejectedUntil time.Duration
	// former is a higher offset that was trusted before. It counts for deleting until formerUntil, which is after every
	// deadline known by then, so that the service's Date postpones no deletion.
	former                    time.Duration
	formerUntil, lastDeadline time.Time
}

func newClock(now func() time.Time) *clock {
	start := now()
	// UTC drops the monotonic reading, so a time compares as it will after a restart.
	return &clock{start: start.UTC(), sample: func() (time.Time, time.Duration) {
		wall := now()
		return wall.UTC(), wall.Sub(start)
	}}
}

// instant is one reading of both clocks. Its two offsets differ while it is not known which is right.
type instant struct {
	elapsed       time.Duration
	wall, trusted time.Duration
}

func (i instant) isCertain() bool { return i.wall == i.trusted }

func (c *clock) at(i instant, offset time.Duration) time.Time { return c.start.Add(i.elapsed + offset) }

// read returns the present instant.
func (c *clock) read() instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.readBoth()
	switch {
	case (now.wall - c.trusted).Abs() < minStep:
		now.trusted = now.wall
	case (now.wall-c.rejected).Abs() < minStep && now.elapsed < c.rejectedUntil:
		now.wall = now.trusted
	}
	return now
}

// readBoth is read with neither offset preferred. The caller holds the lock.
func (c *clock) readBoth() instant {
	wall, elapsed := c.sample()
	return instant{elapsed: elapsed, wall: wall.Sub(c.start) - elapsed, trusted: c.trusted}
}

// wall returns the wall clock's time, right or wrong.
func (c *clock) wall() time.Time {
	wall, _ := c.sample()
	return wall
}

// now returns the time by the monotonic clock, from when the wall clock was last trusted.
func (c *clock) now() time.Time {
	now := c.read()
	return c.at(now, now.trusted)
}

// date returns when an instant was. If that is not final, a step has yet to be checked.
func (c *clock) date(then instant) (at time.Time, isFinal bool) {
	now := c.read()
	if then.isCertain() || !now.isCertain() {
		return c.at(then, then.trusted), then.isCertain()
	}
	// The wall clock was right as far as it had moved towards the offset that is trusted now.
	low, high := min(then.trusted, now.trusted), max(then.trusted, now.trusted)
	return c.at(then, min(max(then.wall, low), high)), true
}

// deletionTime returns the latest time that either clock gives. The copies are by deadline.
func (c *clock) deletionTime(copies []*inventory.Copy) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, latest := range slices.Backward(copies) {
		if latest.Deadline == never {
			continue
		}
		if deadline := latest.Deadline.Std(); deadline.After(c.lastDeadline) {
			c.lastDeadline = deadline
		}
		break
	}
	now := c.readBoth()
	return c.at(now, max(now.wall, c.highestTrusted(now)))
}

// highestTrusted returns the former offset while that counts, if it is the higher. The caller holds the lock.
func (c *clock) highestTrusted(now instant) time.Duration {
	if c.at(now, c.former).Before(c.formerUntil) {
		return max(c.trusted, c.former)
	}
	return c.trusted
}

// check asks for the service's time if the two clocks have parted. It trusts the wall clock again if that is the nearer
// to it, and within the skew that parties are allowed.
func (c *clock) check(ctx context.Context, ask func(context.Context) (time.Time, error), log *slog.Logger) error {
	if c.read().isCertain() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	date, err := ask(ctx)
	if err != nil {
		return fmt.Errorf("the clock has stepped, so ends wait until the service tells the time: %w", err)
	}
	date = date.Add(time.Second / 2) // it was rounded down

	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.readBoth()
	wallError, monotonicError := date.Sub(c.at(now, now.wall)).Abs(), date.Sub(c.at(now, now.trusted)).Abs()
	if wallError >= monotonicError || wallError > time.Duration(wire.Skew)*time.Second {
		log.Warn("the clock has stepped, and the service does not confirm it", "step", now.wall-now.trusted)
		c.rejected, c.rejectedUntil = now.wall, now.elapsed+recheckInterval
		return nil
	}
	log.Info("the clock has stepped, and the service confirms it", "step", now.wall-now.trusted)
	if now.wall < c.trusted {
		c.former, c.formerUntil = c.highestTrusted(now), c.lastDeadline.Add(wakeAllowance)
	}
	c.trusted, c.rejectedUntil = now.wall, 0
	return nil
}
