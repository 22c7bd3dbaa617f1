package check

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// snapshotCheck checks snapshots one after another, and pays once for the lines that they share.
type snapshotCheck struct {
	k           *Checker
	files       *blobs.Store
	incremental *derive.Incremental
	logs        map[int64]storage.Log // by agreement row
}

func (k *Checker) newSnapshotCheck(files *blobs.Store) *snapshotCheck {
	return &snapshotCheck{k, files, k.Verifier.Incremental(), map[int64]storage.Log{}}
}

// recordedRows is what an import recorded about a snapshot.
type recordedRows struct {
	agreement *storage.AgreementRow
	summary   *storage.Summary
	repeated  bool // it has another summary too
}

// check fills in result, and returns the snapshot unless its manifest is lost. recorded is nil if that is lost.
func (c *snapshotCheck) check(link storage.Link, recorded *recordedRows, result *types.Checked) (*blobs.Snapshot, error) {
	result.Status = types.StatusSound
	s, err := c.files.Snapshot(link.Snapshot)
	damage, err := storage.Split(err)
	if s != nil {
		damage, err = c.checkContents(s, link, recorded, result)
	}
	if err != nil {
		return nil, err
	}
	if recorded != nil && (recorded.repeated || link.Number < 1) {
		const message = "snapshot %s has a row of summaries too many"
		damage = append(damage, storage.Damage(storage.HintThisSnapshot, message, link.Snapshot)...)
	}
	if damage = storage.Capped(c.k.entryFaults[link.Snapshot], damage); len(damage) > 0 {
		result.Status, result.Faults = types.StatusDamaged, damage
	}
	result.Known = result.Status == types.StatusUntrusted && c.k.Known.OfSnapshot(result.SnapshotID) != nil
	return s, nil
}

// checkContents verifies a snapshot with its stamps, and returns the damage.
func (c *snapshotCheck) checkContents(
	s *blobs.Snapshot, link storage.Link, recorded *recordedRows, result *types.Checked,
) (damage wire.Faults, err error) {
	sound, hasBadStamp, err := c.k.SoundStamps(s, link.Number)
	if err != nil {
		return nil, err
	}
	if hasBadStamp {
		damage = storage.Damage(stamps.HintLost, "a stamp of this snapshot is missing or changed")
	}
	for _, one := range sound {
		if !one.Trusted {
			result.UntrustedStamps++
		}
	}
	effective := stamps.Effective(sound)
	if effective != nil {
		result.StampedAt, result.StampedBy = new(effective.At.Std()), effective.Authority
		result.Renewals = stamps.Describe(effective.Renewals)
	}
	found, err := c.incremental.Verify(s, effective.Time())
	if err != nil || len(found.Damage) > 0 {
		return append(found.Damage, damage...), err
	}
	if len(found.Refusal) > 0 {
		result.Status, result.Faults = types.StatusUntrusted, found.Refusal
	}
	for _, key := range found.Compromised {
		result.CompromisedKeys = append(result.CompromisedKeys, verify.CompromisedKey{
			Thumbprint: key.Thumbprint.String(), KeyID: string(key.Kid), Party: string(key.Party),
			Since: key.Since.Std(), RestsOn: verify.Support(key.RestsOn),
		})
	}
	isForged := func(token string) bool {
		return !derive.IsSignedWell(token, found.Facts.Chain, found.Facts.Agreement.Scope())
	}
	if found.Facts != nil && slices.ContainsFunc(s.Tokens[1:], isForged) {
		damage = append(damage,
			storage.Damage(storage.HintThisSnapshot, "a second signature of the manifest is not valid")...)
	}
	if found.Facts != nil && c.k.Shipments.IsAtRest(link.Snapshot) && !found.Facts.AtRest() {
		damage = append(damage, storage.Damage(storage.HintRebuild, "the snapshot is noted to be at rest, and is not")...)
	}
	if recorded == nil {
		return damage, nil
	}
	derived, err := c.checkDerived(recorded, found.Facts, result)
	return append(damage, derived...), err
}

// SoundStamps returns a snapshot's intact stamps, trusted or not, and reports whether it has others.
func (k *Checker) SoundStamps(s *blobs.Snapshot, number int64) (sound []stamps.Checked, damaged bool, err error) {
	return k.Stamps.Intact(number, func(one stamps.Checked) (bool, error) {
		good := one.Covered(s) != "" && !k.badStamps[one.Row.ID]
		if !good || one.Row.Leaf != storage.WholeStamp {
			return good, nil
		}
		loaded, err := k.Stamps.Load(one.Row, s.Tokens)
		return loaded != nil, err
	})
}

func (c *snapshotCheck) liveDetails(summary *storage.Summary) (live []*storage.Step, err error) {
	log, loaded := c.logs[summary.AgreementRow]
	if !loaded {
		log, err = c.k.Rows.Log(summary.AgreementRow)
		c.logs[summary.AgreementRow] = log
	}
	return log.Live(summary.LastDetail), err
}

// checkDerived compares the recorded rows with those that the snapshot gives. It takes
// nil facts for a snapshot that cannot be derived under this trust file.
func (c *snapshotCheck) checkDerived(
	recorded *recordedRows, facts *claims.Facts, result *types.Checked,
) (wire.Faults, error) {
	summary := recorded.summary
	if found, err := derive.HasTrustInputs(c.files, summary); !found {
		const message = "the record of the snapshot's keys and authority is missing or changed"
		return storage.Damage(storage.HintThisSnapshot, message), err
	}
	if facts == nil {
		live, err := c.liveDetails(summary)
		if err != nil || derive.IsWhole(summary, len(live)) {
			return nil, err
		}
		return derive.LostDetails(summary), nil
	}
	d, figures, err := derive.From(facts)
	if err != nil {
		return nil, err
	}
	// Read only now, a long log takes the room that the metrics have left.
	live, err := c.liveDetails(summary)
	if err != nil {
		return nil, err
	}
	result.Counts, result.Undecided = figures.Counts(), c.k.Known.Undecided(facts, figures)
	const message = "the recorded figures or conflicts are not those that the snapshot gives"
	switch {
	case summary.Header != d.Header || *recorded.agreement != *d.Agreement || summary.Derivation < 1:
		return storage.Damage(storage.HintThisSnapshot, message), nil
	case d.Agrees(summary, live):
	case !derive.IsWhole(summary, len(live)):
		return derive.LostDetails(summary), nil
	case summary.Derivation == c.k.version:
		return storage.Damage(storage.HintThisSnapshot, message), nil
	case summary.Derivation < c.k.version:
		result.Outdated = true
	case result.Status == types.StatusSound:
		result.Status = types.StatusUnchecked
	}
	return nil, nil
}
