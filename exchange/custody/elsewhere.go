package custody

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const (
	defaultLead = 3 * time.Second
	// minCommandTimeout is how long a delete command may run, unless its lead is longer.
	minCommandTimeout = time.Minute
	// maxCommandBytes keeps an intent well within a journal's line.
	maxCommandBytes = 8 << 10
	commandsAtOnce  = 8
)

// Elsewhere describes a copy outside the custody folder, such as in a search index. Nothing checks it: only the
// operator vouches for its reports.
type Elsewhere struct {
	ContentDigest string
	Bytes         int64
	AcquiredAt    time.Time
	// Delete is a program and its arguments. It is run without a shell, in the working directory of now. It must exit 0
	// only once the copy is gone, and again if it is gone already.
	Delete []string
	// Lead is how much earlier than for a file [Executor.Run] calls Delete. It is 3 seconds if zero.
	Lead time.Duration
}

// Register takes on a copy that lives elsewhere, and may be of any size. It is reported as a disk copy, and its end
// only after its Delete has succeeded.
func (e *Executor) Register(described Elsewhere) (Copy, error) {
	digest, err := wire.Parse[wire.Digest](described.ContentDigest)
	if err != nil {
		return Copy{}, fmt.Errorf("the digest %w", err)
	}
	if described.Bytes < 0 || described.Bytes > wire.MaxInt {
		return Copy{}, fmt.Errorf("a copy cannot have %d bytes", described.Bytes)
	}
	how, err := newDeletion(described.Delete, cmp.Or(described.Lead, defaultLead))
	if err != nil {
		return Copy{}, err
	}
	planned := journal.Intent{
		Medium: wire.Disk, AcquiredAt: described.AcquiredAt.UTC(), ContentDigest: digest,
		Bytes: wire.Int(described.Bytes), Elsewhere: how,
	}
	return e.writeRoot(planned, nil)
}

// newDeletion checks a delete command, and finds its program now, since the process that will run it may have another
// PATH and directory.
func newDeletion(command []string, lead time.Duration) (*journal.Deletion, error) {
	if len(command) == 0 || lead < 0 {
		return nil, errors.New(
			"a copy that lives elsewhere needs a command that deletes it, and a lead that is not negative")
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return nil, fmt.Errorf(
			"the delete command cannot be run: %w; no shell reads it, so give the program and each argument apart", err)
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(program) {
		program = filepath.Join(dir, program)
	}
	how := &journal.Deletion{
		Command: append([]string{program}, command[1:]...), Dir: dir,
		LeadSeconds: wire.Seconds((lead + time.Second - 1) / time.Second),
	}
	for _, word := range append([]string{dir}, how.Command...) {
		if !utf8.ValidString(word) {
			return nil, fmt.Errorf("the delete command and its directory must be UTF-8, and %q is not", word)
		}
	}
	if how.EncodedSize() > maxCommandBytes {
		return nil, errors.New("the delete command is over the limit of 8 KiB; put it in a script")
	}
	return how, nil
}

// runDeletion runs the command that deletes a copy.
func runDeletion(ctx context.Context, d *journal.Deletion, id wire.ID) error {
	ctx, cancel := context.WithTimeout(ctx, max(minCommandTimeout, time.Duration(d.LeadSeconds)*time.Second))
	defer cancel()
	var message lastBytes
	command := exec.CommandContext(ctx, d.Command[0], d.Command[1:]...)
	command.Dir, command.Stderr, command.WaitDelay = d.Dir, &message, time.Second
	err := command.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	// The arguments are left out, since they may hold a secret.
	return fmt.Errorf("copy %s is not deleted, so no end is reported: %s failed (%w), saying %q",
		id, d.Command[0], cmp.Or(ctx.Err(), err), bytes.TrimSpace(message))
}

// lastBytes keeps the end of what it is given.
type lastBytes []byte

func (l *lastBytes) Write(data []byte) (int, error) {
	const maxBytes = 400
	all := append(*l, data...)
	*l = all[max(0, len(all)-maxBytes):]
	return len(data), nil
}

// deleteElsewhere runs a copy's delete command, and records its end. It holds no lock meanwhile, so a slow command
// delays no other copy. Two processes may therefore both run it.
func (e *Executor) deleteElsewhere(ctx context.Context, id wire.ID) error {
	var how *journal.Deletion
	var isReported bool
	err := e.with(string(id), func(c *inventory.Copy) error {
		if c.AwaitsCommand() {
			how, isReported = c.Elsewhere, c.Written
		}
		return nil
	})
	if err != nil || how == nil {
		return err
	}
	if err := runDeletion(ctx, how, id); err != nil {
		return err
	}
	if isReported {
		e.noteRemoval(id)
	}
	e.reached("command succeeded")
	return e.with(string(id), func(c *inventory.Copy) error {
		switch {
		case c.OwesEnd:
			return e.end(c)
		case c.AwaitsCommand():
			return e.discard(c, journal.Settled)
		}
		return nil
	})
}

// deleteAllElsewhere runs the commands of several copies, and returns those that are now gone.
func (e *Executor) deleteAllElsewhere(ids []wire.ID) ([]Copy, error) {
	deleted, errs := make([]Copy, len(ids)), make([]error, len(ids))
	var commands errgroup.Group
	commands.SetLimit(commandsAtOnce)
	for i, id := range ids {
		commands.Go(func() error {
			if errs[i] = e.deleteElsewhere(context.Background(), id); errs[i] == nil {
				deleted[i], errs[i] = e.change(string(id), nothing)
			}
			return nil
		})
	}
	commands.Wait()
	return slices.DeleteFunc(deleted, func(c Copy) bool { return c.ID == "" }), errors.Join(errs...)
}

// commandsDue picks the copies whose commands must be under way, the most urgent first.
func commandsDue(open []*inventory.Copy, now time.Time) (due []wire.ID) {
	var early []*inventory.Copy
	for _, c := range open {
		if c.AwaitsCommand() {
			early = append(early, &inventory.Copy{ID: c.ID, Deadline: c.Deadline.Add(-c.Elsewhere.LeadSeconds)})
		}
	}
	slices.SortFunc(early, inventory.ByDeadline)
	latest := cutoff(early, now, copyAllowance+sendAllowance)
	for _, c := range early {
		if c.Deadline <= latest {
			due = append(due, c.ID)
		}
	}
	return due
}
