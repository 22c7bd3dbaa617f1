package archive

import (
	"cmp"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// KeptReport says what became of the kept records.
type KeptReport struct {
	Found int `json:"found"`
	// Pending counts those that the archive lacks, and that a later export may still bring.
	Pending int `json:"pending"`
	// PassedOver counts the lines of other kinds, and those that no trusted service signed.
	PassedOver int        `json:"passed_over"`
	Omissions  []Omission `json:"omissions"`
}

// Applied reports whether any record could be held against the archive. If none
// could, the check shows nothing about omissions.
func (r *KeptReport) Applied() bool { return r.Found+r.Pending+len(r.Omissions) > 0 }

// Omission is an agreement whose signed records the archive should have, and lacks.
type Omission struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// SnapshotID is the agreement's newest, or nil if it was never exported.
	SnapshotID *string `json:"snapshot_id"`
	Records    int     `json:"records"`
	// At and Place are the time of the first such record, and where it was kept.
	At    time.Time `json:"at"`
	Place string    `json:"place"`
}

// keptCheck holds kept records against each agreement's newest snapshot. A nil one holds none.
type keptCheck struct {
	index   *kept.Index
	anchors *rules.Anchors
	maxAge  time.Duration

	report KeptReport
	seen   map[storage.Agreement]bool
}

// keptResult is the outcome for one agreement.
type keptResult struct {
	agreement      storage.Agreement
	found, pending int
	omission       Omission
}

func newKeptCheck(records *verify.KeptRecords, anchors *rules.Anchors, maxAge time.Duration) (*keptCheck, error) {
	if records == nil {
		return nil, nil
	}
	index := cmp.Or(sealed.Open(records), new(kept.Index))
	return &keptCheck{index: index, anchors: anchors, maxAge: maxAge, seen: map[storage.Agreement]bool{}}, index.Damage()
}

func agreementOf(r *kept.Record) storage.Agreement {
	return storage.Agreement{Origin: string(r.Binding.Origin), ServiceID: string(r.Binding.ServiceID), AgreementID: string(r.AgreementID)}
}

func (k *keptCheck) recordsOf(agreement storage.Agreement) []*kept.Record {
	if k == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(k.index.Of(wire.ID(agreement.AgreementID))), func(r *kept.Record) bool { return agreementOf(r) != agreement })
}

func (k *keptCheck) concerns(f *family) bool {
	return slices.ContainsFunc(f.subjects, func(subject *storage.AgreementRow) bool { return len(k.recordsOf(subject.Agreement)) > 0 })
}

// hold is safe for concurrent use.
func (k *keptCheck) hold(files *blobs.Store, subject *storage.AgreementRow, newest *storage.Summary) (keptResult, error) {
	result := keptResult{agreement: subject.Agreement}
	records := k.recordsOf(subject.Agreement)
	if len(records) == 0 {
		return result, nil
	}
	s, err := files.Snapshot(newest.Snapshot)
	if err != nil {
		return result, err
	}
	logged, revisions, err := loggedIn(s)
	if err != nil {
		return result, err
	}
	result.omission.SnapshotID = new(newest.Snapshot.String())
	for _, r := range records {
		displaced := r.Kind == wire.KindIntake && int64(r.Sequence) <= newest.Reports
		if logged[r.Digest] {
			result.found++
			continue
		}
		k.addMissing(&result, r, revisions, displaced || r.At.Add(wire.Skew) < newest.SnapshotAt)
	}
	return result, nil
}

// loggedIn returns the digests of a snapshot's intakes, statuses and payments, and its authority.
func loggedIn(s *blobs.Snapshot) (logged map[wire.Digest]bool, revisions []*wire.Revision, err error) {
	logged = map[wire.Digest]bool{}
	for _, listed := range s.Body.Members {
		section := wire.PlaceOf(listed.Path).Section
		if !slices.Contains([]wire.Section{wire.AuthoritySection, wire.Payments, wire.Statuses, wire.Reports}, section) {
			continue
		}
		data, err := s.Member(listed)
		if err != nil {
			return nil, nil, err
		}
		if section == wire.AuthoritySection {
			revision, err := wire.ParseDoc[wire.Authority](data)
			if err != nil {
				return nil, nil, storage.Lost(listed.Path)
			}
			revisions = append(revisions, revision)
			continue
		}
		digests, err := history.LinesOf(section, data)
		if err != nil {
			return nil, nil, storage.Lost(listed.Path)
		}
		for _, digest := range digests {
			logged[digest] = true
		}
	}
	return logged, revisions, nil
}

// addMissing passes over a record that no trusted service signed: anyone could have made it.
func (k *keptCheck) addMissing(result *keptResult, r *kept.Record, bundled []*wire.Revision, shouldBeInSnapshot bool) {
	chain := rules.NewChain(slices.Concat(k.anchors.Origins[r.Binding.Origin].Revisions, bundled))
	key := r.Signer(chain, rules.Scope{Binding: r.Binding})
	if key == nil || k.anchors.Revoked[key.Thumbprint()] {
		return
	}
	overdue := k.maxAge != 0 && time.Since(r.At.Std()) > k.maxAge
	if !shouldBeInSnapshot && !overdue {
		result.pending++
		return
	}
	if result.omission.Records == 0 {
		result.omission.At, result.omission.Place = r.At.Std(), r.Place()
	}
	result.omission.Records++
}

func (k *keptCheck) take(results []keptResult) {
	if k == nil {
		return
	}
	for _, result := range results {
		k.seen[result.agreement] = true
		k.report.Found += result.found
		k.report.Pending += result.pending
		if omission := result.omission; omission.Records > 0 {
			omission.Origin, omission.ServiceID, omission.AgreementID = result.agreement.Origin, result.agreement.ServiceID, result.agreement.AgreementID
			k.report.Omissions = append(k.report.Omissions, omission)
		}
	}
}

// finish adds the agreements that the archive does not have at all.
func (k *keptCheck) finish() *KeptReport {
	if k == nil {
		return nil
	}
	for _, id := range k.index.Agreements() {
		for _, first := range k.index.Of(id) {
			result := keptResult{agreement: agreementOf(first)}
			if k.seen[result.agreement] {
				continue
			}
			for _, r := range k.recordsOf(result.agreement) {
				k.addMissing(&result, r, nil, false)
			}
			k.take([]keptResult{result})
		}
	}
	k.report.PassedOver = k.index.Lines() - k.report.Found - k.report.Pending
	for _, omission := range k.report.Omissions {
		k.report.PassedOver -= omission.Records
	}
	return &k.report
}
