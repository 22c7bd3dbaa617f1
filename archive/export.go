package archive

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Source returns a snapshot's files, to pass to verify.Bundle. id may be
// shortened to a unique prefix. ctx governs the later reads too.
func (a *Archive) Source(ctx context.Context, id string) (verify.Source, error) {
	pair, err := a.lookUp(ctx, id, nil)
	if pair == nil {
		return nil, err
	}
	return pair.Source(), nil
}

// Evidence verifies a snapshot against roots, with its earliest trusted stamp
// unless options has stamps of its own.
func (a *Archive) Evidence(ctx context.Context, id string, roots *trust.Roots, options verify.Options) (*verify.Evidence, error) {
	readsStamp := options.Stamps == nil && roots != nil && roots.HasTimestampAuthority()
	pair, err := a.lookUp(ctx, id, roots)
	if pair == nil || err != nil && readsStamp {
		return nil, err
	}
	if readsStamp && pair.Stamp != nil {
		options.Stamps = verify.StampsOf(pair.Stamp)
	}
	return verify.Bundle(ctx, pair.Source(), roots, options)
}

// Export writes a snapshot as a bundle, and returns its full id. Every file is
// held against its digest, but no signature is checked, so that evidence which
// is no longer trusted can still be handed over. After an error, discard the output.
func (a *Archive) Export(ctx context.Context, id string, w io.Writer) (snapshotID string, err error) {
	exported, err := a.ExportStamped(ctx, id, w, nil)
	if exported == nil {
		return "", err
	}
	return exported.SnapshotID, nil
}

// Exported is the result of [Archive.ExportStamped].
type Exported struct {
	SnapshotID string
	// Stamp belongs beside the bundle, as NAME.ers. It is nil if there is none.
	Stamp     []byte
	StampedAt time.Time
	// StampTrusted says that the given trust file pins the stamp's authority.
	StampTrusted bool
	// DamagedStamps counts those that had to be passed over.
	DamagedStamps int

	manifest string
	checker  *stamp.Checker
}

// ExportStamped is [Archive.Export] with the snapshot's earliest stamp, and the
// signature that it covers. One that roots trusts comes first; roots may be nil.
// If the bundle is whole but a stamp may be lost, it returns the result with the error.
func (a *Archive) ExportStamped(ctx context.Context, id string, w io.Writer, roots *trust.Roots) (*Exported, error) {
	pair, damage := a.lookUp(ctx, id, roots)
	if pair == nil {
		return nil, damage
	}
	report := progress.Of(ctx)
	for _, listed := range pair.Body.Members {
		report(int64(listed.Bytes), 0)
	}
	if err := pair.Export(w, func(listed wire.Listed) { report(0, int64(listed.Bytes)) }); err != nil {
		return nil, err
	}
	return &pair.Exported, damage
}

// stampedPair is a snapshot under the signature that its best stamp covers.
type stampedPair struct {
	*blobs.Snapshot
	Exported
}

func (b *stampBook) pair(files *blobs.Store, link storage.Link) (*stampedPair, error) {
	return b.pairExcept(files, link, func(dated) bool { return false })
}

// pairExcept returns the pair with a fault if a stamp is lost, which may have been the best.
func (b *stampBook) pairExcept(files *blobs.Store, link storage.Link, unwanted func(dated) bool) (*stampedPair, error) {
	s, err := files.Snapshot(link.Snapshot)
	if err != nil {
		return nil, err
	}
	stamps, lost, err := b.of(link.Number)
	if err != nil {
		return nil, err
	}
	pair := &stampedPair{s, Exported{SnapshotID: link.Snapshot.String(), DamagedStamps: lost, checker: b.checker}}
	for _, candidate := range stamps {
		manifest := covered(candidate.Stamp, s.Tokens)
		if manifest == "" || candidate.OtherKey != (kidOf(manifest) != s.Kid) { // a signature is lost
			pair.DamagedStamps++
			continue
		}
		if pair.Stamp != nil || unwanted(candidate) {
			continue
		}
		loaded, err := b.load(candidate.Stamp, s.Tokens)
		if err != nil {
			return nil, err
		}
		if loaded == nil {
			pair.DamagedStamps++
			continue
		}
		pair.Stamp, pair.StampedAt = loaded.file(), candidate.At.Std()
		pair.StampTrusted = candidate.Trusted
		if pair.Snapshot, err = s.Under(manifest); err != nil {
			return nil, err
		}
	}
	pair.manifest = pair.Token
	if pair.DamagedStamps > 0 {
		return pair, lostStampOf(link.Snapshot)
	}
	return pair, asError(b.damage())
}

var idPrefix = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

// lookUp finds a snapshot by a prefix of its id, in whichever rows are left. It returns
// the pair with an error if only a stamp may be lost.
func (a *Archive) lookUp(ctx context.Context, prefix string, roots *trust.Roots) (*stampedPair, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(prefix)), "sha256:")
	if !idPrefix.MatchString(digits) {
		return nil, fmt.Errorf("%s is not a snapshot id or the start of one; `archive list` shows them", wire.Quote(prefix))
	}
	rows, err := a.read(ctx, storage.ReadOptions{})
	if err != nil {
		return nil, err
	}
	ids, err := rows.Snapshots(digits)
	switch {
	case err != nil:
		return nil, err
	case len(ids) > 1:
		return nil, fmt.Errorf("more than one snapshot id starts with %s; give more of it, from `archive list`", digits)
	case len(ids) == 0 && len(rows.Damage()) > 0:
		return nil, capped(rows.Damage())
	case len(ids) == 0:
		return nil, fmt.Errorf("the archive %s has no snapshot %s; `archive list` shows those that it has", a.backend.Name(), digits)
	}
	entry, err := rows.Entry(ids[0])
	if err != nil {
		return nil, err
	}
	pair, err := newStampBook(rows, anchorsOf(roots)).pair(blobs.New(rows), entry.Link)
	if err != nil || entry.Exists() {
		return pair, err
	}
	// Stamps are found by the number of the import.
	stamps, err := rows.LastID(storage.Stamps)
	if stamps > 0 {
		err = entry.Faults()
	}
	return pair, err
}
