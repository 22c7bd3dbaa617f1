package transfer

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/check"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// source reads the archive that is copied, and notes in the result what it has lost.
type source struct {
	checker       *check.Checker
	files         *blobs.Store
	keepUntrusted bool
	result        *types.Copied
	// passed has, by import, the snapshots whose evidence and derived rows were both verified.
	passed map[int64]types.Status

	// traced has the files of discarded snapshots that were read.
	traced map[wire.Digest]bool
	// verifiers has those of the agreements met last, and verifiedBytes the size of their bundles.
	verifiers     map[storage.Agreement]sizedVerifier
	verifiedBytes int64
}

type sizedVerifier struct {
	incremental *derive.Incremental
	size        int64
}

func newSource(k *check.Checker, keepUntrusted bool, result *types.Copied) *source {
	return &source{
		checker: k, files: blobs.New(k.Rows), keepUntrusted: keepUntrusted, result: result,
		passed: map[int64]types.Status{}, verifiers: map[storage.Agreement]sizedVerifier{},
		traced: map[wire.Digest]bool{},
	}
}

// inspect looks for lost writes and stamps. It comes before other rows are read, so that
// any damaged row that it meets is of stamps.
func (s *source) inspect() error {
	rows := s.checker.Rows
	inspection, err := rows.Inspect(storage.Thorough)
	if err != nil {
		return err
	}
	damageBefore := len(rows.Damage())
	gaps, err := stamps.Gaps(rows)
	if err != nil {
		return err
	}
	postings := s.checker.Ledger
	lacksStamps, err := postings.LacksStamps(rows, postings.Last().Number, 0)
	s.result.Vanished = inspection.WritesLost || len(gaps) > 0 || len(rows.Damage()) > damageBefore ||
		lacksStamps || len(postings.Broken) > 0
	s.result.Damage = slices.Concat(inspection.Faults, stamps.GapFaults(gaps), postings.Faults())
	return err
}

// verify checks the wanted snapshots whose rows could be taken over. It goes by agreement,
// not in the chain's order, so that each line is verified once.
func (s *source) verify(isWanted func(*storage.Summary) bool) error {
	pick := func(summary *storage.Summary) bool { return derive.IsComplete(summary) && isWanted(summary) }
	_, err := s.checker.Verify(pick, func(result types.Checked) error {
		accepted := result.Status == types.StatusSound || result.Status == types.StatusUntrusted && s.keepUntrusted
		if accepted && !result.Outdated {
			s.passed[result.Recorded.Import] = result.Status
		}
		return nil
	})
	return err
}

// noteUnlisted looks for blobs of removed snapshots. It can tell only after a copy that read every snapshot.
func (s *source) noteUnlisted() error {
	if s.result.Already > 0 || s.result.Shipments < len(s.checker.Shipments.All) || !s.result.Complete() {
		return nil
	}
	faults, err := s.checker.Unlisted()
	s.result.Vanished = len(faults) > 0
	s.result.Damage = append(s.result.Damage, faults...)
	return err
}

// leave notes a snapshot that cannot be taken whole.
func (s *source) leave(id wire.Digest, faults wire.Faults) {
	left := types.Left{SnapshotID: id.String(), Status: statusOf(faults), Faults: storage.Capped(faults)}
	s.result.Left = append(s.result.Left, left)
}

func statusOf(faults wire.Faults) types.Status {
	if storage.IsDamage(faults) {
		return types.StatusDamaged
	}
	return types.StatusUntrusted
}

// snapshot readies one for the other archive. If it cannot be taken, the error is a fault.
func (s *source) snapshot(entry storage.Entry) (*ingest.Snapshot, error) {
	stored, err := s.files.Snapshot(entry.Snapshot)
	if entry.IsHole() && wire.IsVerdict(err) {
		return nil, cases.Uncovered(entry.Snapshot, 1)
	}
	if err != nil {
		return nil, err
	}
	in := &ingest.Snapshot{ID: entry.Snapshot, Token: stored.Token, Manifest: stored.Body, Files: storedFiles{stored}}
	status, passed := s.passed[entry.Number]
	if passed && entry.Summary != nil && entry.Summary.Link == entry.Link {
		in.Rows, err = derive.Recorded(s.checker.Rows, s.files, entry.Summary)
	} else {
		in.Rows, status, err = s.deriveAnew(stored, entry.Number)
	}
	if err != nil {
		return nil, err
	}
	if status == types.StatusUntrusted {
		s.result.Untrusted++
	}
	in.Stamps, err = s.soundStamps(entry.Link, stored)
	return in, err
}

