package cases

import (
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// DecisionWords lists all that can be decided.
func DecisionWords() []types.CaseStatus {
	return append(types.CaseStatuses()[1:], types.Discard, types.Hold)
}

// disposals is a book's discards and holds.
type disposals struct {
	// discards has the latest of each agreement, and masks the same agreements by their masks.
	discards map[storage.Agreement]*types.Decision
	masks    map[storage.Agreement]storage.Agreement
	listed   map[wire.Digest]*types.Decision
	// holds has only those that have not expired.
	holds map[storage.Agreement]*types.Decision
	// suspended has the agreements whose discard the archive does not bear out.
	suspended map[storage.Agreement]bool
}

// CheckDisposal requires that a discard or a hold says all that it must, and that no other decision lists snapshots.
func CheckDisposal(d *types.Decision) error {
	switch {
	case d.As.IsOfAgreement() && (d.Origin == "" || d.ServiceID == "" || d.AgreementID == ""):
		return fmt.Errorf("a %s needs origin=, service= and agreement=", d.As)
	case d.As.IsOfAgreement() && (d.By == "" || d.Note == ""):
		return fmt.Errorf("a %s needs by= and note=", d.As)
	case (d.As == types.Discard) != (len(d.SnapshotIDs) > 0):
		return errors.New("a discard needs snapshots=, and no other decision takes that")
	case d.As == types.Discard && !d.Until.IsZero():
		return errors.New("a discard cannot expire, so it takes no until=")
	}
	return nil
}

// AgreementOf returns the agreement of a discard or a hold.
func AgreementOf(d *types.Decision) storage.Agreement {
	return storage.Agreement{Origin: d.Origin, ServiceID: d.ServiceID, AgreementID: d.AgreementID}
}

func (b *Book) addDisposal(d *types.Decision) error {
	if err := CheckDisposal(d); err != nil {
		return err
	}
	if b.holds == nil {
		b.disposals = disposals{
			discards: map[storage.Agreement]*types.Decision{}, masks: map[storage.Agreement]storage.Agreement{},
			listed: map[wire.Digest]*types.Decision{}, holds: map[storage.Agreement]*types.Decision{},
		}
	}
	of := AgreementOf(d)
	if d.As == types.Discard {
		b.discards[of], b.masks[of.Masked()] = d, of
	} else if !b.hasExpired(d) {
		b.holds[of] = d
	}
	for _, id := range d.SnapshotIDs {
		snapshot, err := wire.Parse[wire.Digest](id)
		if err != nil {
			return fmt.Errorf("the discarded snapshot id %w", err)
		}
		b.listed[snapshot] = d
	}
	return nil
}

// HoldOn returns a hold that protects an agreement now, or nil.
func (b *Book) HoldOn(of storage.Agreement) *types.Decision {
	if b == nil {
		return nil
	}
	return b.holds[of]
}

// HasDiscards reports whether any agreement was discarded.
func (b *Book) HasDiscards() bool { return b != nil && len(b.discards) > 0 }

// Discards yields each agreement that was, held or not.
func (b *Book) Discards() iter.Seq[storage.Agreement] {
	if b == nil {
		b = new(Book)
	}
	return maps.Keys(b.discards)
}

// HasDiscard reports whether an agreement is among those.
func (b *Book) HasDiscard(of storage.Agreement) bool { return b != nil && b.discards[of] != nil }

// Suspending returns a book in which the discards of some agreements are suspended, as by a hold.
func (b *Book) Suspending(agreements map[storage.Agreement]bool) *Book {
	narrowed := *b
	narrowed.suspended = agreements
	return &narrowed
}

// IsDiscarded reports whether an agreement has a discard that nothing suspends. Its id may be a mask.
func (b *Book) IsDiscarded(of storage.Agreement) bool {
	if b != nil && storage.IsMask(of.AgreementID) {
		of = b.masks[of]
	}
	return b.HasDiscard(of) && b.holds[of] == nil && !b.suspended[of]
}

// DiscardOf returns the discard that lists a snapshot, or nil. A hold brings nothing back, so it does not count.
func (b *Book) DiscardOf(snapshot wire.Digest) *types.Decision {
	if b == nil {
		return nil
	}
	return b.listed[snapshot]
}

// Lists reports whether a discard of an agreement lists one of its snapshots.
func (b *Book) Lists(of storage.Agreement, snapshot wire.Digest) bool {
	d := b.DiscardOf(snapshot)
	return d != nil && AgreementOf(d) == of
}

// Holes is the snapshots of which an archive has only a link.
type Holes struct {
	// Numbers are those of their imports.
	Numbers storage.IDSet
	// Of has the agreements of those that a decision covers.
	Of map[storage.Agreement]bool
	// Uncovered counts the others, and Damage names them.
	Uncovered int
	Damage    wire.Faults
}

// Holes holds an archive's holes against the discards.
func (b *Book) Holes(rows storage.Reader) (*Holes, error) {
	holes := &Holes{Of: map[storage.Agreement]bool{}}
	var first wire.Digest
	err := storage.Each(rows, func(row *storage.Discard) error {
		holes.Numbers.Add(row.Number)
		if d := b.DiscardOf(row.Snapshot); d != nil {
			holes.Of[AgreementOf(d)] = true
		} else if holes.Uncovered++; holes.Uncovered == 1 {
			first = row.Snapshot
		}
		return nil
	})
	if holes.Uncovered > 0 {
		holes.Damage = Uncovered(first, holes.Uncovered)
	}
	return holes, err
}

// HintUncovered is the way out of a hole that no decision covers.
const HintUncovered = "give --known with the file that has the discard; if none was decided, " +
	"the evidence was removed: import it again, or copy a backup into this archive"

// Uncovered is the fault of some such holes.
func Uncovered(first wire.Digest, count int) wire.Faults {
	if count == 1 {
		return storage.Damage(HintUncovered, "the evidence of snapshot %s is gone, and no decision discards it", first)
	}
	const message = "the evidence of %s, such as %s, is gone, and no decision discards it"
	return storage.Damage(HintUncovered, message, text.Count(count, "snapshot"), first)
}
