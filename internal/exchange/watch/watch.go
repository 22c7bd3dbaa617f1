// Package watch follows an origin's authority for a party that acts on it. Every observation is a fetch that began
// after it was asked for, compared with a durable history: nothing is answered from a cache.
package watch

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
)

// MaxAge is how long an observation may be acted on.
const MaxAge = 30 * time.Second

// These limits keep any run of revisions within a bundle's limits on authority files and on the manifest that lists
// them.
const (
	maxRevisions    = 20_000
	maxHistoryBytes = wire.MaxAuthorityAll
)

// History is the revisions seen so far: all from the first, with no gap.
type History interface {
	Load(context.Context) (*rules.Chain, error)
	// Append keeps the next revisions durably. One that is already kept is skipped if it is the same, and is a fork if
	// not.
	Append(context.Context, []*wire.Revision) error
}

// Observation is the history just after a fetch. Its newest revision is current.
type Observation struct {
	Chain *rules.Chain
	At    time.Time // when the origin answered
	Date  time.Time // the same by the origin's clock; zero if it did not say
}

// Watch observes one origin. It is safe for concurrent use.
type Watch struct {
	Origin  wire.Origin
	HTTP    *http.Client
	Clock   func() time.Time
	History History

	fetches parallel.Shared[Observation]
}

// Contradicts reports whether err is a rollback or a fork, and not an outage.
func Contradicts(err error) bool {
	return errors.Is(err, authority.ErrRollback) || errors.Is(err, authority.ErrFork)
}

// Observe fetches the current authority. Callers that arrive during one fetch share the next, never the one under way.
func (w *Watch) Observe(ctx context.Context) (Observation, error) {
	return w.fetches.Do(ctx, w.fetch)
}

func (w *Watch) fetch() (Observation, error) {
	// The fetch is shared, so no one caller's context may end it.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	known, err := w.History.Load(ctx)
	if err != nil {
		return Observation{}, err
	}
	var revisions []*wire.Revision
	var gap error
	client, answer := RecordLast(w.HTTP)
	if last := known.Newest(); last != nil {
		revisions, err = authority.Since(ctx, client, w.Origin, last)
	} else {
		// An asset or a payment may cite any revision, so all are needed.
		revisions, gap, err = authority.History(ctx, client, w.Origin, known)
	}
	if err := errors.Join(err, gap); err != nil {
		return Observation{}, err
	}
	seen := Observation{Chain: known, At: w.Clock(), Date: DateOf(answer.Header)}
	if len(revisions) == 0 {
		return seen, nil
	}
	if err := checkCapacity(known.Revisions(), revisions); err != nil {
		return Observation{}, err
	}
	if err := w.History.Append(ctx, revisions); err != nil {
		return Observation{}, err
	}
	seen.Chain, err = w.History.Load(ctx)
	return seen, err
}

func checkCapacity(known, more []*wire.Revision) error {
	size := 0
	for _, revision := range slices.Concat(known, more) {
		size += len(revision.Bytes)
	}
	if size > maxHistoryBytes || len(known)+len(more) > maxRevisions {
		return errors.New("the origin's history is over the limit of 20,000 revisions or 64 MiB")
	}
	return nil
}
