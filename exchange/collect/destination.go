package collect

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// wait is for another process's turn in a custody folder, and for an acknowledgement.
const wait = 30 * time.Second

// destination is where one agreement's bytes go.
type destination interface {
	// open clears up after a run that was killed. It does not use the network.
	open() error
	// flush sends every report of the agreement that waits.
	flush(context.Context) error
	// reload has find and checkOpen see what has changed since open.
	reload() error
	find(*agent.Content) (whereabouts, bool)
	// checkOpen refuses before the fetch what save would refuse after it.
	checkOpen() error
	// fetch retrieves the page, unless it is still held, which may be nil.
	fetch(ctx context.Context, held *agent.Content) (agent.Content, error)
	save(context.Context, agent.Content) (whereabouts, error)
	close()
}

// whereabouts is a page's copy or file, or neither if its bytes were dropped.
type whereabouts struct {
	copy *custody.Copy
	file string
}

func (r *run) destinationFor(agreement *agent.Agreement) destination {
	place := custody.Place{Agreement: agreement.Dir()}
	if r.stores && r.fits(agreement.Details().Terms) || place.Exists() {
		return &custodyDestination{clock: r.Clock, agreement: agreement, place: place}
	}
	plain := &plainDestination{agreement: agreement}
	if r.OutDir != "" {
		plain.path = filepath.Join(r.OutDir, filepath.Base(agreement.Dir()))
	}
	return plain
}

// custodyDestination puts the bytes into custody. Until then they are in memory, so that no kill can leave them in a
// file that nothing deletes.
type custodyDestination struct {
	clock     func() time.Time
	agreement *agent.Agreement
	place     custody.Place
	executor  *custody.Executor
	status    custody.Status
	body      bytes.Buffer
}

func (s *custodyDestination) open() (err error) {
	s.executor, err = custody.Open(s.place.Dir(), s.agreement, custody.Options{Clock: s.clock, TakeTurns: wait})
	if err != nil {
		return err
	}
	if err := s.reload(); err != nil || len(s.status.Copies) == 0 {
		return err
	}
	for _, held := range s.status.Copies {
		// Any other doubt is for the operator to look into.
		if held.State == custody.Uncertain && held.Doubt == custody.WriteUnfinished && !held.Elsewhere {
			if _, err := s.executor.Settle(held.ID); err != nil {
				return err
			}
		}
	}
	return s.reload()
}

func (s *custodyDestination) reload() (err error) {
	s.status, err = s.executor.Status()
	return err
}

func (s *custodyDestination) flush(ctx context.Context) error {
	return s.executor.FlushAll(ctx, wait, nil)
}

// find returns the copy that reading the URL gives, if it has that content. An older one with the same bytes does not
// count: it is hidden by the newer. Nor does one that is past its deadline, and that nothing has deleted.
func (s *custodyDestination) find(content *agent.Content) (whereabouts, bool) {
	newest, found := s.status.Newest()
	if !found || newest.ContentDigest != content.Digest || !s.clock().Before(newest.Deadline) {
		return whereabouts{}, false
	}
	return whereabouts{copy: &newest}, true
}

func (s *custodyDestination) checkOpen() error {
	blocked := s.status.Blocked
	switch {
	case len(blocked) == 0:
		return nil
	case slices.Contains(blocked, "reports_late") || slices.Contains(blocked, "checkpoints_missed"):
		return fmt.Errorf("%w: %v blocks its new copies for good", errSpent, blocked)
	}
	return fmt.Errorf("%w: %v; see `odexa-evidence custody status %s`", custody.ErrBlocked, blocked, s.place.Agreement)
}

func (s *custodyDestination) fetch(ctx context.Context, held *agent.Content) (agent.Content, error) {
	return s.agreement.Retrieve(ctx, &s.body, agent.Conditions{Held: held, MaxBytes: custody.MaxCopyBytes})
}

// save stores the fetched bytes. Content that is held without a break keeps its first deadline, so a page that has
// changed back is stored as acquired when it first was.
func (s *custodyDestination) save(ctx context.Context, content agent.Content) (whereabouts, error) {
	// A copy may have ended during the fetch.
	if len(s.status.Copies) > 0 {
		if err := s.reload(); err != nil {
			return whereabouts{}, err
		}
	}
	acquired := content.AcquiredAt
	for _, earlier := range s.status.Copies {
		if earlier.ContentDigest != content.Digest {
			continue
		}
		if earlier.State == custody.Active && earlier.AcquiredAt.Before(acquired) {
			acquired = earlier.AcquiredAt
		}
		// Reports have whole seconds, so a start in the second of an end would show no break.
		if pause := earlier.EndedAt.Add(time.Second).Sub(s.clock()); pause > 0 {
			api.Sleep(ctx, min(pause, 2*time.Second))
		}
	}
	made, err := s.executor.Store(s.body.Bytes(), acquired, custody.Disk)
	s.dropBody()
	if err != nil {
		return whereabouts{}, err
	}
	return whereabouts{copy: &made}, nil
}

func (s *custodyDestination) dropBody() {
	clear(s.body.Bytes())
	s.body = bytes.Buffer{}
}

func (s *custodyDestination) close() {
	s.dropBody()
	if s.executor != nil {
		// It takes turns, so it has nothing left to record.
		s.executor.Close()
	}
}

// plainDestination is for bytes that are the caller's own.
type plainDestination struct {
	agreement *agent.Agreement
	path      string // empty if they are dropped
}

func (s *plainDestination) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	_, err := s.agreement.Flush(ctx)
	return err
}

func (s *plainDestination) find(*agent.Content) (whereabouts, bool) {
	_, err := os.Stat(s.path)
	return whereabouts{file: s.path}, s.path == "" || err == nil
}

func (s *plainDestination) fetch(ctx context.Context, held *agent.Content) (content agent.Content, err error) {
	only := agent.Conditions{Held: held}
	if s.path == "" {
		return s.agreement.Retrieve(ctx, io.Discard, only)
	}
	err = files.Write(s.path, files.Mode{Replace: true}, func(w io.Writer) (err error) {
		content, err = s.agreement.Retrieve(ctx, w, only)
		return err
	})
	return content, err
}

func (s *plainDestination) save(context.Context, agent.Content) (whereabouts, error) {
	return whereabouts{file: s.path}, nil
}

func (*plainDestination) open() error      { return nil }
func (*plainDestination) reload() error    { return nil }
func (*plainDestination) checkOpen() error { return nil }
func (*plainDestination) close()           {}
