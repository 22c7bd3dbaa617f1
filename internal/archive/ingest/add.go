package ingest

import (
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Snapshot is a verified snapshot on its way in.
type Snapshot struct {
	ID       wire.Digest
	Token    string // manifest.jws
	Manifest *wire.Manifest
	Files    blobs.Files
	Rows     *derive.Rows
	Stamps   []stamps.Stamp
	AtRest   bool // false also if that is not known

	// IsHole says that there is only ID and Stamps, for [Tx.StoreHole].
	IsHole bool
	// chain can tell whether a stored signature is good. Without it, any counts.
	chain *rules.Chain
	scope rules.Scope
	// base is the snapshot that it was put together with, or nil.
	base *blobs.Snapshot
}

// IsLarge reports whether the snapshot would overflow a backend's cache.
func (s *Snapshot) IsLarge() bool {
	const cacheHolds = 128 << 20 // about so many bytes, once they are compressed
	return s.Manifest != nil && blobs.Size(s.Manifest) > cacheHolds
}

// storing is the work on one snapshot.
type storing struct {
	tx     *Tx
	in     *Snapshot
	known  *cases.Book
	link   storage.Link
	near   *neighbourhood
	result *types.Imported
}

// Store appends whatever the archive lacks of a snapshot, and fills in result.
func (t *Tx) Store(in *Snapshot, known *cases.Book, result *types.Imported) error {
	s := &storing{tx: t, in: in, known: known, result: result}
	if in.base != nil {
		t.files.Adopt(in.base)
	}
	damageBefore := len(t.rows.Damage())
	isOrdinary, err := t.isOrdinary(in.ID)
	if err != nil {
		return err
	}
	if isOrdinary {
		err = s.add()
	} else {
		err = s.restore()
	}
	if err != nil {
		return err
	}
	if in.AtRest {
		if err := shipments.NoteAtRest(t.rows, in.ID); err != nil {
			return err
		}
	}
	result.Repaired = result.Repaired || len(t.rows.Damage()) > damageBefore
	t.added = t.added || result.Added
	return t.storeStamps(s.link, in.Stamps, result)
}

// isOrdinary reports whether a snapshot is wholly new, and the chain can simply go on.
func (t *Tx) isOrdinary(id wire.Digest) (bool, error) {
	if t.repairs.Thorough {
		return false, nil
	}
	entry, err := t.rows.Entry(id)
	if err != nil || entry.Exists() {
		return false, err
	}
	if tokens, err := t.files.Tokens(id); len(tokens) > 0 || storage.UnlessFault(err) != nil {
		return false, err
	}
	if t.end != nil {
		return true, nil
	}
	last, err := t.rows.Last()
	whole := last == t.wholeTo
	if err == nil && !whole {
		last, whole, err = storage.End(t.rows)
	}
	if err != nil || !whole || len(t.rows.Damage()) > 0 {
		return false, err
	}
	t.end = &last
	return true, nil
}

// add stores a new snapshot at the end of the chain.
func (s *storing) add() error {
	s.result.Added = true
	if _, err := s.storeFiles(false); err != nil {
		return err
	}
	if err := s.tx.files.PutManifest(s.in.Token, s.near.similar().Snapshot); err != nil {
		return err
	}
	s.link = s.tx.end.Next(s.in.ID)
	*s.tx.end = s.link
	if err := s.tx.rows.Append(storage.NewImport(s.link)); err != nil {
		return err
	}
	if err := s.compare(); err != nil {
		return err
	}
	log, err := s.tx.rows.Log(s.in.Rows.Agreement.ID)
	if err != nil {
		return err
	}
	return s.appendSummary(log)
}

// storeFiles stores the agreement's row and the members that the archive lacks. With
// verifying, a stored copy counts only if it gives the right bytes.
func (s *storing) storeFiles(verifying bool) (addedRow bool, err error) {
	row := s.in.Rows.Agreement
	stored, err := s.tx.rows.AgreementRow(row.ID)
	if err != nil {
		return false, err
	}
	addedRow = stored == nil || *stored != *row
	if addedRow {
		if err := s.tx.rows.Append(row); err != nil {
			return false, err
		}
	}
	if s.near, err = s.findNeighbours(); err != nil {
		return false, err
	}
	return addedRow, s.tx.files.PutFiles(s.in.Manifest.Members, s.in.Files, s.near.snapshots(), verifying)
}

func (s *storing) appendSummary(log storage.Log) error {
	diverged := s.near.tally.MayDiverge || len(s.result.Divergences)+s.result.Uncompared > 0
	return s.tx.appendSummary(s.in.Rows, s.link, log, diverged, s.near.similar().TrustInputs)
}
