// Package metrics computes custody figures, unresolved copies, findings and gaps
// from verified evidence. Start with [Of], or with [Measure] to list the copies
// too. Every figure rests on what the parties claimed under their signatures;
// none shows that a claim is true.
package metrics

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Of returns the figures as they stood at asOf, which must lie between the
// receipt's issue and the snapshot. The zero time means the snapshot's own.
// The result depends on nothing else.
func Of(evidence *verify.Evidence, asOf time.Time) (*Figures, error) {
	measured, err := Measure(evidence, asOf)
	if err != nil {
		return nil, err
	}
	return measured.Figures, nil
}

// Subject is what can be measured: a *verify.Evidence, or the preview of an
// agreement in a provider's own store. No other package can make one.
type Subject interface{ sealed.Holder[claims.Facts] }

//lint:ignore U1000 reached through sealed.Open
type view = sealed.Box[claims.View]

// Measurement is the figures together with the copies that they count. Unlike
// the figures alone, it keeps the evidence in memory.
type Measurement struct {
	Figures *Figures
	//lint:ignore U1000 reached through sealed.Open
	view
}

// Measure is [Of] for a caller who also wants [Measurement.Copies].
func Measure(subject Subject, asOf time.Time) (*Measurement, error) {
	if subject == nil || reflect.ValueOf(subject).IsZero() || sealed.Open(subject) == nil {
		return nil, errors.New("metrics: only evidence that verify.Bundle returned can be measured")
	}
	facts := sealed.Open(subject)
	at, err := timeToMeasure(facts, asOf)
	if err != nil {
		return nil, err
	}
	t := &tally{View: facts.ViewAt(at), figures: new(Figures)}
	t.describe()
	t.countReports()
	t.countAdmissions()
	t.measurePayment()
	t.measureStorage()
	for kid, records := range facts.Withdrawn {
		t.find(Finding{Kind: SignedAfterWithdrawal, Subject: string(kid), Count: int64(records)})
	}
	slices.SortFunc(t.figures.Findings, func(a, b Finding) int {
		if a.Kind != b.Kind {
			return cmp.Compare(a.Kind, b.Kind)
		}
		return cmp.Compare(a.Subject, b.Subject)
	})
	slices.SortFunc(t.figures.Gaps, func(a, b Gap) int { return cmp.Compare(a.Kind, b.Kind) })
	measured := &Measurement{Figures: t.figures}
	sealed.Fill(measured, t.View)
	return measured, nil
}

func timeToMeasure(facts *claims.Facts, asOf time.Time) (wire.Time, error) {
	taken := facts.Manifest.SnapshotAt
	at := taken
	if !asOf.IsZero() {
		at = wire.TimeOf(asOf)
	}
	if issued := facts.Agreement.Receipt.Body.IssuedAt; at < issued {
		return 0, fmt.Errorf("there are no figures for %s: the agreement was made at %s; choose a time from then on",
			at, issued)
	}
	if facts.Snapshot != nil && at > taken {
		return 0, fmt.Errorf("there are no figures for %s: the snapshot was taken at %s; "+
			"choose an earlier time, or get a newer snapshot", at, taken)
	}
	return at, nil
}

// tally fills the figures from a view.
type tally struct {
	*claims.View
	figures *Figures

	due        wire.Seconds
	hasDue     bool
	accessEnds wire.Time
}

func (t *tally) find(finding Finding) { t.figures.Findings = append(t.figures.Findings, finding) }

func (t *tally) describe() {
	agreement := t.Agreement
	var state wire.State
	state, t.accessEnds = agreement.StateAt(&t.AgreementState, t.AsOf)
	t.due, t.hasDue = agreement.Due()
	*t.figures = Figures{
		Label: "authenticated_client_assertions", Profile: agreement.Profile.ManifestName(),
		AgreementID: string(agreement.ID), AsOf: t.AsOf.Std(), State: string(state),
		Terms: Terms{
			RetentionSeconds: int64(agreement.Offer.Body.RetentionSeconds),
			UseExpiresAt:     agreement.Receipt.Body.UseExpiresAt.Std(),
		},
		Unresolved: []Unresolved{}, Findings: []Finding{}, Gaps: []Gap{},
	}
	if t.Snapshot != nil {
		t.figures.SnapshotID = new(t.Snapshot.String())
		t.figures.Label = "authenticated_client_claims"
		if agreement.Profile.Storage {
			t.figures.Label += "_with_closed_exact_parent_references"
		}
	}
	if t.hasDue {
		t.figures.Terms.ReportDeadlineSeconds = new(int64(t.due))
	}
}

