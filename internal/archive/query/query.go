// Package query answers questions from what the imports recorded, under today's trust
// file. Each question is a [Scan] of the agreements, by the snapshot that counts.
package query

import (
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Query is one reading of an archive. It checks no signature, except of snapshots that
// have to be derived anew. It notes the damage that it meets, and carries on. It is
// for one goroutine.
type Query struct {
	Err    error
	Rows   storage.Reader
	Files  *blobs.Store
	Stamps *stamps.Index
	Loader *derive.Loader
	// Known has the decisions. By its discards a hole is no damage and an agreement is left out.
	Known *cases.Book
	// Shipments is nil until a scan needs it.
	Shipments *shipments.Index

	verifier *derive.Verifier
	// anchors is nil if trust is not looked at.
	anchors *rules.Anchors
	faults  wire.Faults
	account *account
	// holes is nil until every agreement has been gone through.
	holes *cases.Holes
	// chains has each origin's trusted revisions, once they are needed.
	chains map[wire.Origin]*rules.Chain
}

// Start reads an archive as it is now. Nil roots refuse nothing. If the archive cannot be
// read, Err says why, and each question returns that.
func Start(ctx context.Context, archive storage.Backend, roots *trust.Roots, decisions ...types.Decision) *Query {
	known, err := cases.NewBook(decisions)
	if err != nil {
		return &Query{Err: err}
	}
	rows, err := storage.Read(ctx, archive, storage.ReadOptions{})
	if err != nil {
		return &Query{Err: err}
	}
	if known, err = history.InForce(known, rows); err != nil {
		return &Query{Err: err}
	}
	anchors := derive.Anchors(roots)
	q := New(rows, derive.NewVerifier(ctx, anchors, false), stamps.NewIndex(rows, anchors))
	q.Known = known
	return q
}

// New is Start for a caller who has begun to read.
func New(rows storage.Reader, v *derive.Verifier, index *stamps.Index) *Query {
	q := &Query{Files: blobs.New(rows), Stamps: index, verifier: v, anchors: v.Anchors, account: newAccount(rows)}
	q.Rows, q.Loader = q.account, derive.NewLoader(v, rows, q.Files)
	return q
}

// EachRelated calls each for every set of related agreements. Its error is the damage met, if nothing worse.
func (q *Query) EachRelated(each func(*history.Related) error) error {
	if q.Err != nil {
		return q.Err
	}
	err := history.EachRelated(q.Rows, func(related *history.Related) error {
		if err := q.account.tally(related); err != nil {
			return err
		}
		return each(related)
	})
	if err != nil {
		return err
	}
	return q.damage()
}

// damage returns all that was met. It walks the whole chain only if a snapshot may have been missed.
func (q *Query) damage() error {
	inspection, err := q.Rows.Inspect(storage.Refusal)
	if err != nil {
		return err
	}
	last, whole, err := storage.End(q.Rows)
	if err != nil {
		return err
	}
	if err := q.checkDetails(); err != nil {
		return err
	}
	q.note(q.Stamps.Damage())
	if q.holes, err = q.Known.Holes(q.Rows); err != nil {
		return err
	}
	q.note(q.holes.Damage)
	balances := q.account.balances(last.Number, q.holes.Numbers.Len())
	if whole && balances && len(q.Rows.Damage()) == 0 {
		return storage.AsError(inspection.Faults, q.faults)
	}
	chain, err := history.WalkChain(q.Rows)
	if err != nil {
		return err
	}
	if err := storage.AsError(inspection.Faults, q.Rows.Damage(), chain.Faults, q.faults); err != nil || balances {
		return err
	}
	const message = "the agreements do not lead to each of the %d snapshots once, " +
		"so a row of subjects or an index is damaged"
	return storage.Damage(storage.HintEachSnapshot, message, last.Number)
}

// note keeps each fault once.
func (q *Query) note(faults wire.Faults) {
	for _, fault := range faults {
		if !slices.Contains(q.faults, fault) {
			q.faults = storage.Capped(q.faults, wire.Faults{fault})
		}
	}
}

// tolerate notes an error that is damage, and returns any other.
func (q *Query) tolerate(err error) error {
	faults, err := storage.Split(err)
	q.note(faults)
	return err
}

// put makes a map only when it is needed: there may be one for every agreement.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
