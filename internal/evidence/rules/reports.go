package rules

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// CheckReportShape requires the members that a report's profile, source and
// type call for, and no others. Only a report that passes is safe to index.
func CheckReportShape(profile wire.Profile, r *wire.Report) wire.Faults {
	var c checks
	client := r.Source == wire.FromClient
	if client {
		c.selector(profile, "event_profile", r.EventProfile)
	} else if r.EventProfile != nil {
		c.fail(wire.MalformedRecord, "a gateway's report must not have event_profile")
	}
	if !profile.Storage {
		c.marked(profile, "a storage.* event_type", r.EventType.IsLifecycle(), false)
		c.marked(profile, "copy_context", r.CopyContext != nil, false)
		c.marked(profile, "session", r.Session != nil, false)
	}
	if !profile.Asset {
		c.marked(profile, "asset_digest", r.AssetDigest != nil, false)
		c.marked(profile, "derived_from", r.DerivedFrom != nil, false)
	}

	belongs := func(name string, present, wanted bool) {
		if present && !wanted {
			c.fail(wire.MalformedRecord, "a %s report of action %q must not have %s", r.EventType, r.Action, name)
		} else if !present && wanted {
			c.fail(wire.MalformedRecord, "a %s report of action %q must have %s", r.EventType, r.Action, name)
		}
	}
	switch {
	case client == r.EventType.IsDelivery():
		c.fail(wire.MalformedRecord, "a %s does not report %s", r.Source, r.EventType)
	case r.EventType.IsLifecycle() && r.Action != wire.Store:
		c.fail(wire.MalformedRecord, "a %s report must have the action %q", r.EventType, wire.Store)
	default:
		if profile.Storage || r.CopyContext != nil || r.Session != nil {
			belongs("copy_context", r.CopyContext != nil, r.EventType == wire.ActionCompleted && r.Action == wire.Store)
			belongs("session", r.Session != nil, r.EventType.IsLifecycle())
		}
		belongs("delivery", r.Delivery != nil, !client)
		belongs("asset_digest or derived_from", !client && (r.AssetDigest != nil || r.DerivedFrom != nil), false)
	}
	return c.faults
}

// CheckReport compares a report with the agreement. What a client claims beyond
// the terms is a finding, not a fault, so it passes.
func (a *Agreement) CheckReport(r *wire.Report) wire.Faults {
	var c checks
	offer := &a.Offer.Body
	a.checkBelongs(&c, r.Binding, r.AgreementID)
	same(&c, "resource_url", r.ResourceURL, "the offer's", offer.ResourceURL)
	same(&c, "policy_id", r.PolicyID, "the offer's", offer.PolicyID)
	same(&c, "policy_revision", r.PolicyRevision, "the offer's", offer.PolicyRevision)
	if r.Source == wire.FromClient {
		same(&c, "reporter_id", r.ReporterID, "the acceptance's", a.Acceptance.Body.ReporterID)
	}
	return c.faults
}

// CheckIntake compares an intake with the agreement and the report it acknowledges.
func (a *Agreement) CheckIntake(intake *wire.Intake, report *wire.Signed[wire.Report]) wire.Faults {
	var c checks
	a.checkBelongs(&c, intake.Binding, intake.AgreementID)
	same(&c, "the report that the intake names", intake.Ref, "its report", wire.RefTo(report))
	if occurred := report.Body.OccurredAt; occurred > intake.ReceivedAt.Add(wire.Skew) {
		c.fail(wire.BadChronology, "report %q occurred at %s, more than %d seconds after it was received at %s",
			report.Body.EventID, occurred, wire.Skew, intake.ReceivedAt)
	}
	return c.faults
}

// Tip is the last intake of a log. The zero Tip comes before the first.
type Tip struct {
	Sequence wire.Int
	Digest   *wire.Digest
}

