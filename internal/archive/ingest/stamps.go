package ingest

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// AddStamps stores stamps for a snapshot that the archive has, and fills in result.
func (t *Tx) AddStamps(id wire.Digest, all []stamps.Stamp, result *types.Imported) error {
	entry, err := t.rows.Entry(id)
	if err != nil {
		return err
	}
	return t.storeStamps(entry.Link, all, result)
}

// storeStamps is the last step for a snapshot, and so also passes on whether it needed repair.
func (t *Tx) storeStamps(link storage.Link, all []stamps.Stamp, result *types.Imported) error {
	for _, s := range all {
		isNew, repaired, err := t.StoreStamp(link, s)
		if err != nil {
			return err
		}
		if isNew {
			result.Stamps++
		}
		result.Repaired = result.Repaired || repaired
	}
	t.repairs.Repaired = t.repairs.Repaired || result.Repaired
	return nil
}

// StoreStamp stores one stamp. It adds nothing if the archive has that token over that manifest.
func (t *Tx) StoreStamp(link storage.Link, s stamps.Stamp) (isNew, repaired bool, err error) {
	blobsBefore := t.files.Added
	if err := t.storeSignature(link.Snapshot, &s); err != nil {
		return false, false, err
	}
	if err := t.files.Put(storage.StampBlob, s.Row.Token, s.Token, wire.Digest{}); err != nil {
		return false, false, err
	}
	stored, err := t.rows.Stamps(link.Number)
	if err != nil {
		return false, false, err
	}
	same := slices.IndexFunc(stored, s.Row.IsSame)
	if same >= 0 {
		intact, err := t.files.Has(storage.StampBlob, stored[same].Proof, true)
		if intact || err != nil {
			return false, t.files.Added > blobsBefore, err
		}
		if err := t.rows.Replace(stored[same]); err != nil {
			return false, false, err
		}
	}
	rowWasLost, err := t.hasProofAlone(s)
	if err != nil {
		return false, false, err
	}
	// A stamp's file holds its token, which so is stored once. Leaves resemble nothing.
	var like wire.Digest
	if s.Row.Leaf == storage.WholeStamp {
		like = s.Row.Token
	}
	if err := t.files.Put(storage.StampBlob, s.Row.Proof, s.Proof, like); err != nil {
		return false, false, err
	}
	t.added, t.tokens[s.Row.Token] = true, true
	s.Row.Number = link.Number
	return same < 0, same >= 0 || rowWasLost, t.rows.Append(&s.Row)
}

// hasProofAlone reports whether the archive has a proof that only this stamp could have brought.
func (t *Tx) hasProofAlone(s stamps.Stamp) (bool, error) {
	if s.Row.Leaf != storage.WholeStamp {
		return false, nil
	}
	held, err := t.files.Has(storage.StampBlob, s.Row.Proof, false)
	if err != nil || !held {
		return false, err
	}
	parsed, err := stamp.Parse(s.Proof)
	if err != nil {
		return false, err
	}
	return !parsed.CoversSeveral(), nil
}

// storeSignature keeps the signed manifest that a stamp covers.
func (t *Tx) storeSignature(id wire.Digest, s *stamps.Stamp) error {
	if s.Manifest == "" {
		return nil
	}
	stored, err := t.files.Tokens(id)
	if err != nil {
		return err
	}
	s.Row.OtherKey = blobs.KeyID(s.Manifest) != blobs.KeyID(stored[0])
	if slices.Contains(stored, s.Manifest) {
		return nil
	}
	return t.files.PutManifest(s.Manifest, wire.Digest{})
}

// StoreRenewal stores what the archive lacks of a renewal.
func (t *Tx) StoreRenewal(r *stamps.Renewal) error {
	t.added, t.renewals[r.Row.Token] = true, true
	if err := t.files.Put(storage.RenewalBlob, r.Row.Token, r.Token, wire.Digest{}); err != nil {
		return err
	}
	if err := t.files.Put(storage.RenewalBlob, r.Row.Proof, r.Proof, wire.Digest{}); err != nil {
		return err
	}
	var hasRow bool
	err := storage.Each(t.rows, func(row *storage.Renewal) error {
		hasRow = hasRow || row.Token == r.Row.Token && row.Proof == r.Row.Proof
		return nil
	})
	if err != nil || hasRow {
		return err
	}
	return t.rows.Append(new(r.Row))
}
