package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/archive/internal/shelf"
	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	evidencestamp "github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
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

// mostLeaves keeps a batch's leaves within the size of one piece.
const mostLeaves = 1_000_000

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
	rows, err := a.read(ctx, record.ReadOptions{})
	if err != nil {
		return nil, err
	}
	search := &unstamped{book: newStampBook(rows, anchors), files: shelf.New(rows)}
	if err := eachEntry(rows, 1, search.consider); err != nil {
		return nil, err
	}
	damage := asError(append(rows.Damage(), search.faults...))
	if len(search.links) == 0 {
		return &search.Stamped, damage
	}
	token, result, err := tsa.Request(ctx, tsa.Authority(authority), anchors, evidencestamp.NewTree(search.leaves).Root())
	if err != nil {
		return nil, err
	}
	// Stored, such a token would be the earliest for good, and fail a sound snapshot.
	if len(rules.CheckStampTime(&result.At, search.latest)) > 0 {
		return nil, fmt.Errorf("the authority says that it is %s, and a snapshot is dated %s, so one of the two clocks is wrong; nothing was stamped", result.At, search.latest)
	}
	outcome, err := a.write(ctx, func(t *transaction) error { return search.store(t, token) })
	if err != nil {
		return nil, err
	}
	search.Stamped.Stamped = len(search.links)
	search.At, search.Authority = result.At.Std(), result.Authority
	search.Upgraded = outcome.Upgraded
	return &search.Stamped, damage
}

// unstamped gathers the snapshots for one request.
type unstamped struct {
	Stamped
	book   *stampBook
	files  *shelf.Shelf
	links  []record.Link
	leaves []wire.Digest
	latest wire.Time // of their snapshot times
	faults wire.Faults
}

func (u *unstamped) consider(entry record.Entry) error {
	stamps, _, err := u.book.of(entry.Number)
	switch {
	case err != nil:
		return err
	case counting(stamps) != nil:
		u.Already++
		return nil
	case len(u.links) == mostLeaves:
		u.Left++
		return nil
	}
	snapshot, err := u.files.Snapshot(entry.Snapshot)
	if wire.IsVerdict(err) {
		u.faults = append(u.faults, record.Damage(record.HintThisSnapshot, "snapshot %s was not stamped, since its manifest is missing or changed", entry.Snapshot)...)
		return nil
	}
	if err != nil {
		return err
	}
	u.links = append(u.links, entry.Link)
	u.leaves = append(u.leaves, wire.DigestOf([]byte(snapshot.Token)))
	u.latest = max(u.latest, snapshot.Body.SnapshotAt)
	return nil
}

func (u *unstamped) store(t *transaction, token []byte) error {
	shared := incomingStamp{token: token}
	for _, leaf := range u.leaves {
		shared.proof = append(shared.proof, leaf[:]...)
	}
	shared.Token, shared.Proof = wire.DigestOf(token), wire.DigestOf(shared.proof)
	for i, link := range u.links {
		one := shared
		one.Covers, one.Leaf = u.leaves[i], int64(i)
		if _, _, err := t.storeStamp(link, one); err != nil {
			return err
		}
	}
	return nil
}

// incomingStamp is a sound stamp with its pieces.
type incomingStamp struct {
	record.Stamp
	token, proof []byte
	manifest     string // that it covers; "" for one that is known to be stored
	tree         *evidencestamp.Tree
}

// wholeStamps takes stamps that the verifier has passed.
func wholeStamps(given *verify.Stamps, manifest string) (stamps []incomingStamp, err error) {
	if given == nil || sealed.Open(given) == nil {
		return nil, nil
	}
	for _, file := range *sealed.Open(given) {
		parsed, err := evidencestamp.Parse(file)
		if err != nil {
			return nil, err
		}
		row := record.Stamp{Covers: wire.DigestOf([]byte(manifest)), Token: wire.DigestOf(parsed.Token()), Proof: wire.DigestOf(file), Leaf: record.WholeStamp}
		stamps = append(stamps, incomingStamp{Stamp: row, token: parsed.Token(), proof: file, manifest: manifest})
	}
	return stamps, nil
}

func (t *transaction) storeStamps(link record.Link, stamps []incomingStamp, added *int) (anyMended bool, err error) {
	for _, s := range stamps {
		isNew, mended, err := t.storeStamp(link, s)
		if err != nil {
			return false, err
		}
		if isNew {
			*added++
		}
		anyMended = anyMended || mended
	}
	return anyMended, nil
}

// storeStamp adds nothing if the archive has that token over that manifest.
func (t *transaction) storeStamp(link record.Link, s incomingStamp) (isNew, mended bool, err error) {
	piecesBefore := t.stock.Added
	if err := t.storeSignature(link.Snapshot, &s); err != nil {
		return false, false, err
	}
	if err := t.stock.Put(record.StampPiece, s.Token, s.token, wire.Digest{}); err != nil {
		return false, false, err
	}
	stored, err := t.Stamps(link.Number)
	if err != nil {
		return false, false, err
	}
	same := slices.IndexFunc(stored, func(old *record.Stamp) bool { return old.Token == s.Token && old.Covers == s.Covers })
	if same >= 0 {
		intact, err := t.stock.Has(record.StampPiece, stored[same].Proof, true)
		if intact || err != nil {
			return false, t.stock.Added > piecesBefore, err
		}
		if err := t.Replace(stored[same]); err != nil {
			return false, false, err
		}
	}
	rowWasLost, err := t.hasProofAlone(s)
	if err != nil {
		return false, false, err
	}
	// A whole stamp holds its token, which so is stored once. Leaves resemble nothing.
	var like wire.Digest
	if s.Leaf == record.WholeStamp {
		like = s.Token
	}
	if err := t.stock.Put(record.StampPiece, s.Proof, s.proof, like); err != nil {
		return false, false, err
	}
	t.added = true
	s.Number = link.Number
	return same < 0, same >= 0 || rowWasLost, t.Append(&s.Stamp)
}

// hasProofAlone reports whether the archive has a proof that only this stamp could have brought.
func (t *transaction) hasProofAlone(s incomingStamp) (bool, error) {
	if s.Leaf != record.WholeStamp {
		return false, nil
	}
	held, err := t.stock.Has(record.StampPiece, s.Proof, false)
	if err != nil || !held {
		return false, err
	}
	parsed, err := evidencestamp.Parse(s.proof)
	if err != nil {
		return false, err
	}
	return !parsed.CoversSeveral(), nil
}

// storeSignature keeps the manifest.jws that a stamp covers.
func (t *transaction) storeSignature(id wire.Digest, s *incomingStamp) error {
	if s.manifest == "" {
		return nil
	}
	stored, err := t.stock.Tokens(id)
	if err != nil {
		return err
	}
	s.OtherKey = kidOf(s.manifest) != kidOf(stored[0])
	if slices.Contains(stored, s.manifest) {
		return nil
	}
	return t.stock.PutManifest(s.manifest, wire.Digest{})
}