// CheckNext requires that intake directly follows the tip.
func (t Tip) CheckNext(intake *wire.Intake) wire.Faults {
	switch {
	case intake.Sequence != t.Sequence+1:
		return wire.Faultf(wire.BadSequence, "the intake is numbered %d, but %d is next", intake.Sequence, t.Sequence+1)
	case !wire.Same(intake.PreviousDigest, t.Digest):
		return wire.Faultf(wire.BadSequence, "intake %d has previous_digest %s, but that of the intake before it is %s",
			intake.Sequence, wire.Encode(intake.PreviousDigest), wire.Encode(t.Digest))
	}
	return nil
}

// DeliveryClaim is the part of a delivery report that its admission must allow.
type DeliveryClaim struct {
	Gateway, RequestID                wire.ID
	Action                            wire.Word
	Purposes                          wire.Words
	StartedAt, OccurredAt, ReceivedAt wire.Time
}

// DeliveryClaimOf takes a report that has a delivery.
func DeliveryClaimOf(r *wire.Report, received wire.Time) DeliveryClaim {
	return DeliveryClaim{
		r.ReporterID, r.Delivery.RequestID, r.Action, r.Purposes, r.Delivery.StartedAt, r.OccurredAt, received,
	}
}

// Check binds a delivery to the admission with its request_id, which is nil if
// there is none. reported says whether that admission already has a report.
func (d *DeliveryClaim) Check(admission *wire.Admission, reported bool) wire.Faults {
	var breach string
	switch {
	case admission == nil || admission.GatewayID != d.Gateway:
		breach = "names no admission of that gateway"
	case reported:
		breach = "names an admission that already has a report"
	case admission.AdmittedAt > d.ReceivedAt:
		breach = "was received before it was admitted"
	case !admission.Actions.Has(d.Action) || !admission.Purposes.HasAll(d.Purposes):
		breach = "has an action or a purpose that was not admitted"
	case d.StartedAt < admission.AdmittedAt.Add(-wire.Skew):
		breach = "started before it was admitted"
	case d.StartedAt > d.OccurredAt:
		breach = "started after it occurred"
	default:
		return nil
	}
	return wire.Faultf(wire.UnboundDelivery, "delivery %q of gateway %q %s", d.RequestID, d.Gateway, breach)
}

// Link is one ref that a report makes, and that must resolve.
type Link struct {
	Ref wire.Ref
	// Missing is the fault if it does not: it also says which member made the ref.
	Missing wire.Code
}

// LinksOf lists every ref of a report. The parent or the session's write is first.
func LinksOf(r *wire.Report) []Link {
	var links []Link
	if r.CopyContext != nil && r.CopyContext.ParentWrite != nil {
		links = append(links, Link{*r.CopyContext.ParentWrite, wire.MissingParent})
	}
	if r.Session != nil {
		links = append(links, Link{r.Session.Write, wire.MissingWrite})
	}
	for _, refs := range [...]wire.Refs{r.RelatedEvents, r.DerivedFrom} {
		for _, ref := range refs {
			links = append(links, Link{ref, wire.MissingRelated})
		}
	}
	return links
}

// NeedsWrite reports whether only a write resolves the link.
func (l Link) NeedsWrite() bool { return l.Missing != wire.MissingRelated }

// Unresolved is the fault of a link from the report event. found says that a
// report has the ref, but is no write.
func (l Link) Unresolved(event wire.ID, found bool) wire.Faults {
	names := map[wire.Code]string{
		wire.MissingParent:  "write %q names parent %s, which %s",
		wire.MissingWrite:   "report %q names write %s, which %s",
		wire.MissingRelated: "report %q names report %s, which %s",
	}[l.Missing]
	if found {
		return wire.WithHint(wire.Hints[wire.RecordMismatch], wire.Faultf(l.Missing, names, event, l.Ref, "is not a write"))
	}
	return wire.Faultf(l.Missing, names, event, l.Ref, "the evidence does not hold")
}

// CheckDepth bounds the chain of writes that ends at event.
func CheckDepth(event wire.ID, depth int) wire.Faults {
	if depth > wire.MaxLineage {
		return wire.Faultf(wire.LineageTooDeep, "write %q ends a chain of %d writes, and the most is %d",
			event, depth, wire.MaxLineage)
	}
	return nil
}
