package ingest

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// neighbourhood is where an incoming snapshot lies among those of its agreement row.
type neighbourhood struct {
	before, after neighbour
	own           []*storage.Summary // its own rows, if it is already there
	tally         storage.Tally
	related       history.Related
}

// neighbour has no summary if there is none, and no snapshot if that is lost.
type neighbour struct {
	summary  *storage.Summary
	snapshot *blobs.Snapshot
}

// place returns a summary that sorts where the snapshot's will.
func (s *storing) place() *storage.Summary {
	return &storage.Summary{Link: storage.Link{Number: s.link.Number, Snapshot: s.in.ID}, Header: s.in.Rows.Header}
}

func (s *storing) findNeighbours() (*neighbourhood, error) {
	n, row := new(neighbourhood), s.in.Rows.Agreement
	stored, err := s.tx.rows.Summaries(row.ID, s.in.Rows.Header.SnapshotAt)
	if err != nil {
		return nil, err
	}
	n.own = history.Without(stored, func(other *storage.Summary) bool { return other.Snapshot != s.in.ID })
	for _, summary := range history.ByAge(stored) {
		switch {
		case summary.Snapshot == s.in.ID:
		case storage.ByAge(summary, s.place()) < 0:
			n.before.summary = summary
		case n.after.summary == nil:
			n.after.summary = summary
		}
	}
	for _, side := range []*neighbour{&n.before, &n.after} {
		if side.summary == nil {
			continue
		}
		side.snapshot, err = s.tx.files.Snapshot(side.summary.Snapshot)
		if err := storage.UnlessFault(err); err != nil {
			return nil, err
		}
	}
	if n.tally, err = s.tx.rows.Tally(row.ID); err != nil {
		return nil, err
	}
	n.related.Rows, err = s.tx.rows.Related(row)
	return n, err
}

func (n *neighbourhood) snapshots() (found []*blobs.Snapshot) {
	for _, side := range []neighbour{n.before, n.after} {
		if side.snapshot != nil {
			found = append(found, side.snapshot)
		}
	}
	return found
}

// similar returns the closest summary, or an empty one for an agreement's first snapshot.
func (n *neighbourhood) similar() *storage.Summary {
	return cmp.Or(n.before.summary, n.after.summary, new(storage.Summary))
}

// compare compares the snapshot, whose files are stored by now, with the others of its agreement or offer.
func (s *storing) compare() (err error) {
	s.result.Uncompared, err = s.tx.repairs.LostRelatives(s.in.ID, s.in.Manifest)
	if err != nil {
		return err
	}
	others := len(s.near.tally.IDs) - min(len(s.near.own), 1)
	if len(s.near.related.Rows) == 1 && others == 0 {
		return nil
	}
	own, err := s.tx.files.Snapshot(s.in.ID)
	if err != nil {
		return err
	}
	fits, err := s.near.fits(own)
	if err != nil {
		return err
	}
	if fits && !s.tx.repairs.HasDamagedRows() {
		s.result.Compared = others
		return nil
	}
	relatives, err := s.near.related.Summaries(s.tx.rows)
	if err != nil {
		return err
	}
	relatives = history.Without(relatives, func(other *storage.Summary) bool { return other.Snapshot == s.in.ID })
	if fits && s.result.Uncompared == 0 {
		s.result.Compared = len(relatives)
		return nil
	}
	if err := s.compareWithEach(relatives); err != nil {
		return err
	}
	return s.markKnown(relatives)
}

// fits reports whether a snapshot fits between its neighbours. An agreement with one history
// requires no more: what extends one snapshot extends all that the snapshot extends.
func (n *neighbourhood) fits(own *blobs.Snapshot) (bool, error) {
	isLost := func(side neighbour) bool { return side.summary != nil && side.snapshot == nil }
	if n.tally.MayDiverge || len(n.related.Rows) > 1 || isLost(n.before) || isLost(n.after) {
		return false, nil
	}
	for _, pair := range [][2]*blobs.Snapshot{{n.before.snapshot, own}, {own, n.after.snapshot}} {
		if pair[0] == nil || pair[1] == nil {
			continue
		}
		if extended, err := history.Extends(pair[0], pair[1]); !extended {
			return false, storage.UnlessFault(err)
		}
	}
	return true, nil
}

func (s *storing) compareWithEach(relatives []*storage.Summary) error {
	walk := history.NewWalk(s.tx.files.Store)
	for _, summary := range relatives {
		found, err := walk.Compare(s.place(), summary)
		if wire.IsVerdict(err) {
			s.result.Uncompared++
			continue
		}
		if err != nil {
			return err
		}
		if found != nil {
			s.result.Divergences = append(s.result.Divergences, *found)
		}
		s.result.Compared++
	}
	return nil
}

// markKnown marks the divergences as acknowledged if all that a check would list are.
func (s *storing) markKnown(relatives []*storage.Summary) error {
	if len(s.result.Divergences) == 0 || s.known == nil {
		return nil
	}
	walk, err := history.WalkAll(s.tx.files.Store, history.ByAge(append(relatives, s.place())))
	if err != nil {
		return err
	}
	listed, err := walk.Divergences(s.known)
	anyUnknown := slices.ContainsFunc(listed, func(d types.Divergence) bool { return !d.Known })
	for i := range s.result.Divergences {
		s.result.Divergences[i].Known = len(walk.Faults)+s.result.Uncompared == 0 && !anyUnknown
	}
	return err
}
