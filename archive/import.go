package archive

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// ImportOptions adds to what an import does. The zero value is ready.
type ImportOptions struct {
	Verify verify.Options
	// Known is as in [CheckOptions].
	Known []string
	// Repair searches the whole archive for damaged rows to set aside. An import
	// does that by itself when it meets damage.
	Repair bool
}

// Imported is the result of an import.
type Imported struct {
	Evidence *verify.Evidence
	Figures  *metrics.Figures // as of the snapshot

	Created  bool // the archive did not exist
	Added    bool // the snapshot was not in it
	Repaired bool // something damaged or outdated was replaced or set aside; more may remain

	// Compared counts the other snapshots of the agreement or its offer.
	// Divergences has those that this one forks from or rolls back, or the
	// reverse, oldest first. Uncompared counts those too damaged to compare.
	Compared, Uncompared int
	Divergences          []Divergence
}

// Import verifies src against roots, and stores the very bytes that it verified:
// wholly, or after any failure not at all. If the bundle is bad the error is a
// [verify.Faults]. A snapshot that is already there and intact changes nothing;
// one that is there but damaged is repaired. A fork or a rollback is no error.
func (a *Archive) Import(ctx context.Context, src verify.Source, roots *trust.Roots) (*Imported, error) {
	return a.ImportWith(ctx, src, roots, ImportOptions{})
}

// ImportWith is [Archive.Import] with options.
func (a *Archive) ImportWith(ctx context.Context, src verify.Source, roots *trust.Roots, options ImportOptions) (*Imported, error) {
	if !a.writable {
		return nil, errors.New("archive: an archive from Open is read-only; use OpenOrCreate")
	}
	known, err := parseKnown(options.Known)
	if err != nil {
		return nil, err
	}
	spooled, err := newSpool(src, filepath.Dir(a.path))
	if err != nil {
		return nil, err
	}
	defer spooled.close()
	evidence, err := verify.Bundle(ctx, spooled, roots, options.Verify)
	if err != nil {
		return nil, err
	}
	return a.accept(ctx, evidence, spooled, known, options.Repair)
}

// accept stores a snapshot that was verified through the spool.
func (a *Archive) accept(ctx context.Context, evidence *verify.Evidence, spooled *spool, known knownSet, repair bool) (_ *Imported, err error) {
	result, facts := &Imported{Evidence: evidence}, sealed.Open(evidence)
	// It would stay the newest, hide every honest snapshot and never look stale.
	if at := facts.Manifest.SnapshotAt; wire.InFuture(at.Std()) {
		return nil, fmt.Errorf("the snapshot is dated %s, which is in the future, so it was not imported; check this machine's clock and the provider's", at)
	}
	if result.Figures, err = metrics.Of(result.Evidence, time.Time{}); err != nil {
		return nil, err
	}
	in := &incoming{
		Imported: result, derivation: derive(facts, result.Figures), version: a.derivation,
		facts: facts, id: *facts.Snapshot, members: facts.Manifest.Members, spool: spooled, searchAll: repair,
	}
	if err = a.survey(ctx, in); err == nil {
		err = a.write(ctx, in.store)
	}
	// Comparing after the commit means that of two sides imported at once, at
	// least one sees the other.
	if err == nil {
		err = a.compareWithOthers(ctx, in, known)
	}
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	return result, nil
}

// incoming is a verified snapshot on its way in.
type incoming struct {
	*Imported
	*derivation
	version int64
	facts   *claims.Facts
	id      wire.Digest
	members []wire.Listed
	spool   *spool

	intact    []bool // by file, what the survey found
	searchAll bool
}

// key names a file, counting the manifest as 0.
func (in *incoming) key(index int) (blobKey, wire.Int) {
	if index == 0 {
		return blobKey{manifestBlob, in.id}, 0
	}
	return blobKey{memberBlob, in.members[index-1].Digest}, in.members[index-1].Bytes
}

// isIn reports whether the archive has an intact copy of a file.
func (in *incoming) isIn(r *reader, index int) (bool, error) {
	data, found, err := r.blob(in.key(index))
	if !found || index > 0 {
		return found, err
	}
	// A snapshot id does not cover the signature, which may be another than ours.
	manifest, err := wire.ParseSigned[wire.Manifest](string(data))
	if err != nil {
		return false, nil
	}
	signer, _ := in.facts.Chain.Authorize(manifest.Body.Cite(), manifest.Kid, in.facts.Agreement.Scope())
	return signer.Key != nil && manifest.SignedBy(*signer.Key), nil
}

// survey reads back, before the write lock is taken, the files that the archive
// already has. A new snapshot must not come to rest on a damaged copy.
func (a *Archive) survey(ctx context.Context, in *incoming) error {
	in.intact = make([]bool, 1+len(in.members))
	if exists, err := a.exists(ctx); err != nil || !exists {
		return err
	}
	r, err := newReader(ctx, a.db)
	for index := 0; err == nil && index <= len(in.members); index++ {
		in.intact[index], err = in.isIn(r, index)
	}
	in.searchAll = in.searchAll || r.suspicious()
	return err
}

// store appends whatever the archive lacks of the snapshot.
func (in *incoming) store(w *writer) error {
	hadManifest, err := in.storeFiles(w)
	if err != nil {
		return err
	}
	e, err := w.entry(in.id)
	if err != nil {
		return err
	}
	if in.Added = e.imported == nil && e.summary == nil; in.Added {
		if e.link, err = w.nextLink(in.id, hadManifest || in.searchAll); err != nil {
			return err
		}
	}
	if e.imported == nil {
		if err := w.appendImport(e.link); err != nil {
			return err
		}
	}
	if err := in.storeSummary(w, e); err != nil {
		return err
	}
	in.Added = in.Added && !hadManifest
	mended := !in.Added && w.appended > 0
	if mended || in.searchAll || w.repaired || w.suspicious() {
		if err := w.repair(); err != nil {
			return err
		}
	}
	in.Created, in.Repaired = w.created, mended || w.repaired
	return nil
}

func (in *incoming) storeFiles(w *writer) (hadManifest bool, err error) {
	for index := 0; index <= len(in.members); index++ {
		found := in.intact[index]
		if !found { // another import may have stored it since the survey
			if found, err = in.isIn(w.reader, index); err != nil {
				return false, err
			}
		}
		if hadManifest = hadManifest || found && index == 0; found {
			continue
		}
		row := new(blobRow)
		row.blobKey, _ = in.key(index)
		if row.zstd, err = in.spool.frame(index); err != nil {
			return false, err
		}
		if err := w.append(row); err != nil {
			return false, err
		}
	}
	return hadManifest, nil
}

func (in *incoming) storeSummary(w *writer, e *entry) error {
	if old := e.summary; old != nil && old.link == e.link && old.stated == in.stated {
		agrees, err := in.agrees(w.reader, old)
		if err == nil && !agrees && old.derivation > in.version { // a later release knows better
			agrees, err = old.conflictsWhole(w.reader, func(*conflictRow) {})
		}
		if err != nil || agrees {
			return err
		}
	}
	related, err := w.related(in.stated)
	if err != nil {
		return err
	}
	ids, err := in.match(w.reader, spansOf(related))
	for i := 0; err == nil && i < len(ids); i++ {
		if ids[i] == 0 {
			row := &conflictRow{conflict: in.conflict(i)}
			err = w.append(row)
			ids[i] = row.id
		}
	}
	if err != nil {
		return err
	}
	return w.append(&summaryRow{link: e.link, stated: in.stated, derivation: in.version, derived: in.derived, conflictIDs: formatSpans(ids)})
}
