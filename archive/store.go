package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// incoming is a verified snapshot on its way in.
type incoming struct {
	*derivation
	id       wire.Digest
	token    string // manifest.jws
	manifest *wire.Manifest
	files    blobs.Files
	stamps   []incomingStamp

	// chain can tell whether a stored signature is good. Without it, any counts.
	chain *rules.Chain
	scope rules.Scope
}

// storing is the work on one snapshot.
type storing struct {
	*transaction
	*incoming
	entry storage.Entry
	near  *neighbourhood
	// appended counts the rows of the snapshot that were missing, but for pieces.
	appended int
	otherKey bool // signed the manifest as it was first stored
}

// store appends whatever the archive lacks of a snapshot, and fills in result.
func (t *transaction) store(in *incoming, known knownSet, result *Imported) error {
	s := &storing{transaction: t, incoming: in}
	damageBefore, blobsBefore := len(t.Damage()), t.stock.Added
	hadManifest, err := s.storeEvidence()
	if err != nil {
		return err
	}
	result.Added = !s.entry.Exists() && !hadManifest
	relinked, err := s.storeLink(hadManifest)
	if err != nil {
		return err
	}
	if err := s.compare(known, result); err != nil {
		return err
	}
	if err := s.storeSummary(result); err != nil {
		return err
	}
	repaired := relinked || !result.Added && (s.appended > 0 || t.stock.Added > blobsBefore)
	stampsRepaired, err := t.storeStamps(s.entry.Link, in.stamps, &result.Stamps)
	if err != nil {
		return err
	}
	result.Repaired = repaired || stampsRepaired || len(t.Damage()) > damageBefore
	t.repaired = t.repaired || result.Repaired
	t.added = t.added || result.Added
	return nil
}

// unpacking says that this import may be a repair, and so must read what is stored.
func (s *storing) unpacking() bool { return s.thorough || s.entry.Exists() }

func (s *storing) storeEvidence() (hadManifest bool, err error) {
	s.entry, err = s.Entry(s.id)
	if err != nil {
		return false, err
	}
	if err := s.storeSubject(); err != nil {
		return false, err
	}
	s.near, err = s.neighbourhood()
	if err != nil {
		return false, err
	}
	if err := s.stock.PutFiles(s.manifest.Members, s.files, s.near.snapshots(), s.unpacking()); err != nil {
		return false, err
	}
	hadManifest, err = s.storeManifest()
	if err != nil || !hadManifest || len(s.entry.Faults()) == 0 || s.reindexed {
		return hadManifest, err
	}
	// A damaged index may hide the rows, which must not then be added again.
	s.reindexed = true
	s.repaired = true
	s.appended++
	if err := s.Repair(); err != nil {
		return false, err
	}
	return s.storeEvidence()
}

func (s *storing) storeSubject() error {
	stored, err := s.Writer.AgreementRow(s.subject.ID)
	if err != nil || stored != nil && *stored == *s.subject {
		return err
	}
	s.appended++
	return s.Append(s.subject)
}

// storeManifest keeps the signature that came first, if it is good. A snapshot id
// does not cover the signature, so that may be another than ours.
func (s *storing) storeManifest() (had bool, err error) {
	tokens, err := s.stock.Tokens(s.id)
	if _, err := storage.Split(err); err != nil {
		return false, err
	}
	for _, token := range tokens {
		if s.isSignedWell(token) {
			s.otherKey = kidOf(token) != kidOf(s.token)
			return true, nil
		}
		s.appended++
		if err := s.stock.DropSignature(s.id, token); err != nil {
			return false, err
		}
	}
	var like wire.Digest
	if similar := s.near.closest(); similar != nil {
		like = similar.Snapshot
	}
	return len(tokens) > 0, s.stock.PutManifest(s.token, like)
}

func (s *storing) isSignedWell(token string) bool {
	if token == s.token || s.chain == nil {
		return true
	}
	return isSignedWell(token, s.chain, s.scope)
}

func isSignedWell(token string, chain *rules.Chain, scope rules.Scope) bool {
	manifest, err := wire.ParseSigned[wire.Manifest](token)
	if err != nil {
		return false
	}
	signer, _ := chain.Authorize(manifest.Body.Cite(), manifest.Kid, scope)
	return signer.Key != nil && manifest.SignedBy(*signer.Key)
}

func kidOf(token string) wire.ID {
	envelope, _ := wire.ParseEnvelope(token)
	return envelope.Kid
}

// storeLink reports whether it had to mend the chain.
func (s *storing) storeLink(hadManifest bool) (relinked bool, err error) {
	if !s.entry.Exists() {
		s.entry.Link, relinked, err = s.nextLink(s.id, hadManifest || s.thorough)
		if err != nil {
			return false, err
		}
	}
	if s.entry.Import != nil {
		return relinked, nil
	}
	s.appended++
	return relinked, s.appendImport(s.entry.Link)
}

func (s *storing) storeSummary(result *Imported) error {
	log, err := s.Log(s.subject.ID)
	if err != nil {
		return err
	}
	old := s.entry.Summary
	keep := old != nil && s.isUpToDate(old, log)
	if err := s.dropOtherSummaries(keep); err != nil {
		return err
	}
	if keep {
		if old.TrustInputs != s.TrustInputs || s.trustInputs == nil {
			return nil
		}
		return s.stock.Put(storage.TrustInputsBlob, wire.Digest(s.TrustInputs), s.trustInputs, wire.Digest{})
	}
	var like wire.Digest
	if similar := s.near.closest(); similar != nil {
		like = wire.Digest(similar.TrustInputs)
	}
	s.appended++
	departs := s.near.departs || len(result.Divergences)+result.Uncompared > 0
	return s.appendSummary(s.derivation, s.entry.Link, log, departs, like)
}

func (s *storing) isUpToDate(old *storage.Summary, log storage.Log) bool {
	if old.Link != s.entry.Link || old.Header != s.Header || old.Derivation < 1 {
		return false
	}
	live := log.Live(old.LastDetail)
	if old.Derivation > s.version { // a later release knows better
		return whole(old, len(live))
	}
	expected := *s.derivation
	if s.otherKey {
		expected.TrustInputs, expected.Dates = old.TrustInputs, old.Dates
	}
	return expected.agrees(old, live)
}

// dropOtherSummaries leaves the snapshot its current summary, or none.
func (s *storing) dropOtherSummaries(keepCurrent bool) error {
	current := s.entry.Summary
	others := slices.DeleteFunc(slices.Clone(s.near.own), func(other *storage.Summary) bool { return current != nil && other.ID == current.ID })
	if current != nil && !keepCurrent {
		others = append(others, current)
	}
	for _, other := range others {
		s.appended++
		if err := s.Replace(other); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) appendSummary(d *derivation, link storage.Link, log storage.Log, departs bool, trustInputsLike wire.Digest) error {
	if d.trustInputs != nil {
		if err := t.stock.Put(storage.TrustInputsBlob, wire.Digest(d.TrustInputs), d.trustInputs, trustInputsLike); err != nil {
			return err
		}
	}
	log, err := log.Extend(d.subject.ID, d.items, t.Append)
	if err != nil {
		return err
	}
	return t.Append(&storage.Summary{
		Link: link, Header: d.Header, Derivation: t.version, Figures: d.Figures, Format2Fields: d.Format2Fields, LastDetail: log.End(), Diverged: departs,
	})
}
