// Package ingest writes to an archive. add.go stores a new snapshot, which is all that
// an ordinary night does. restore.go takes one that the archive should have already.
package ingest

import (
	"context"
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/repair"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Writer makes transactions on one archive.
type Writer struct {
	Backend storage.Backend
	// Version is [derive.Version], except in tests of another release.
	Version int64
	// Unposted leaves the ledger to [Tx.Follow].
	Unposted bool
	// wholeTo is where its last write left a whole chain, so that each batch need not count the archive again.
	wholeTo *storage.Link
}

// NewWriter returns a writer for one run.
func NewWriter(backend storage.Backend, version int64) Writer {
	return Writer{Backend: backend, Version: version, wholeTo: new(storage.Link)}
}

// Tx is one write. All that it stores is kept, or none of it.
type Tx struct {
	rows    storage.Writer
	files   *blobs.Writer
	repairs *repair.Session
	version int64
	// end is the chain's last link, once the chain is known to be whole.
	end     *storage.Link
	wholeTo storage.Link // as in [Writer]
	// added says that the archive has gained a snapshot, a stamp, a renewal or a shipment.
	added bool
	// These are to be posted.
	tokens, renewals, shipments map[wire.Digest]bool
	unposted                    bool
}

// errNothingToAdd ends a write that would only have upgraded the archive.
var errNothingToAdd = errors.New("nothing to add")

// Write calls change, perhaps more than once, and commits what it stored.
func (w Writer) Write(ctx context.Context, options storage.WriteOptions, change func(*Tx) error) (storage.Outcome, error) {
	var outcome storage.Outcome
	var t *Tx
	err := w.Backend.Write(ctx, options, func(rows storage.Writer) error {
		files := blobs.NewWriter(rows)
		t = &Tx{
			rows: rows, files: files, repairs: repair.NewSession(rows, files.Store), version: w.Version,
			tokens: map[wire.Digest]bool{}, renewals: map[wire.Digest]bool{}, shipments: map[wire.Digest]bool{},
			unposted: w.Unposted, wholeTo: *w.wholeTo,
		}
		if rows.Outcome().WasFormat1 {
			if err := t.completeNewest(ctx); err != nil {
				return err
			}
		}
		if err := change(t); err != nil {
			return err
		}
		recordedLoss, err := t.repairs.Finish()
		outcome = rows.Outcome()
		outcome.Repaired = outcome.Repaired || recordedLoss
		if err == nil {
			err = t.post(&outcome)
		}
		hasNews := t.added || t.repairs.Repaired || t.repairs.Thorough || outcome.Repaired
		if err == nil && outcome.Upgraded && !hasNews {
			return errNothingToAdd
		}
		return err
	})
	switch {
	case errors.Is(err, errNothingToAdd):
		return storage.Outcome{}, nil
	case err != nil:
		return storage.Outcome{}, err
	}
	if t.end != nil {
		*w.wholeTo = *t.end
	}
	return outcome, nil
}

// Append adds a row that belongs to no snapshot.
func (t *Tx) Append(row storage.Row) error { return t.rows.Append(row) }

// appendSummary stores a snapshot's derived rows. like may name similar trust inputs.
func (t *Tx) appendSummary(d *derive.Rows, link storage.Link, log storage.Log, diverged bool, like storage.Optional) error {
	digest := wire.Digest(d.Format2.TrustInputs)
	if err := t.files.Put(storage.TrustInputsBlob, digest, d.TrustInputs, wire.Digest(like)); err != nil {
		return err
	}
	log, err := log.Extend(d.Agreement.ID, d.Items, t.rows.Append)
	if err != nil {
		return err
	}
	return t.rows.Append(&storage.Summary{
		Link: link, Header: d.Header, Derivation: t.version, Figures: d.Figures, Format2Fields: d.Format2,
		LastDetail: log.End(), Diverged: diverged,
	})
}

// ReplaceSummary puts newly derived rows in the place of a summary. It does nothing if
// another process has got there first.
func (t *Tx) ReplaceSummary(old *storage.Summary, d *derive.Rows) error {
	tally, err := t.rows.Tally(old.AgreementRow)
	if err != nil || !slices.Contains(tally.IDs, old.ID) {
		return err
	}
	log, err := t.rows.Log(old.AgreementRow)
	if err != nil {
		return err
	}
	if err := t.rows.Replace(old); err != nil {
		return err
	}
	return t.appendSummary(d, old.Link, log, tally.MayDiverge, storage.Optional{})
}