func (t *tally) countReports() {
	deliveries := &t.figures.Deliveries
	var delivered, size big.Int
	var derivations int
	var retrievals retrievalCount
	for position := range t.Received {
		report := t.Reports.At(position)
		retrievals.add(t.View, report)
		if !report.Kind.IsDelivery() {
			t.judgeClientReport(report)
			if report.Derived {
				derivations++
			}
			continue
		}
		_, bytes := report.Delivered()
		delivered.Add(&delivered, size.SetInt64(int64(bytes)))
		if report.Kind == claims.Sent {
			deliveries.Sent++
		} else {
			deliveries.Partial++
		}
	}
	gateway := deliveries.Sent + deliveries.Partial
	t.figures.Reports = Reports{Total: t.Received, Client: t.Received - gateway, Gateway: gateway}
	deliveries.Bytes = delivered.String()
	if t.Agreement.Profile.Asset {
		t.figures.Assets = &Assets{Published: len(t.Assets), Derivations: derivations}
	}
	if count := retrievals.unreported(); count > 0 {
		t.figures.Gaps = append(t.figures.Gaps, Gap{Kind: RetrievalUnreported, Count: count})
	}
}

func (t *tally) judgeClientReport(report claims.Report) {
	if late := report.ReceivedAt - report.OccurredAt.Add(t.due); t.hasDue && late > 0 {
		t.find(Finding{Kind: ReportLate, Subject: string(report.EventID()), Seconds: int64(late)})
	}
	if report.OutsideScope {
		t.find(Finding{Kind: OutsideScope, Subject: string(report.EventID())})
	}
	if !report.Kind.IsLifecycle() && report.OccurredAt >= t.Agreement.Receipt.Body.UseExpiresAt {
		t.find(Finding{Kind: UsedAfterExpiry, Subject: string(report.EventID())})
	}
	isRoot := report.Kind == claims.Write && !report.HasTarget
	if isRoot && !t.Agreement.AcquiredWithinAccess(report.Written().AcquiredAt, t.accessEnds) {
		t.find(Finding{Kind: AcquiredOutsideAccess, Subject: string(report.EventID())})
	}
}

func (t *tally) countAdmissions() {
	deliveries := &t.figures.Deliveries
	gateways := map[string]bool{}
	for position := range t.Admissions.Len() {
		admission, report := t.Admissions.At(position)
		if admission.AdmittedAt > t.AsOf {
			break
		}
		deliveries.Admitted++
		gateways[string(admission.GatewayID)] = true
		if report == claims.None || report >= t.Received {
			deliveries.Unreported++
			if t.Overdue(admission.AdmittedAt) {
				t.find(Finding{Kind: DeliveryUnreported, Subject: string(admission.RequestID)})
			}
		}
	}
	deliveries.Gateways = append([]string{}, slices.Sorted(maps.Keys(gateways))...)
}

func (t *tally) measurePayment() {
	price := t.Agreement.Offer.Body.Price
	if price == nil {
		return
	}
	t.figures.Payment = &Payment{"none", int64(price.Amount), string(price.Currency)}
	for _, payment := range t.Payments {
		if payment.IssuedAt > t.AsOf {
			break
		}
		t.figures.Payment.State = string(payment.State)
		if payment.State == wire.Confirmed && payment.IssuedAt >= t.Agreement.Mandate.Body.ExpiresAt {
			t.find(Finding{Kind: PaidAfterMandate, Subject: string(payment.ID)})
		}
	}
}
