package verify

import (
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
)

// Relation is how two snapshots of one agreement relate to each other.
type Relation string

const (
	// Consistent means that the later one only adds to the earlier one.
	Consistent = Relation(history.Consistent)
	// Fork means that they have different receipts, or differ in a line.
	Fork = Relation(history.Fork)
	// Rollback means that the later one lacks lines that the earlier one has.
	Rollback = Relation(history.Rollback)
)

// History is the result of [Compare]. Unless the two are consistent, Member and
// Line give the first place at which they diverge; Line is 0 for the receipt.
type History struct {
	Relation Relation
	Member   string
	Line     int
}

// errUnrelated is returned for two snapshots that are not of one agreement.
var errUnrelated = errors.New("the two snapshots are not of the same origin, service and agreement")

// Compare compares two snapshots of one agreement, in either
// order. Both stay valid whatever it finds: together they are the proof.
func Compare(a, b *Evidence) (History, error) {
	if a.SnapshotID() == "" {
		return History{}, errNotVerified
	}
	return Trail{history.TrailOf(sealed.Open(a))}.Compare(b)
}

var errNotVerified = errors.New("verify: only evidence that Bundle returned can be compared")

// Trail is all that a comparison needs of a snapshot: a digest for each line.
// Keep it in place of large evidence, which takes five times the memory.
type Trail struct{ digests history.Trail }

// Trail returns the snapshot's trail. It is zero for the zero value.
func (e *Evidence) Trail() Trail {
	if e.SnapshotID() == "" {
		return Trail{}
	}
	return Trail{history.CopiedTrailOf(sealed.Open(e))}
}

// Compare is [Compare] for the snapshot that left the trail.
func (t Trail) Compare(other *Evidence) (History, error) {
	if t.digests.Manifest == nil || other.SnapshotID() == "" {
		return History{}, errNotVerified
	}
	otherDigests := history.TrailOf(sealed.Open(other))
	if !history.Related(t.digests.Manifest, otherDigests.Manifest) {
		return History{}, errUnrelated
	}
	result, err := history.Compare(t.digests, otherDigests)
	return History{Relation(result.Relation), result.Member, result.Line}, err
}
