package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	evidencestamp "github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Stamped is the result of [Archive.Stamp].
type Stamped struct {
	Stamped int // snapshots, by this call
	Already int // those that had a trusted stamp
	Left    int // those beyond the limit of one call
	// At and Authority are zero if there was nothing to stamp.
	At        time.Time
	Authority string
	Upgraded  bool // the archive was in format 1
}

// maxLeaves keeps a batch's leaves within the size of one piece.
const maxLeaves = 1_000_000

// Stamp has one token cover the snapshots that have no stamp which roots trusts,
// up to a million of them. With none it asks nobody. After damage it stamps those
// that it can, and returns the result with the error.
func (a *Archive) Stamp(ctx context.Context, authority stamp.Authority, roots *trust.Roots) (*Stamped, error) {
	anchors := anchorsOf(roots)
	switch {
	case anchors == nil:
		return nil, errNoRoots
	case !a.writable:
		return nil, errReadOnly
	}
	if err := tsa.CheckPinned(anchors); err != nil {
		return nil, err
	}
	rows, err := a.read(ctx, storage.ReadOptions{})
	if err != nil {
		return nil, err
	}
	search := &unstamped{book: newStampBook(rows, anchors), files: blobs.New(rows)}
	if err := eachEntry(rows, 1, search.consider); err != nil {
		return nil, err
	}
	if err := search.readManifests(); err != nil {
		return nil, err
	}
	damage := asError(slices.Concat(rows.Damage(), search.chain.faults, search.book.damage(), search.faults))
	if len(search.pending) == 0 {
		return &search.Stamped, damage
	}
	token, result, err := tsa.Request(ctx, tsa.Authority(authority), anchors, evidencestamp.NewTree(search.leaves()).Root())
	if err != nil {
		return nil, err
	}
	// Stored, such a token would be the earliest for good, and fail a sound snapshot.
	if len(rules.CheckStampTime(&result.At, search.latest)) > 0 {
		return nil, fmt.Errorf("the authority says that it is %s, and a snapshot is dated %s, so one of the two clocks is wrong; nothing was stamped", result.At, search.latest)
	}
	outcome, err := a.write(ctx, storage.WriteOptions{}, func(t *transaction) error { return search.store(t, token) })
	if err != nil {
		return nil, err
	}
	search.Stamped.Stamped = len(search.pending)
	search.At, search.Authority = result.At.Std(), result.Authority
	search.Upgraded = outcome.Upgraded
	return &search.Stamped, damage
}

// unstamped gathers the snapshots for one request.
type unstamped struct {
	Stamped
	book    *stampBook
	files   *blobs.Store
	pending []pendingStamp // in the chain's order
	latest  wire.Time      // of their snapshot times
	faults  wire.Faults
	chain   chainWalk
}

type pendingStamp struct {
	link    storage.Link
	subject int64
	leaf    wire.Digest // zero until its manifest is read
}

func (u *unstamped) consider(entry storage.Entry) error {
	u.chain.step(entry.Link)
	stamps, err := u.soundStamps(entry.Link)
	switch {
	case err != nil:
		return err
	case counting(stamps) != nil:
		u.Already++
		return nil
	case len(u.pending) == maxLeaves:
		u.Left++
		return nil
	}
	next := pendingStamp{link: entry.Link}
	if entry.Summary != nil {
		next.subject = entry.Summary.AgreementRow
	}
	u.pending = append(u.pending, next)
	return nil
}

// soundStamps leaves out those that are damaged, and notes them.
func (u *unstamped) soundStamps(link storage.Link) (sound []dated, err error) {
	stamps, lost, err := u.book.of(link.Number)
	if err != nil {
		return nil, err
	}
	for _, stamp := range stamps {
		intact, err := u.book.hasProof(stamp.Stamp)
		if err != nil {
			return nil, err
		}
		if intact {
			sound = append(sound, stamp)
		}
	}
	if lost > 0 || len(sound) < len(stamps) {
		u.faults = capped(append(u.faults, lostStampOf(link.Snapshot)...))
	}
	return sound, nil
}

// readManifests goes by agreement, since each manifest rests on an earlier one of
// its own. It drops the snapshots whose manifest is lost.
func (u *unstamped) readManifests() error {
	byNumber := func(a, b pendingStamp) int { return cmp.Compare(a.link.Number, b.link.Number) }
	slices.SortFunc(u.pending, func(a, b pendingStamp) int { return cmp.Or(cmp.Compare(a.subject, b.subject), byNumber(a, b)) })
	for i, next := range u.pending {
		snapshot, err := u.files.Snapshot(next.link.Snapshot)
		if wire.IsVerdict(err) {
			continue
		}
		if err != nil {
			return err
		}
		u.pending[i].leaf = wire.DigestOf([]byte(snapshot.Token))
		u.latest = max(u.latest, snapshot.Body.SnapshotAt)
	}
	slices.SortFunc(u.pending, byNumber)
	u.dropLost()
	return nil
}

func (u *unstamped) dropLost() {
	isLost := func(next pendingStamp) bool { return next.leaf == wire.Digest{} }
	for _, next := range u.pending {
		if isLost(next) {
			u.faults = append(u.faults, storage.Damage(storage.HintThisSnapshot, "snapshot %s was not stamped, since its manifest is missing or changed", next.link.Snapshot)...)
		}
	}
	u.pending = slices.DeleteFunc(u.pending, isLost)
}

func (u *unstamped) leaves() []wire.Digest {
	leaves := make([]wire.Digest, len(u.pending))
	for i, next := range u.pending {
		leaves[i] = next.leaf
	}
	return leaves
}

func (u *unstamped) store(t *transaction, token []byte) error {
	shared := incomingStamp{token: token}
	for _, next := range u.pending {
		shared.proof = append(shared.proof, next.leaf[:]...)
	}
	shared.Token, shared.Proof = wire.DigestOf(token), wire.DigestOf(shared.proof)
	for i, next := range u.pending {
		one := shared
		one.Covers, one.Leaf = next.leaf, int64(i)
		if _, _, err := t.storeStamp(next.link, one); err != nil {
			return err
		}
	}
	return nil
}
