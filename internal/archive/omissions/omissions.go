// Package omissions compares the records that clients kept with what an archive has.
package omissions

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Check compares kept records with each agreement's newest snapshot. A nil one has no records.
type Check struct {
	index   *kept.Index
	anchors *rules.Anchors
	maxAge  time.Duration
	book    *cases.Book

	report types.KeptReport
	seen   map[storage.Agreement]bool
}

// Result is the outcome for one agreement.
type Result struct {
	agreement      storage.Agreement
	vouchedAt      wire.Time // by a shipment, or 0
	found, pending int
	// Omission has no records if nothing is omitted.
	Omission types.Omission
	// LeftOut has the omitted intakes that were kept with their report.
	LeftOut []*kept.Record
}

// New returns nil for nil records. A record that is older than maxAge is due, unless that is 0.
func New(records *verify.KeptRecords, anchors *rules.Anchors, maxAge time.Duration, book *cases.Book) (*Check, error) {
	if records == nil {
		return nil, nil
	}
	if anchors == nil {
		return nil, errors.New("kept records can be compared only under a trust file, which says who may sign them")
	}
	index := cmp.Or(sealed.Open(records), new(kept.Index))
	k := &Check{index: index, anchors: anchors, maxAge: maxAge, book: book, seen: map[storage.Agreement]bool{}}
	return k, index.Damage()
}

func (k *Check) recordsOf(agreement storage.Agreement) []*kept.Record {
	if k == nil || k.book.IsDiscarded(agreement) {
		return nil
	}
	isOther := func(r *kept.Record) bool { return storage.AgreementOf(r.Binding, r.AgreementID) != agreement }
	return slices.DeleteFunc(slices.Clone(k.index.Of(wire.ID(agreement.AgreementID))), isOther)
}

// Concerns reports whether any record is of an agreement.
func (k *Check) Concerns(row *storage.AgreementRow) bool { return len(k.recordsOf(row.Agreement)) > 0 }

// Compare looks for an agreement's kept records in its newest snapshot. It is safe for concurrent use.
func (k *Check) Compare(
	files *blobs.Store, shipped *shipments.Index, agreement storage.Agreement, newest *storage.Summary,
) (result Result, err error) {
	result.agreement = agreement
	if result.vouchedAt, err = shipped.VouchedAt(agreement, newest.SnapshotAt); err != nil {
		return result, err
	}
	s, err := files.Snapshot(newest.Snapshot)
	if err != nil {
		return result, err
	}
	revisions, err := s.Authority()
	if err != nil {
		return result, err
	}
	logged, err := loggedIn(s)
	if err != nil {
		return result, err
	}
	result.Omission.SnapshotID = new(newest.Snapshot.String())
	for _, r := range k.recordsOf(agreement) {
		if logged[r.Digest] {
			result.found++
		} else {
			k.addMissing(&result, r, revisions, r.IsDueIn(newest.SnapshotAt, int(newest.Reports)))
		}
	}
	return result, nil
}

// loggedIn returns the digests of a snapshot's intakes, statuses and payments.
func loggedIn(s *blobs.Snapshot) (map[wire.Digest]bool, error) {
	logged := map[wire.Digest]bool{}
	for _, listed := range s.Body.Members {
		place := wire.PlaceOf(listed.Path)
		if !slices.Contains([]wire.Section{wire.Payments, wire.Statuses, wire.Reports}, place.Section) {
			continue
		}
		digests, err := history.NewLines(s).ByRecords(place.Section, place.Number)
		if err != nil {
			return nil, err
		}
		for _, digest := range digests {
			logged[digest] = true
		}
	}
	return logged, nil
}

// addMissing counts a record that the archive lacks. It skips one that no trusted service
// signed, since anyone could have made it.
func (k *Check) addMissing(result *Result, r *kept.Record, bundled []*wire.Revision, isDue bool) {
	chain := rules.NewChain(slices.Concat(k.anchors.Origins[r.Binding.Origin].Revisions, bundled))
	key := r.Signer(chain, rules.Scope{Binding: r.Binding})
	if key == nil || k.anchors.Revoked[key.Thumbprint()] {
		return
	}
	overdue := k.maxAge != 0 && time.Since(r.At.Std()) > k.maxAge
	// Another service dates a payment, so a shipment says nothing of it.
	isVouchedFor := r.Kind != wire.KindPayment && r.IsDueIn(result.vouchedAt, 0)
	if !isDue && !overdue && !isVouchedFor {
		result.pending++
		return
	}
	if result.Omission.Records == 0 {
		result.Omission.At, result.Omission.Place = r.At.Std(), r.Place()
	}
	result.Omission.Records++
	if r.Claim != nil {
		omitted := *r
		_, omitted.MayBeForged = k.anchors.Compromised[key.Thumbprint()]
		result.LeftOut = append(result.LeftOut, &omitted)
	}
}

// Take adds results to the report.
func (k *Check) Take(results ...Result) {
	for _, result := range results {
		k.seen[result.agreement] = true
		k.report.Found += result.found
		k.report.Pending += result.pending
		if omission, of := result.Omission, result.agreement; omission.Records > 0 {
			omission.Origin, omission.ServiceID, omission.AgreementID = of.Origin, of.ServiceID, of.AgreementID
			omission.LeftOut = cases.InWords(result.LeftOut)
			omission.Known = k.book.Closes(of, types.OmittedKind, types.Extent{Count: int64(omission.Records)})
			k.report.Omissions = append(k.report.Omissions, omission)
		}
	}
}

// Finish adds the agreements that the archive does not have at all.
func (k *Check) Finish(rows storage.Reader, shipped *shipments.Index) (*types.KeptReport, error) {
	if k == nil {
		return nil, nil
	}
	for _, id := range k.index.Agreements() {
		for _, first := range k.index.Of(id) {
			result := Result{agreement: storage.AgreementOf(first.Binding, id)}
			if k.seen[result.agreement] {
				continue
			}
			newest, err := history.NewestOf(rows, result.agreement)
			if err != nil {
				return nil, err
			}
			if newest != nil { // a filter has left it out
				k.seen[result.agreement] = true
				continue
			}
			if result.vouchedAt, err = shipped.VouchedAt(result.agreement, 0); err != nil {
				return nil, err
			}
			for _, r := range k.recordsOf(result.agreement) {
				k.addMissing(&result, r, nil, false)
			}
			k.Take(result)
		}
	}
	k.report.Skipped = k.index.Lines() - k.report.Found - k.report.Pending
	for _, omission := range k.report.Omissions {
		k.report.Skipped -= omission.Records
	}
	return &k.report, nil
}
