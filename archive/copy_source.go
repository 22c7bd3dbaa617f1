package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// snapshotOf readies a snapshot for the other archive. If it cannot be taken, the error is a fault.
func (c *copying) snapshotOf(entry storage.Entry) (*incoming, error) {
	s, err := c.files.Snapshot(entry.Snapshot)
	if err != nil {
		return nil, err
	}
	in := &incoming{id: entry.Snapshot, token: s.Token, manifest: s.Body, files: storedFiles{s}}
	var stampsLost bool
	in.stamps, stampsLost, err = c.stampsOf(entry.Number, s)
	if err != nil {
		return nil, err
	}
	status, passed := c.passed[entry.Number]
	if passed && entry.Summary != nil && entry.Summary.Link == entry.Link && !entry.Summary.IsLegacy() {
		in.derivation, err = c.recorded(entry.Summary)
	} else {
		in.derivation, status, err = c.rederived(s, entry.Number)
	}
	if err != nil {
		return nil, err
	}
	if stampsLost {
		c.leave(entry.Snapshot, stampLeftBehind())
	}
	if status == StatusUntrusted {
		c.Untrusted++
	}
	return in, nil
}

func stampLeftBehind() wire.Faults {
	return storage.Damage("import it again with its stamp beside it", "the snapshot was taken, but one of its stamps is missing or changed")
}

// recorded repeats rows that were just seen to be right.
func (c *copying) recorded(summary *storage.Summary) (*derivation, error) {
	d := &derivation{Header: summary.Header, Figures: summary.Figures, Format2Fields: summary.Format2Fields}
	var err error
	d.subject, err = c.rows.AgreementRow(summary.AgreementRow)
	if err != nil {
		return nil, err
	}
	d.trustInputs, _, err = c.files.Get(storage.TrustInputsBlob, wire.Digest(summary.TrustInputs))
	if err != nil {
		return nil, err
	}
	if d.subject == nil || d.trustInputs == nil {
		return nil, lostDetails(summary)
	}
	details, err := c.rows.Details(summary.AgreementRow)
	d.items = slices.Values(storage.LiveItems(details, summary.LastDetail))
	return d, err
}

// rederived verifies a snapshot whose rows cannot be repeated. They hold no
// evidence, so their loss must cost none.
func (c *copying) rederived(s *blobs.Snapshot, number int64) (*derivation, Status, error) {
	stamps, _, err := c.startFamily(nil).checkStampsOf(s, number)
	if err != nil {
		return nil, "", err
	}
	found, err := c.lineageOf(s).verify(s, counting(stamps).time())
	switch {
	case err != nil:
		return nil, "", err
	case len(found.damage) > 0:
		return nil, "", found.damage
	case len(found.refusal) > 0 && (!c.keepUntrusted || found.facts == nil):
		return nil, "", found.refusal
	}
	d, _, err := derive(found.facts)
	if err != nil {
		return nil, "", err
	}
	// It waits for a commit, and must not keep the snapshot's index till then.
	d.items = slices.Values(slices.Collect(d.items))
	if len(found.refusal) > 0 {
		return d, StatusUntrusted, nil
	}
	return d, StatusSound, nil
}

// lineageOf remembers the agreements met last, as far as memory allows, since in
// the chain's order their snapshots take turns.
func (c *copying) lineageOf(s *blobs.Snapshot) *lineage {
	const maxBytes = 256 << 20 // of the bundles, whose indexes take about a fifth of that
	key := string(s.Body.Binding.Origin) + " " + string(s.Body.AgreementID)
	size := bytesListed(s.Body)
	known, ok := c.lineages[key]
	if !ok {
		known.lineage = &lineage{verifying: c.verifying}
	}
	if c.lineageBytes-known.size+size > maxBytes {
		delete(c.lineages, key)
		c.lineageBytes -= known.size
		return known.lineage
	}
	c.lineageBytes += size - known.size
	c.lineages[key] = sizedLineage{known.lineage, size}
	return known.lineage
}

type sizedLineage struct {
	lineage *lineage
	size    int64
}

// stampsOf returns a snapshot's sound stamps, and whether it has others.
func (c *copying) stampsOf(number int64, s *blobs.Snapshot) (sound []incomingStamp, anyLost bool, err error) {
	stamps, lost, err := c.book.of(number)
	if err != nil {
		return nil, false, err
	}
	for _, stamp := range stamps {
		loaded, err := c.book.load(stamp.Stamp, s.Tokens)
		if err != nil {
			return nil, false, err
		}
		if loaded == nil || loaded.manifest == "" {
			lost++
			continue
		}
		sound = append(sound, *loaded)
	}
	return sound, lost > 0, nil
}

// newStampsOf returns nil if the other archive, where the snapshot has that number, lacks none.
func (c *copying) newStampsOf(link storage.Link, numberThere int64) (*incoming, error) {
	here, err := c.rows.Stamps(link.Number)
	if err != nil || len(here) == 0 {
		return nil, err
	}
	there, err := c.target.Stamps(numberThere)
	isNew := func(stamp *storage.Stamp) bool {
		return !slices.ContainsFunc(there, func(old *storage.Stamp) bool { return old.Token == stamp.Token && old.Covers == stamp.Covers })
	}
	if err != nil || !slices.ContainsFunc(here, isNew) {
		return nil, err
	}
	s, err := c.files.Snapshot(link.Snapshot)
	if err != nil {
		return nil, err
	}
	stamps, anyLost, err := c.stampsOf(link.Number, s)
	if anyLost {
		c.leave(link.Snapshot, stampLeftBehind())
	}
	return &incoming{id: link.Snapshot, stamps: stamps}, err
}

// storedFiles reads a member only if the other archive lacks it.
type storedFiles struct{ *blobs.Snapshot }

func (s storedFiles) Content(index int) ([]byte, error) { return s.Member(s.Body.Members[index]) }
func (storedFiles) Frame(int) ([]byte, error)           { return nil, nil }
