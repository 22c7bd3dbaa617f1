package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// checkSnapshot fills in result, and returns the snapshot unless its manifest is
// lost. summary may be nil.
func (f *familyCheck) checkSnapshot(link storage.Link, summary *storage.Summary, result *Checked) (*blobs.Snapshot, error) {
	s, err := f.files.Snapshot(link.Snapshot)
	damage, err := storage.Split(err)
	if s != nil {
		damage, err = f.checkContents(s, link, summary, result)
	}
	if err != nil {
		return nil, err
	}
	if summary != nil && (f.repeated[link.Snapshot] || link.Number < 1) {
		damage = append(damage, storage.Damage(storage.HintThisSnapshot, "snapshot %s has a row of summaries too many", link.Snapshot)...)
	}
	if damage = slices.Concat(f.entryFaults[link.Snapshot], damage); len(damage) > 0 {
		result.Status, result.Faults = StatusDamaged, capped(damage)
	}
	result.Known = result.Status == StatusUntrusted && f.known[result.SnapshotID]
	return s, nil
}

// checkContents returns the damage.
func (f *familyCheck) checkContents(s *blobs.Snapshot, link storage.Link, summary *storage.Summary, result *Checked) (wire.Faults, error) {
	stamps, damage, err := f.checkStampsOf(s, link.Number)
	if err != nil {
		return nil, err
	}
	for _, stamp := range stamps {
		if !stamp.Trusted {
			result.UntrustedStamps++
		}
	}
	stamp := counting(stamps)
	if stamp != nil {
		result.StampedAt, result.StampedBy = new(stamp.At.Std()), stamp.Authority
	}
	found, err := f.lineage.verify(s, stamp.time())
	if err != nil || len(found.damage) > 0 {
		return append(found.damage, damage...), err
	}
	if len(found.refusal) > 0 {
		result.Status, result.Faults = StatusUntrusted, found.refusal
	}
	for _, key := range found.compromised {
		result.CompromisedKeys = append(result.CompromisedKeys, verify.CompromisedKey{
			Thumbprint: key.Thumbprint.String(), KeyID: string(key.Kid), Party: string(key.Party), Since: key.Since.Std(), RestsOn: verify.Support(key.RestsOn),
		})
	}
	if found.facts != nil && !areSignedWell(s.Tokens[1:], found.facts) {
		damage = append(damage, storage.Damage(storage.HintThisSnapshot, "a second signature of the manifest is not valid")...)
	}
	if summary == nil {
		return damage, nil
	}
	derived, err := f.checkDerived(summary, found.facts, result)
	return append(damage, derived...), err
}

func areSignedWell(tokens []string, facts *claims.Facts) bool {
	return !slices.ContainsFunc(tokens, func(token string) bool { return !isSignedWell(token, facts.Chain, facts.Agreement.Scope()) })
}

// checkStampsOf returns the sound stamps, trusted or not.
func (f *familyCheck) checkStampsOf(s *blobs.Snapshot, number int64) ([]dated, wire.Faults, error) {
	stamps, lost, err := f.book.of(number)
	if err != nil {
		return nil, nil, err
	}
	var sound []dated
	for _, stamp := range stamps {
		manifest := covered(stamp.Stamp, s.Tokens)
		good := manifest != "" && !f.badStamps[stamp.ID] && stamp.OtherKey == (kidOf(manifest) != s.Kid)
		if good && stamp.Leaf == storage.WholeStamp {
			loaded, err := f.book.load(stamp.Stamp, s.Tokens)
			if err != nil {
				return nil, nil, err
			}
			good = loaded != nil
		}
		if good {
			sound = append(sound, stamp)
		}
	}
	if lost > 0 || len(sound) < len(stamps) {
		return sound, lostStamp(), nil
	}
	return sound, nil, nil
}

func (f *familyCheck) liveDetails(summary *storage.Summary) (live []*storage.Step, err error) {
	log, loaded := f.logs[summary.AgreementRow]
	if !loaded {
		log, err = f.rows.Log(summary.AgreementRow)
		f.logs[summary.AgreementRow] = log
	}
	return log.Live(summary.LastDetail), err
}

// checkDerived takes nil facts for a snapshot that cannot be derived under this trust file.
func (f *familyCheck) checkDerived(summary *storage.Summary, facts *claims.Facts, result *Checked) (wire.Faults, error) {
	if !summary.IsLegacy() {
		if _, found, err := f.files.Get(storage.TrustInputsBlob, wire.Digest(summary.TrustInputs)); !found {
			return storage.Damage(storage.HintThisSnapshot, "the record of the snapshot's keys and authority is missing or changed"), err
		}
	}
	if facts == nil {
		live, err := f.liveDetails(summary)
		if err != nil || whole(summary, len(live)) {
			return nil, err
		}
		return lostDetails(summary), nil
	}
	d, figures, err := derive(facts)
	if err != nil {
		return nil, err
	}
	// Read only now, a long log takes the room that the metrics have left.
	live, err := f.liveDetails(summary)
	if err != nil {
		return nil, err
	}
	result.count(figures)
	if summary.IsLegacy() {
		f.deadlines[summary.Snapshot] = d.ReportDeadline
	}
	forged := storage.Damage(storage.HintThisSnapshot, "the recorded figures or conflicts are not those that the snapshot gives")
	switch {
	case summary.Header != d.Header || *f.family.subjectOf(summary) != *d.subject || summary.Derivation < 1:
		return forged, nil
	case d.agrees(summary, live):
	case !whole(summary, len(live)):
		return lostDetails(summary), nil
	case summary.Derivation == f.version:
		return forged, nil
	case summary.Derivation < f.version:
		result.Outdated = true
	case result.Status == StatusSound:
		result.Status = StatusUnchecked
	}
	return nil, nil
}

func (c *Checked) count(figures *metrics.Figures) {
	c.Unresolved = len(figures.Unresolved)
	c.Findings = map[metrics.FindingKind]int{}
	for _, finding := range figures.Findings {
		c.Findings[finding.Kind]++
	}
	c.Gaps = map[metrics.GapKind]int{}
	for _, gap := range figures.Gaps {
		c.Gaps[gap.Kind]++
	}
}