// deriveAnew verifies a snapshot whose rows cannot be taken over. They hold no
// evidence, so their loss must cost none.
func (s *source) deriveAnew(stored *blobs.Snapshot, number int64) (*derive.Rows, types.Status, error) {
	sound, _, err := s.checker.SoundStamps(stored, number)
	if err != nil {
		return nil, "", err
	}
	found, err := s.verifierFor(stored.Body).Verify(stored, stamps.Effective(sound).Time())
	switch {
	case err != nil:
		return nil, "", err
	case len(found.Damage) > 0:
		return nil, "", found.Damage
	case len(found.Refusal) > 0 && (!s.keepUntrusted || found.Facts == nil):
		return nil, "", found.Refusal
	}
	d, _, err := derive.From(found.Facts)
	if err != nil {
		return nil, "", err
	}
	d.Detach()
	if len(found.Refusal) > 0 {
		return d, types.StatusUntrusted, nil
	}
	return d, types.StatusSound, nil
}

// verifierFor returns an agreement's incremental verifier. It remembers as many as memory
// allows, since in the chain's order the agreements take turns.
func (s *source) verifierFor(manifest *wire.Manifest) *derive.Incremental {
	const maxBytes = 256 << 20 // of the bundles, whose indexes take about a fifth of that
	key, size := storage.AgreementOf(manifest.Binding, manifest.AgreementID), blobs.Size(manifest)
	known, ok := s.verifiers[key]
	if !ok {
		known.incremental = s.checker.Verifier.Incremental()
	}
	delete(s.verifiers, key)
	s.verifiedBytes -= known.size
	if s.verifiedBytes+size <= maxBytes {
		s.verifiedBytes += size
		s.verifiers[key] = sizedVerifier{known.incremental, size}
	}
	return known.incremental
}

// soundStamps returns a snapshot's sound stamps, and notes it as left if it has others.
func (s *source) soundStamps(link storage.Link, stored *blobs.Snapshot) (sound []stamps.Stamp, err error) {
	_, damaged, err := s.checker.Stamps.Intact(link.Number, func(one stamps.Checked) (bool, error) {
		loaded, err := s.checker.Stamps.Load(one.Row, stored.Tokens)
		if loaded == nil || loaded.Manifest == "" {
			return false, err
		}
		sound = append(sound, *loaded)
		return true, nil
	})
	if damaged {
		const message = "the snapshot was taken, but one of its stamps is missing or changed"
		s.leave(link.Snapshot, storage.Damage("import it again with its stamp beside it", message))
	}
	return sound, err
}

// newStamps returns a snapshot's stamps, or nil if the other archive, where it has that number, lacks none.
func (s *source) newStamps(link storage.Link, target storage.Reader, numberThere int64) (*ingest.Snapshot, error) {
	here, err := s.checker.Rows.Stamps(link.Number)
	if err != nil || len(here) == 0 {
		return nil, err
	}
	there, err := target.Stamps(numberThere)
	isNew := func(row *storage.Stamp) bool { return !slices.ContainsFunc(there, row.IsSame) }
	if err != nil || !slices.ContainsFunc(here, isNew) {
		return nil, err
	}
	stored, err := s.files.Snapshot(link.Snapshot)
	if err != nil {
		return nil, err
	}
	sound, err := s.soundStamps(link, stored)
	return &ingest.Snapshot{ID: link.Snapshot, Stamps: sound}, err
}

// storedFiles reads a member only if the other archive lacks it.
type storedFiles struct{ snapshot *blobs.Snapshot }

func (s storedFiles) Content(i int) ([]byte, error) {
	return s.snapshot.Member(s.snapshot.Body.Members[i])
}
func (storedFiles) Skipped(int) verifier.End  { return verifier.End{} }
func (storedFiles) Frame(int) ([]byte, error) { return nil, nil }
