// Package metrics computes custody figures, unresolved copies and findings from
// verified evidence. Start with [Of]. Every figure rests on what the parties
// claimed under their signatures; none shows that a claim is true.
package metrics

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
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
	if evidence == nil || sealed.Open(evidence) == nil {
		return nil, errors.New("metrics: only evidence that verify.Bundle returned can be measured")
	}
	facts := sealed.Open(evidence)
	at, issued := facts.Manifest.SnapshotAt, facts.Agreement.Receipt.Body.IssuedAt
	if !asOf.IsZero() {
		at = wire.TimeOf(asOf)
	}
	if at < issued {
		return nil, fmt.Errorf("there are no figures for %s: the agreement was made at %s; choose a time from then on", at, issued)
	}
	if facts.Snapshot != nil && at > facts.Manifest.SnapshotAt {
		return nil, fmt.Errorf("there are no figures for %s: the snapshot was taken at %s; choose an earlier time, or get a newer snapshot", at, facts.Manifest.SnapshotAt)
	}

	m := &measurement{View: facts.ViewAt(at)}
	m.due, m.hasDue = facts.Agreement.Due()
	m.describe()
	m.countReports()
	m.countAdmissions()
	m.measurePayment()
	m.measureStorage()
	for kid, records := range facts.Withdrawn {
		m.find(Finding{Kind: SignedAfterWithdrawal, Subject: string(kid), Count: int64(records)})
	}
	figures := m.figures
	slices.SortFunc(figures.Findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject)) })
	return &figures, nil
}

type measurement struct {
	*claims.View
	figures Figures

	due        wire.Seconds
	hasDue     bool
	accessEnds wire.Time
}

func (m *measurement) find(finding Finding) { m.figures.Findings = append(m.figures.Findings, finding) }

// overdue reports whether a report owed for that time should have arrived.
func (m *measurement) overdue(at wire.Time) bool { return m.hasDue && m.AsOf > at.Add(m.due) }

func (m *measurement) describe() {
	agreement := m.Agreement
	var state wire.State
	state, m.accessEnds = agreement.StateAt(&m.Standing, m.AsOf)
	m.figures = Figures{
		Label: "authenticated_client_assertions", Profile: agreement.Profile.ManifestName(),
		AgreementID: string(agreement.ID), AsOf: m.AsOf.Std(), State: string(state),
		Terms:      Terms{RetentionSeconds: int64(agreement.Offer.Body.RetentionSeconds), UseExpiresAt: agreement.Receipt.Body.UseExpiresAt.Std()},
		Unresolved: []Unresolved{}, Findings: []Finding{},
	}
	if m.Snapshot != nil {
		m.figures.SnapshotID, m.figures.Label = new(m.Snapshot.String()), "authenticated_client_claims"
		if agreement.Profile.Storage {
			m.figures.Label += "_with_closed_exact_parent_references"
		}
	}
	if m.hasDue {
		m.figures.Terms.ReportDeadlineSeconds = new(int64(m.due))
	}
}

func (m *measurement) countReports() {
	deliveries := &m.figures.Deliveries
	var delivered, size big.Int
	derivations := 0
	for position := range m.Received {
		report := m.Reports.At(position)
		if !report.Kind.IsDelivery() {
			m.judgeClientReport(report)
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
	m.figures.Reports, deliveries.Bytes = Reports{m.Received, m.Received - gateway, gateway}, delivered.String()
	if m.Agreement.Profile.Asset {
		m.figures.Assets = &Assets{len(m.Assets), derivations}
	}
}

func (m *measurement) judgeClientReport(report claims.Report) {
	subject, receipt := string(report.EventID()), m.Agreement.Receipt.Body
	if over := report.ReceivedAt - report.OccurredAt.Add(m.due); m.hasDue && over > 0 {
		m.find(Finding{Kind: ReportLate, Subject: subject, Seconds: int64(over)})
	}
	if report.OutsideScope {
		m.find(Finding{Kind: OutsideScope, Subject: subject})
	}
	if !report.Kind.IsLifecycle() && report.OccurredAt >= receipt.UseExpiresAt {
		m.find(Finding{Kind: UsedAfterExpiry, Subject: subject})
	}
	if report.Kind == claims.Write && !report.HasTarget {
		if acquired := report.Written().AcquiredAt; acquired < receipt.IssuedAt.Add(-wire.Skew) || acquired > m.accessEnds.Add(wire.Skew) {
			m.find(Finding{Kind: AcquiredOutsideAccess, Subject: subject})
		}
	}
}

func (m *measurement) countAdmissions() {
	deliveries := &m.figures.Deliveries
	gateways := map[string]bool{}
	for position := range m.Admissions.Len() {
		admission, report := m.Admissions.At(position)
		if admission.AdmittedAt > m.AsOf {
			break
		}
		deliveries.Admitted++
		gateways[string(admission.GatewayID)] = true
		if report == claims.None || report >= m.Received {
			deliveries.Unreported++
			if m.overdue(admission.AdmittedAt) {
				m.find(Finding{Kind: DeliveryUnreported, Subject: string(admission.RequestID)})
			}
		}
	}
	deliveries.Gateways = append([]string{}, slices.Sorted(maps.Keys(gateways))...)
}

func (m *measurement) measurePayment() {
	price := m.Agreement.Offer.Body.Price
	if price == nil {
		return
	}
	m.figures.Payment = &Payment{"none", int64(price.Amount), string(price.Currency)}
	for _, payment := range m.Payments {
		if payment.IssuedAt > m.AsOf {
			break
		}
		m.figures.Payment.State = string(payment.State)
		if payment.State == wire.Confirmed && payment.IssuedAt >= m.Agreement.Mandate.Body.ExpiresAt {
			m.find(Finding{Kind: PaidAfterMandate, Subject: string(payment.ID)})
		}
	}
}
