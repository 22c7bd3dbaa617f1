package archive

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// currentDerivation numbers the rules behind a [derivation]. Raise it with any
// change that gives other values for the same snapshot: rows of a lower number
// are then outdated, where they would otherwise look forged. Revise [mayHaveChanged] with it.
const currentDerivation = 2

// derivation is all that the archive records about a verified snapshot. None of
// it depends on the trust file.
type derivation struct {
	subject *storage.AgreementRow
	storage.Header
	storage.Figures
	storage.Format2Fields
	trustInputs []byte // a claims.Reliance; nil if it comes from a brief summary
	// items makes the item of each reported copy only when asked, since there may be a great many.
	items iter.Seq[*storage.Item]
}

func evidenceOf(facts *claims.Facts) *verify.Evidence {
	evidence := new(verify.Evidence)
	sealed.Fill(evidence, facts)
	return evidence
}

// derive also returns the figures, which do depend on the trust file.
func derive(facts *claims.Facts) (*derivation, *metrics.Figures, error) {
	measured, err := metrics.Measure(evidenceOf(facts), time.Time{})
	if err != nil {
		return nil, nil, err
	}
	figures := measured.Figures
	d := &derivation{subject: subjectOf(facts)}
	d.Header = storage.Header{
		AgreementRow: d.subject.ID,
		SnapshotAt:   facts.Manifest.SnapshotAt,
		Records:      int64(len(facts.Payments) + len(facts.Statuses) + facts.Admissions.Len() + facts.Reports.Len()),
		Reports:      int64(facts.Reports.Len()),
	}
	d.State = figures.State
	d.ByteSeconds = "0"
	if held := figures.Storage; held != nil {
		d.Retention = string(held.Retention)
		d.Copies = int64(held.Copies)
		d.ByteSeconds = held.ByteSeconds
	}
	d.addExtras(facts, figures)
	d.addItems(measured)
	return d, figures, nil
}

func subjectOf(facts *claims.Facts) *storage.AgreementRow {
	binding, offer := facts.Manifest.Binding, facts.Agreement.Offer
	return storage.AgreementRow{
		Agreement:    storage.Agreement{Origin: string(binding.Origin), ServiceID: string(binding.ServiceID), AgreementID: string(facts.Agreement.ID)},
		Offer:        offer.Digest,
		Profile:      facts.Agreement.Profile.String(),
		ClientID:     string(offer.Body.ClientID),
		PrincipalID:  string(offer.Body.PrincipalID),
		ResourceURL:  string(offer.Body.ResourceURL),
		UseExpiresAt: facts.Agreement.Receipt.Body.UseExpiresAt,
	}.Keyed()
}

func (d *derivation) addExtras(facts *claims.Facts, figures *metrics.Figures) {
	reliance, dates := facts.TrustInputs()
	d.trustInputs = wire.Encode(reliance)
	d.TrustInputs = storage.Optional(wire.DigestOf(d.trustInputs))
	for _, latest := range dates.Latest {
		d.Dates = binary.AppendVarint(d.Dates, int64(dates.SnapshotAt-latest))
	}
	d.Signer = string(reliance.Agent)
	d.ReceiptAt = reliance.ReceiptAt
	d.ReportDeadline, _ = facts.Agreement.Due()
	if payment := figures.Payment; payment != nil {
		d.Amount, d.Currency, d.PaymentState = payment.Amount, payment.Currency, payment.State
	}
}

// datesOf undoes what addExtras did to the dates.
func datesOf(summary *storage.Summary) claims.Dates {
	dates := claims.Dates{SnapshotAt: summary.SnapshotAt}
	for rest := summary.Dates; len(rest) > 0; {
		age, length := binary.Varint(rest)
		if length <= 0 {
			break // too few dates make a fault
		}
		dates.Latest = append(dates.Latest, summary.SnapshotAt-wire.Time(age))
		rest = rest[length:]
	}
	return dates
}

// agrees reports whether a summary and its live details are what d gives. It
// leaves out what either side lacks for being brief.
func (d *derivation) agrees(summary *storage.Summary, live []*storage.Step) bool {
	if summary.Header != d.Header || summary.Figures != d.Figures {
		return false
	}
	if !summary.IsLegacy() && d.trustInputs != nil && !summary.Format2Fields.Equal(d.Format2Fields) {
		return false
	}
	return d.hasItems(summary, live, false)
}

// hasItems reports whether a summary's live details are the items of d. It compares
// only unresolved copies and findings if told to, or if either side is brief.
func (d *derivation) hasItems(summary *storage.Summary, live []*storage.Step, onlyConflicts bool) bool {
	items := d.items
	if onlyConflicts || summary.IsLegacy() || d.trustInputs == nil {
		items = slices.Values(conflictItems(slices.Collect(items)))
		live = slices.DeleteFunc(slices.Clone(live), func(step *storage.Step) bool { return !step.IsConflict })
	}
	missing, surplus := storage.Differ(live, items)
	return len(missing)+len(surplus) == 0
}

func conflictItems(items []*storage.Item) []*storage.Item {
	return slices.DeleteFunc(items, func(item *storage.Item) bool { return !item.IsConflict() })
}

// whole reports whether a summary has as many live details as it counts.
func whole(summary *storage.Summary, live int) bool {
	want := summary.Unresolved + summary.Findings
	if !summary.IsLegacy() {
		want += summary.Gaps + summary.Copies
	}
	return int64(live) == want
}

func lostDetails(summary *storage.Summary) wire.Faults {
	return storage.Damage(storage.HintThisSnapshot, "a row of details for snapshot %s is missing or changed", summary.Snapshot)
}
