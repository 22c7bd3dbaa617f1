package archive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// neighbourhood is where an incoming snapshot falls among those of its subject.
type neighbourhood struct {
	before, after neighbour
	own           []*storage.Summary // its own rows, if it is already there
	tally         storage.Tally
	// departs says that the others are not known to be one history.
	departs bool
	family  *family
}

// neighbour has no summary if there is none, and no snapshot if that is lost.
type neighbour struct {
	summary  *storage.Summary
	snapshot *blobs.Snapshot
}

func (s *storing) place() *storage.Summary {
	return &storage.Summary{Link: storage.Link{Number: s.entry.Number, Snapshot: s.id}, Header: s.Header}
}

func (s *storing) neighbourhood() (*neighbourhood, error) {
	n := &neighbourhood{family: &family{subjects: []*storage.AgreementRow{s.subject}}}
	stored, err := n.family.storedSummaries(s, s.SnapshotAt)
	if err != nil {
		return nil, err
	}
	for _, summary := range stored {
		if summary.Snapshot == s.id {
			n.own = append(n.own, summary)
		}
	}
	near := currentByAge(stored)
	for _, summary := range near {
		switch {
		case summary.Snapshot == s.id:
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
		side.snapshot, err = s.stock.Snapshot(side.summary.Snapshot)
		if _, err := storage.Split(err); err != nil {
			return nil, err
		}
	}
	n.tally, err = s.Tally(s.subject.ID)
	if err != nil {
		return nil, err
	}
	n.departs = n.tally.Diverging > 0
	n.family.subjects, err = s.Related(s.subject)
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

// closest returns nil for a subject's first snapshot.
func (n *neighbourhood) closest() *storage.Summary {
	return cmp.Or(n.before.summary, n.after.summary)
}

// compare holds the snapshot, whose files are stored by now, against the others
// of its agreement or offer.
func (s *storing) compare(known knownSet, result *Imported) error {
	lost, err := s.countLostRelatives()
	if err != nil {
		return err
	}
	result.Uncompared = lost
	others := int(s.near.tally.Snapshots) - min(len(s.near.own), 1)
	if len(s.near.family.subjects) == 1 && others == 0 {
		return nil
	}
	own, err := s.stock.Snapshot(s.id)
	if err != nil {
		return err
	}
	fits, err := s.fitsBetweenNeighbours(own)
	if err != nil {
		return err
	}
	if fits && !s.isScarred() {
		result.Compared = others
		return nil
	}
	relatives, err := s.near.family.summaries(s)
	if err != nil {
		return err
	}
	relatives = slices.DeleteFunc(relatives, func(other *storage.Summary) bool { return other.Snapshot == s.id })
	if fits && lost == 0 {
		result.Compared = len(relatives)
		return nil
	}
	return s.compareWithEach(own, relatives, known, result)
}

// fitsBetweenNeighbours is all that an agreement with one history requires: what
// extends one snapshot extends all that the snapshot extends.
func (s *storing) fitsBetweenNeighbours(own *blobs.Snapshot) (bool, error) {
	n := s.near
	if n.departs || len(n.family.subjects) > 1 {
		return false, nil
	}
	for _, side := range []neighbour{n.before, n.after} {
		// Nothing recorded whether the snapshots of format 1 are one history.
		if side.summary != nil && (side.snapshot == nil || side.summary.IsLegacy()) {
			return false, nil
		}
	}
	for _, pair := range [][2]*blobs.Snapshot{{n.before.snapshot, own}, {own, n.after.snapshot}} {
		if pair[0] == nil || pair[1] == nil {
			continue
		}
		extended, err := extends(pair[0], pair[1])
		if !extended {
			_, err = storage.Split(err)
			return false, err
		}
	}
	return true, nil
}

func (s *storing) compareWithEach(own *blobs.Snapshot, relatives []*storage.Summary, known knownSet, result *Imported) error {
	ownTrail := newTrail(own)
	for _, summary := range relatives {
		found, err := s.compareWith(ownTrail, summary)
		if wire.IsVerdict(err) {
			result.Uncompared++
			continue
		}
		if err != nil {
			return err
		}
		if found != nil {
			result.Divergences = append(result.Divergences, *found)
		}
		result.Compared++
	}
	if len(result.Divergences) == 0 && !slices.ContainsFunc(relatives, (*storage.Summary).IsLegacy) {
		return nil
	}
	if len(result.Divergences) > 0 && len(known) == 0 {
		return nil
	}
	listed, uncompared, err := divergences(s.stock.Store, currentByAge(append(relatives, s.place())), known)
	s.near.departs = s.near.departs || len(listed)+len(uncompared) > 0
	allKnown := len(uncompared)+result.Uncompared == 0 && !slices.ContainsFunc(listed, func(d Divergence) bool { return !d.Known })
	for i := range result.Divergences {
		result.Divergences[i].Known = allKnown
	}
	return err
}

func (s *storing) compareWith(own *trail, summary *storage.Summary) (*Divergence, error) {
	other, err := s.stock.Snapshot(summary.Snapshot)
	if err != nil {
		return nil, err
	}
	if storage.ByAge(summary, s.place()) < 0 {
		return diverge(newTrail(other), own)
	}
	return diverge(own, newTrail(other))
}

// isScarred reports whether a tally may count a summary that is damaged.
func (t *transaction) isScarred() bool {
	if !t.scarred {
		for _, tombstone := range t.Tombstones()[t.tombstonesSeen:] {
			t.scarred = t.scarred || isDamagedSummary(tombstone)
			t.tombstonesSeen++
		}
	}
	return t.scarred || len(t.Damage()) > 0
}

func isDamagedSummary(tombstone *storage.Tombstone) bool {
	return tombstone.Reason == storage.WasDamaged && strings.HasSuffix(string(tombstone.Place.Table), string(storage.Summaries))
}

// countLostRelatives counts the related snapshots that have no sound summary.
func (s *storing) countLostRelatives() (lost int, err error) {
	if !s.isScarred() {
		return 0, nil
	}
	if s.unsummarised == nil {
		s.unsummarised = []wire.Digest{}
		err := eachEntry(s, 1, func(entry storage.Entry) error {
			if entry.Summary == nil {
				s.unsummarised = append(s.unsummarised, entry.Snapshot)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	s.unsummarised = slices.DeleteFunc(s.unsummarised, func(id wire.Digest) bool { return id == s.id })
	for _, id := range s.unsummarised {
		other, err := s.stock.Snapshot(id)
		if _, err := storage.Split(err); err != nil {
			return 0, err
		}
		if other != nil && history.Related(other.Body, s.manifest) {
			lost++
		}
	}
	return lost, nil
}
