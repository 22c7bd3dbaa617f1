// Package repair deals with a damaged archive. It sets damaged rows aside, puts lost
// links of the chain back, and says what damage keeps from being compared. A write to
// a sound archive asks it only whether there is anything to do.
package repair

import (
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	snapshots "github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Session is the repairs of one write.
type Session struct {
	rows  storage.Writer
	files *blobs.Store

	// Thorough says to believe no stored copy unseen.
	Thorough bool
	// Repaired says that something had to be put right, so more may be damaged.
	Repaired bool

	reindexed bool
	// tombstonesSeen counts those that are known not to be of a damaged summary.
	tombstonesSeen int
	unsummarised   []wire.Digest // nil until they are needed
}

// NewSession has done nothing yet.
func NewSession(rows storage.Writer, files *blobs.Store) *Session {
	return &Session{rows: rows, files: files}
}

// Start searches the whole archive for damage. It comes first, since an index may be what is damaged.
func (s *Session) Start() error {
	s.Thorough = true
	return s.rows.Repair()
}

// Reindex rebuilds the indexes, once. It reports whether it did.
func (s *Session) Reindex() (bool, error) {
	if s.reindexed {
		return false, nil
	}
	s.reindexed, s.Repaired = true, true
	return true, s.rows.Repair()
}

// Finish sets aside every damaged row and records the stamps that are gone, if the
// write has met any sign of damage. It reports whether it recorded such a loss.
func (s *Session) Finish() (recordedLoss bool, err error) {
	if !s.Repaired && !s.Thorough && len(s.rows.Damage()) == 0 {
		return false, nil
	}
	if err := s.rows.Repair(); err != nil {
		return false, err
	}
	gaps, err := stamps.Gaps(s.rows)
	if err != nil {
		return false, err
	}
	for _, id := range gaps {
		if err := s.rows.Append(storage.NewTombstone(storage.Stamps, id, storage.WasDamaged)); err != nil {
			return false, err
		}
	}
	return len(gaps) > 0, nil
}

// HasDamagedRows reports whether a summary may be lost, so that a tally cannot be believed.
func (s *Session) HasDamagedRows() bool {
	for _, row := range s.rows.Tombstones()[s.tombstonesSeen:] {
		if row.Reason == storage.WasDamaged && strings.HasSuffix(string(row.Place.Table), string(storage.Summaries)) {
			return true
		}
		s.tombstonesSeen++
	}
	return len(s.rows.Damage()) > 0
}

// LostRelatives counts the snapshots that are related to one, and have no sound summary.
func (s *Session) LostRelatives(id wire.Digest, manifest *wire.Manifest) (lost int, err error) {
	if !s.HasDamagedRows() {
		return 0, nil
	}
	if s.unsummarised == nil {
		s.unsummarised = []wire.Digest{}
		err := history.EachEntry(s.rows, 1, func(entry storage.Entry) error {
			if entry.Summary == nil {
				s.unsummarised = append(s.unsummarised, entry.Snapshot)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	s.unsummarised = slices.DeleteFunc(s.unsummarised, func(other wire.Digest) bool { return other == id })
	for _, otherID := range s.unsummarised {
		other, err := s.files.Snapshot(otherID)
		if err := storage.UnlessFault(err); err != nil {
			return 0, err
		}
		if other != nil && snapshots.Related(other.Body, manifest) {
			lost++
		}
	}
	return lost, nil
}
