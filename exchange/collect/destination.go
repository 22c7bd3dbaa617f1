package collect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// wait is for another process's turn in a custody folder, and for an acknowledgement.
const wait = 30 * time.Second

// destination is where one agreement's bytes go. It notes them in the page's result.
type destination interface {
	// recover clears up after a run that was killed.
	recover(context.Context) error
	has(*agent.Content) bool
	// checkOpen refuses before the fetch what save would refuse after it.
	checkOpen() error
	fetch(context.Context) (agent.Content, error)
	save(context.Context, agent.Content) error
	close()
}

func (p *page) destinationFor(agreement *agent.Agreement) destination {
	place := custody.Place{Agreement: p.Folder}
	if p.stores && p.fits(agreement.Details().Terms) || place.Exists() {
		return &custodyDestination{page: p, agreement: agreement, place: place}
	}
	return &plainDestination{page: p, agreement: agreement}
}

// custodyDestination puts the bytes into custody. Until then they are in memory, so that no kill can leave them in a
// file that nothing deletes.
type custodyDestination struct {
	page      *page
	agreement *agent.Agreement
	place     custody.Place
	executor  *custody.Executor
	status    custody.Status
	body      limitedBuffer
}

func (s *custodyDestination) recover(ctx context.Context) (err error) {
	s.executor, err = custody.Open(s.place.Dir(), s.agreement, custody.Options{Clock: s.page.Clock, TakeTurns: wait})
	if err != nil {
		return err
	}
	s.status, err = s.executor.Status()
	if err != nil || len(s.status.Copies) == 0 {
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
	if err := s.executor.FlushAll(ctx, wait, nil); err != nil {
		return err
	}
	s.status, err = s.executor.Status()
	return err
}

// has reports whether the copy that reading the URL gives has that content. An older one with the same bytes does not
// count: it is hidden by the newer, and deleted before it.
func (s *custodyDestination) has(content *agent.Content) bool {
	newest, found := s.status.Newest()
	if !found || newest.ContentDigest != content.Digest {
		return false
	}
	s.page.Copy = &newest
	return true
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

func (s *custodyDestination) fetch(ctx context.Context) (agent.Content, error) {
	content, err := s.agreement.Fetch(ctx, &s.body)
	if errors.Is(err, custody.ErrLimit) {
		return content, fmt.Errorf(
			"%w: a copy holds at most 16 MiB; use `odexa-evidence agent fetch %s` and `custody register`",
			custody.ErrLimit, s.place.Agreement)
	}
	return content, err
}

// save stores the fetched bytes. It makes no second copy of an unchanged page, which would restart its retention.
func (s *custodyDestination) save(ctx context.Context, content agent.Content) error {
	if s.has(&content) {
		s.page.Outcome = Kept
		return nil
	}
	made, err := s.executor.Store(s.body.held.Bytes(), content.AcquiredAt, custody.Disk)
	if err != nil {
		return err
	}
	s.page.Copy = &made
	return s.executor.FlushAll(ctx, wait, nil)
}

func (s *custodyDestination) close() {
	clear(s.body.held.Bytes())
	if s.executor != nil {
		// It takes turns, so it has nothing left to record.
		s.executor.Close()
	}
}

type limitedBuffer struct{ held bytes.Buffer }

func (b *limitedBuffer) Write(data []byte) (int, error) {
	if b.held.Len()+len(data) > custody.MaxCopyBytes {
		return 0, custody.ErrLimit
	}
	return b.held.Write(data)
}

// plainDestination is for bytes that are the caller's own: a file, or nowhere.
type plainDestination struct {
	page      *page
	agreement *agent.Agreement
}

func (s *plainDestination) path() string {
	return filepath.Join(s.page.OutDir, filepath.Base(s.page.Folder))
}

func (s *plainDestination) has(*agent.Content) bool {
	if s.page.OutDir == "" {
		return true
	}
	if _, err := os.Stat(s.path()); err != nil {
		return false
	}
	s.page.File = s.path()
	return true
}

func (s *plainDestination) fetch(ctx context.Context) (content agent.Content, err error) {
	if s.page.OutDir == "" {
		return s.agreement.Fetch(ctx, io.Discard)
	}
	err = files.Write(s.path(), files.Mode{Replace: true}, func(w io.Writer) (err error) {
		content, err = s.agreement.Fetch(ctx, w)
		return err
	})
	if err == nil {
		s.page.File = s.path()
	}
	return content, err
}

func (*plainDestination) recover(context.Context) error             { return nil }
func (*plainDestination) checkOpen() error                          { return nil }
func (*plainDestination) save(context.Context, agent.Content) error { return nil }
func (*plainDestination) close()                                    {}
