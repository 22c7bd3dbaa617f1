// Package derive works out the rows that an archive records about a verified snapshot.
// It also derives stored snapshots anew, so that no other package needs to know what
// format 1 or an earlier release left out.
package derive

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

// Version numbers the rules behind [Rows]. Raise it with any change that gives other
// values for the same snapshot: rows of a lower number are then outdated, where they
// would otherwise look forged. Revise [mayHaveChanged] with it.
const Version = 2

// Rows is all that the archive records about a snapshot. None of it depends on the trust file.
type Rows struct {
	Agreement *storage.AgreementRow
	Header    storage.Header
	Figures   storage.Figures
	Format2   storage.Format2Fields
	// TrustInputs is an encoded [claims.TrustInputs].
	TrustInputs []byte
	// Items makes the item of each copy only when asked, since there may be a great many.
	Items iter.Seq[*storage.Item]
}

// From derives a snapshot's rows. It also returns the figures, which do depend on the trust file.
func From(facts *claims.Facts) (*Rows, *metrics.Figures, error) {
	evidence := new(verify.Evidence)
	sealed.Fill(evidence, facts)
	measured, err := metrics.Measure(evidence, time.Time{})
	if err != nil {
		return nil, nil, err
	}
	figures := measured.Figures
	d := &Rows{Agreement: agreementRow(facts)}
	d.Header = storage.Header{
		AgreementRow: d.Agreement.ID,
		SnapshotAt:   facts.Manifest.SnapshotAt,
		Records:      int64(len(facts.Payments) + len(facts.Statuses) + facts.Admissions.Len() + facts.Reports.Len()),
		Reports:      int64(facts.Reports.Len()),
	}
	d.Figures = storage.Figures{State: figures.State, ByteSeconds: "0"}
	if held := figures.Storage; held != nil {
		d.Figures.Retention = string(held.Retention)
		d.Figures.Copies = int64(held.Copies)
		d.Figures.ByteSeconds = held.ByteSeconds
	}
	d.addFormat2(facts, figures)
	d.addItems(measured)
	return d, figures, nil
}

func agreementRow(facts *claims.Facts) *storage.AgreementRow {
	binding, offer := facts.Manifest.Binding, facts.Agreement.Offer
	return storage.AgreementRow{
		Agreement:    storage.AgreementOf(binding, facts.Agreement.ID),
		Offer:        offer.Digest,
		Profile:      facts.Agreement.Profile.String(),
		ClientID:     string(offer.Body.ClientID),
		PrincipalID:  string(offer.Body.PrincipalID),
		ResourceURL:  string(offer.Body.ResourceURL),
		UseExpiresAt: facts.Agreement.Receipt.Body.UseExpiresAt,
	}.Keyed()
}

func (d *Rows) addFormat2(facts *claims.Facts, figures *metrics.Figures) {
	inputs, dates := facts.TrustInputs()
	d.TrustInputs = wire.Encode(inputs)
	fields := &d.Format2
	fields.TrustInputs = storage.Optional(wire.DigestOf(d.TrustInputs))
	for _, latest := range dates.Latest {
		fields.Dates = binary.AppendVarint(fields.Dates, int64(dates.SnapshotAt-latest))
	}
	fields.Signer = string(inputs.Agent)
	fields.ReceiptAt = inputs.ReceiptAt
	fields.ReportDeadline, _ = facts.Agreement.Due()
	if payment := figures.Payment; payment != nil {
		fields.Amount, fields.Currency, fields.PaymentState = payment.Amount, payment.Currency, payment.State
	}
}

// Dates decodes the dates that a summary records.
func Dates(summary *storage.Summary) claims.Dates {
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

// Detach collects the items, so that rows which wait for a commit do not keep the
// snapshot's whole index in memory.
func (d *Rows) Detach() { d.Items = slices.Values(slices.Collect(d.Items)) }

// ItemCount returns the number of Items.
func (d *Rows) ItemCount() int64 {
	return d.Figures.Unresolved + d.Figures.Findings + d.Format2.Gaps + d.Figures.Copies
}
