package stamps

import (
	"cmp"
	"iter"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// maxLeaves keeps a batch's leaves within the size of one blob.
const maxLeaves = 1_000_000

// Unstamped is the snapshots for one request: those with no trusted stamp.
type Unstamped struct {
	// Already counts the snapshots that have a trusted stamp, and Left those beyond the limit.
	Already, Left int
	// Discarded counts the holes.
	Discarded int
	// Latest is the latest time of any of the snapshots.
	Latest wire.Time
	// Damage is what was met on the way.
	Damage wire.Faults

	index   *Index
	pending []pending // in the chain's order
}

type pending struct {
	link         storage.Link
	agreementRow int64
	leaf         wire.Digest // zero until its manifest is read
}

// FindUnstamped goes through the chain, but for so many imports that are known to be stamped. It carries on after damage.
func FindUnstamped(rows storage.Reader, anchors *rules.Anchors, stamped int64) (*Unstamped, error) {
	u := &Unstamped{index: NewIndex(rows, anchors), Already: int(stamped)}
	var chain history.Chain
	err := history.EachEntry(rows, max(stamped, 1), func(entry storage.Entry) error {
		if entry.Number == stamped && stamped > 0 {
			chain.Last = entry.Link
			return nil
		}
		chain.Step(entry.Link)
		return u.consider(entry)
	})
	if err != nil {
		return nil, err
	}
	if err := u.readManifests(blobs.New(rows)); err != nil {
		return nil, err
	}
	u.Damage = storage.Capped(rows.Damage(), chain.Faults, u.index.Damage(), u.Damage)
	return u, nil
}

func (u *Unstamped) consider(entry storage.Entry) error {
	if entry.IsHole() {
		u.Discarded++
		return nil
	}
	sound, damaged, err := u.index.Intact(entry.Number, u.index.hasProof)
	if damaged {
		u.Damage = storage.Capped(u.Damage, Lost(entry.Snapshot))
	}
	switch {
	case err != nil:
		return err
	case Effective(sound) != nil:
		u.Already++
	case len(u.pending) == maxLeaves:
		u.Left++
	case entry.Summary == nil:
		u.pending = append(u.pending, pending{link: entry.Link})
	default:
		u.pending = append(u.pending, pending{link: entry.Link, agreementRow: entry.Summary.AgreementRow})
	}
	return nil
}

// readManifests finds each snapshot's leaf, and drops those whose manifest is lost.
// It goes by agreement, since each manifest rests on an earlier one of its own.
func (u *Unstamped) readManifests(files *blobs.Store) error {
	slices.SortStableFunc(u.pending, func(a, b pending) int { return cmp.Compare(a.agreementRow, b.agreementRow) })
	for i, next := range u.pending {
		snapshot, err := files.Snapshot(next.link.Snapshot)
		if wire.IsVerdict(err) {
			const message = "snapshot %s was not stamped, since its manifest is missing or changed"
			u.Damage = storage.Capped(u.Damage, storage.Damage(storage.HintThisSnapshot, message, next.link.Snapshot))
			continue
		}
		if err != nil {
			return err
		}
		u.pending[i].leaf = wire.DigestOf([]byte(snapshot.Token))
		u.Latest = max(u.Latest, snapshot.Body.SnapshotAt)
	}
	u.pending = slices.DeleteFunc(u.pending, func(next pending) bool { return next.leaf == wire.Digest{} })
	slices.SortFunc(u.pending, func(a, b pending) int { return cmp.Compare(a.link.Number, b.link.Number) })
	return nil
}

// Leaves returns the digest of each snapshot's signed manifest.
func (u *Unstamped) Leaves() (leaves []wire.Digest) {
	for _, next := range u.pending {
		leaves = append(leaves, next.leaf)
	}
	return leaves
}

// Stamps yields each snapshot's stamp under a token over the tree of the leaves.
func (u *Unstamped) Stamps(token []byte) iter.Seq2[storage.Link, Stamp] {
	one := Stamp{Token: token}
	for _, next := range u.pending {
		one.Proof = append(one.Proof, next.leaf[:]...)
	}
	one.Row.Token, one.Row.Proof = wire.DigestOf(token), wire.DigestOf(one.Proof)
	return func(yield func(storage.Link, Stamp) bool) {
		for i, next := range u.pending {
			one.Row.Covers, one.Row.Leaf = next.leaf, int64(i)
			if !yield(next.link, one) {
				return
			}
		}
	}
}
