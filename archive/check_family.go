package archive

import (
	"cmp"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// familyCheck checks related snapshots oldest first, so that the verifier pays
// once for each line that they share.
type familyCheck struct {
	*check
	family *family
	wholly bool
	// summaries are by age. Unless wholly, they start just before the first to be verified.
	summaries []*storage.Summary
	repeated  map[wire.Digest]bool // snapshots that have two

	files   *blobs.Store
	lineage lineage
	logs    map[int64]storage.Log // by subject
	// deadlines has the report deadline of each verified snapshot whose summary is brief.
	deadlines map[wire.Digest]wire.Seconds

	results     []Checked // one for each summary
	faults      wire.Faults
	keptResults []keptResult
}

func (k *check) startFamily(f *family) *familyCheck {
	return &familyCheck{
		check: k, family: f, files: blobs.New(k.rows), lineage: lineage{verifying: k.verifying},
		repeated: map[wire.Digest]bool{}, logs: map[int64]storage.Log{}, deadlines: map[wire.Digest]wire.Seconds{},
	}
}

// newFamilyCheck returns nil if there is nothing to ask of the family.
func (k *check) newFamilyCheck(f *family) (*familyCheck, error) {
	around := storage.Newest
	for _, subject := range f.subjects {
		if at, recent := k.recent[subject.ID]; recent {
			around = min(around, at)
		}
	}
	wholly := k.hasWholly(f)
	if !wholly && around == storage.Newest && k.options.MaxAge == 0 && !k.kept.concerns(f) {
		return nil, nil
	}
	if wholly {
		around = 0
	}
	one := k.startFamily(f)
	one.wholly = wholly
	stored, err := f.storedSummaries(k.rows, around)
	if err != nil {
		return nil, err
	}
	one.summaries = currentByAge(stored)
	if len(stored) > len(one.summaries) {
		for _, summary := range stored {
			one.repeated[summary.Snapshot] = one.repeated[summary.Snapshot] || !slices.Contains(one.summaries, summary)
		}
	}
	return one, nil
}

func (f *familyCheck) cost() int64 {
	if len(f.summaries) == 0 {
		return 0
	}
	return max(f.summaries[len(f.summaries)-1].Records, 0)
}

func (f *familyCheck) isToBeVerified(summary *storage.Summary) bool {
	if f.only != nil {
		return f.only(summary)
	}
	return f.wholly || f.isRecent(summary.Number) || f.since != nil && f.entryFaults[summary.Snapshot] != nil
}

func (f *familyCheck) run() error {
	if err := f.verifyAndCompare(); err != nil {
		return err
	}
	f.lineage.earlier = nil
	for _, newest := range f.family.newestOfEach(f.summaries) {
		if err := f.judgeAgreement(newest); err != nil {
			return err
		}
	}
	f.files, f.logs = nil, nil
	return nil
}

func (f *familyCheck) skipped(summary *storage.Summary) Checked {
	return Checked{SnapshotID: summary.Snapshot.String(), Recorded: new(snapshotOf(f.family.subjectOf(summary), summary)), Status: StatusSkipped}
}

func (f *familyCheck) resultOf(id string) *Checked {
	return &f.results[slices.IndexFunc(f.results, func(c Checked) bool { return c.SnapshotID == id })]
}

func (f *familyCheck) verifyAndCompare() error {
	anyVerified := slices.ContainsFunc(f.summaries, f.isToBeVerified)
	history := newWalk(f.files)
	for _, summary := range f.summaries {
		result := f.skipped(summary)
		var s *blobs.Snapshot
		var err error
		switch {
		case f.isToBeVerified(summary):
			result.Status = StatusSound
			s, err = f.checkSnapshot(summary.Link, summary, &result)
		case anyVerified:
			s, err = f.files.Snapshot(summary.Snapshot)
		}
		if s != nil && err == nil {
			err = history.add(s, summary)
		}
		// A verified snapshot's damage has been named.
		if wire.IsVerdict(err) && !f.wholly {
			f.faults = append(f.faults, uncomparable(summary)...)
		}
		if _, err := storage.Split(err); err != nil {
			return err
		}
		f.results = append(f.results, result)
	}
	if !anyVerified {
		return nil
	}
	found, err := history.divergences(f.known)
	if err != nil {
		return err
	}
	return f.noteDivergences(found)
}

// noteDivergences takes those among f.summaries. If only recent imports are
// checked, it lists those in which one has a part.
func (f *familyCheck) noteDivergences(found []Divergence) error {
	mayDepart, err := f.family.mayDepart(f.rows, f.summaries)
	if err != nil {
		return err
	}
	if len(found) > 0 && !mayDepart {
		const message = "no summary of agreement %s records that its snapshots part, so listings would hide that"
		f.faults = append(f.faults, storage.Damage(storage.HintRebuild, message, wire.Quote(f.family.subjects[0].AgreementID))...)
	}
	if !f.wholly && (mayDepart || len(found) > 0) {
		found, err = f.recentDivergences()
		if err != nil {
			return err
		}
	}
	for _, d := range found {
		later := f.resultOf(d.Later)
		later.Divergences = append(later.Divergences, d)
	}
	return nil
}

func (f *familyCheck) recentDivergences() ([]Divergence, error) {
	all, err := f.family.summaries(f.rows)
	if err != nil {
		return nil, err
	}
	found, faults, err := divergences(f.files, all, f.known)
	f.faults = append(f.faults, faults...)
	recent := slices.DeleteFunc(slices.Clone(all), func(s *storage.Summary) bool { return !f.isToBeVerified(s) })
	found = divergencesOf(found, recent)
	for _, summary := range all {
		isListed := slices.ContainsFunc(f.summaries, func(s *storage.Summary) bool { return s.Snapshot == summary.Snapshot })
		if !isListed && len(divergencesOf(found, []*storage.Summary{summary})) > 0 {
			f.results = append(f.results, f.skipped(summary))
		}
	}
	return found, err
}

// judgeAgreement applies what is asked of an agreement's newest snapshot.
func (f *familyCheck) judgeAgreement(newest *storage.Summary) error {
	subject := f.family.subjectOf(newest)
	result := f.resultOf(newest.Snapshot.String())
	result.Newest = true
	// A reported theft must not silence a breach that an older snapshot shows.
	for _, summary := range slices.Backward(f.family.ofAgreement(subject.Agreement, f.summaries)) {
		counted := f.resultOf(summary.Snapshot.String())
		if summary == newest || counted.Status != StatusUntrusted {
			counted.Alarming = isAlarming(counted, f.options.FailOn)
		}
		if counted.Status != StatusUntrusted {
			break
		}
	}
	var err error
	result.Stale, err = f.isStale(subject, newest, result)
	if err != nil {
		return err
	}
	held, err := f.kept.hold(f.files, subject, newest)
	f.keptResults = append(f.keptResults, held)
	if wire.IsVerdict(err) {
		f.faults = append(f.faults, storage.Damage(storage.HintThisSnapshot, "damage keeps snapshot %s from being held against the kept records", newest.Snapshot)...)
		return nil
	}
	return err
}

func isAlarming(result *Checked, selection metrics.Selection) bool {
	alarming := result.Unresolved > 0 && selection.Unresolved()
	for kind := range result.Findings {
		alarming = alarming || selection.Finding(kind)
	}
	for kind := range result.Gaps {
		alarming = alarming || selection.Gap(kind)
	}
	return alarming
}

// isStale goes by the snapshot's own time. By the clock alone, a silent provider
// would turn green at the agreement's end.
func (f *familyCheck) isStale(subject *storage.AgreementRow, newest *storage.Summary, result *Checked) (bool, error) {
	if f.options.MaxAge == 0 || time.Since(newest.SnapshotAt.Std()) <= f.options.MaxAge {
		return false, nil
	}
	deadline := cmp.Or(newest.ReportDeadline, f.deadlines[newest.Snapshot])
	acknowledged := result.Known
	if result.Status == StatusSkipped && (newest.IsLegacy() || f.known[result.SnapshotID]) {
		v, err := newInquiry(f.verifying, f.rows, f.book).view(subject, newest)
		if err != nil {
			return false, err
		}
		deadline = v.ReportDeadline
		acknowledged = v.trust == Untrusted && f.known[result.SnapshotID]
	}
	// Once its loss of trust is acknowledged, no newer snapshot may ever be accepted.
	return !acknowledged && !rules.Finished(newest.SnapshotAt, subject.UseExpiresAt, deadline, newest.NotEnded > 0), nil
}
