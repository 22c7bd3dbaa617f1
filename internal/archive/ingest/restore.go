package ingest

import (
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/repair"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// restoring is the work on a snapshot that the archive has in whole or in part, or
// that goes into a damaged archive. It appends only what is missing or wrong.
type restoring struct {
	tx    *Tx
	in    *Snapshot
	entry storage.Entry
	// changed says that a row was missing or wrong.
	changed bool
	// otherKey says that another key signed the manifest as it was first stored.
	otherKey bool
}

func (s *storing) restore() error {
	r := &restoring{tx: s.tx, in: s.in}
	blobsBefore := s.tx.files.Added
	hadManifest, err := r.findEntry()
	if err != nil {
		return err
	}
	s.result.Added = !r.entry.Exists() && !hadManifest
	addedRow, err := s.storeFiles(s.tx.repairs.Thorough || r.entry.Exists())
	if err != nil {
		return err
	}
	if err := r.restoreManifest(s.near.similar().Snapshot); err != nil {
		return err
	}
	relinked, err := r.restoreLink()
	if err != nil {
		return err
	}
	s.link = r.entry.Link
	if err := s.compare(); err != nil {
		return err
	}
	if r.entry.Discard != nil { // the evidence is back
		r.changed = true
		if err := s.tx.rows.Replace(r.entry.Discard); err != nil {
			return err
		}
	}
	if err := r.restoreSummary(s.near.own, s.appendSummary); err != nil {
		return err
	}
	changed := r.changed || addedRow || s.tx.files.Added > blobsBefore
	s.result.Repaired = relinked || changed && !s.result.Added
	return nil
}

// findEntry reads the snapshot's rows. If it has a manifest and lacks a row, a damaged
// index may hide that row, which must not then be added again.
func (r *restoring) findEntry() (hadManifest bool, err error) {
	if r.entry, err = r.tx.rows.Entry(r.in.ID); err != nil {
		return false, err
	}
	tokens, err := r.tx.files.Tokens(r.in.ID)
	if err != nil || len(r.entry.Faults()) == 0 {
		return len(tokens) > 0, storage.UnlessFault(err)
	}
	if r.changed, err = r.tx.repairs.Reindex(); err != nil {
		return true, err
	}
	r.entry, err = r.tx.rows.Entry(r.in.ID)
	return true, err
}

// restoreManifest keeps the signature that came first, if it is good. A snapshot id
// does not cover the signature, so that may be another than ours.
func (r *restoring) restoreManifest(like wire.Digest) error {
	tokens, err := r.tx.files.Tokens(r.in.ID)
	if err := storage.UnlessFault(err); err != nil {
		return err
	}
	for _, token := range tokens {
		if token == r.in.Token || r.in.chain == nil || derive.IsSignedWell(token, r.in.chain, r.in.scope) {
			r.otherKey = blobs.KeyID(token) != blobs.KeyID(r.in.Token)
			return nil
		}
		r.changed = true
		if err := r.tx.files.DropSignature(r.in.ID, token); err != nil {
			return err
		}
	}
	return r.tx.files.PutManifest(r.in.Token, like)
}

// restoreLink gives the snapshot its row of the chain. It reports whether the chain needed repair.
func (r *restoring) restoreLink() (relinked bool, err error) {
	if !r.entry.Exists() {
		r.tx.end = nil
		if r.entry.Link, relinked, err = repair.Relink(r.tx.rows, r.in.ID); err != nil {
			return false, err
		}
	}
	if r.entry.Import != nil {
		return relinked, nil
	}
	r.changed = true
	return relinked, r.tx.rows.Append(storage.NewImport(r.entry.Link))
}

// restoreSummary leaves the snapshot with one summary, which is right. stored is all that it has now.
func (r *restoring) restoreSummary(stored []*storage.Summary, appendNew func(storage.Log) error) error {
	d, current := r.in.Rows, r.entry.Summary
	log, err := r.tx.rows.Log(d.Agreement.ID)
	if err != nil {
		return err
	}
	keep := current != nil && r.isUpToDate(current, log)
	unwanted := history.Without(stored, func(other *storage.Summary) bool {
		return current != nil && other.ID == current.ID
	})
	if current != nil && !keep {
		unwanted = append(unwanted, current)
	}
	for _, summary := range unwanted {
		if err := r.tx.rows.Replace(summary); err != nil {
			return err
		}
	}
	r.changed = r.changed || len(unwanted) > 0 || !keep
	switch {
	case !keep:
		return appendNew(log)
	case current.TrustInputs != d.Format2.TrustInputs:
		return nil
	}
	return r.tx.files.Put(storage.TrustInputsBlob, wire.Digest(current.TrustInputs), d.TrustInputs, wire.Digest{})
}

func (r *restoring) isUpToDate(old *storage.Summary, log storage.Log) bool {
	expected := *r.in.Rows
	if old.Link != r.entry.Link || old.Header != expected.Header || old.Derivation < 1 {
		return false
	}
	live := log.Live(old.LastDetail)
	if old.Derivation > r.tx.version { // a later release knows better
		return derive.IsWhole(old, len(live))
	}
	if r.otherKey {
		expected.Format2.TrustInputs, expected.Format2.Dates = old.TrustInputs, old.Dates
	}
	return expected.Agrees(old, live)
}
