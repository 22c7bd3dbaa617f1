package agent

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Ref names one exact report.
type Ref struct {
	ReporterID    string `json:"reporter_id"`
	EventID       string `json:"event_id"`
	PayloadDigest string `json:"payload_digest"`
}

// Event is a claim to report: docs/format.md, section 7, gives the meaning of each member. Times are rounded down to
// whole seconds.
type Event struct {
	EventID     string    // random if empty
	Type        string    // action.completed if empty
	Action      string    // need not have been agreed: a breach is reported like any use
	Purposes    []string  // the agreed ones if empty
	OccurredAt  time.Time // now if zero
	Related     []Ref
	AssetDigest string // only with assets, as is DerivedFrom
	DerivedFrom []Ref
	Copy        *Copy    // of a write, with storage
	Session     *Session // of a storage.* type
}

// Copy describes the copy that a write made.
type Copy struct {
	CopyID        string
	Parent        *Ref // the write that it was copied from, if any
	AcquiredAt    time.Time
	ContentDigest string
	Bytes         int64
	Medium        string // disk or memory
}

// Session ties a storage.* report to its write.
type Session struct {
	SessionID string
	Write     Ref
}

// Report is a signed report. Every retry must send the same JWS.
type Report struct {
	Ref
	JWS string `json:"report_jws"`
}

// Acknowledgement is a verified intake.
type Acknowledgement struct {
	Ref
	Sequence   int64     `json:"sequence"`
	ReceivedAt time.Time `json:"received_at"`
	IntakeJWS  string    `json:"intake_jws"`
}

func refOf(ref wire.Ref) Ref {
	return Ref{string(ref.ReporterID), string(ref.EventID), ref.PayloadDigest.String()}
}

// converter gathers the errors of turning an Event into a record.
type converter struct{ errs []error }

func (c *converter) digest(text string) wire.Digest {
	digest, err := wire.Parse[wire.Digest](text)
	c.errs = append(c.errs, err)
	return digest
}

func (c *converter) ref(ref Ref) wire.Ref {
	return wire.Ref{
		ReporterID: wire.ID(ref.ReporterID), EventID: wire.ID(ref.EventID), PayloadDigest: c.digest(ref.PayloadDigest),
	}
}

func (c *converter) refs(refs []Ref) (converted wire.Refs) {
	for _, ref := range refs {
		converted = append(converted, c.ref(ref))
	}
	return converted
}

func (a *Agreement) reportOf(event Event) (wire.Report, error) {
	var c converter
	r, offer := a.records, &a.records.Offer.Body
	report := wire.Report{
		Binding: r.Binding, AgreementID: r.ID, ReporterID: r.Acceptance.Body.ReporterID, Source: wire.FromClient,
		ResourceURL: offer.ResourceURL, PolicyID: offer.PolicyID, PolicyRevision: offer.PolicyRevision,
		EventProfile: r.Profile.Selector(),
		EventID:      wire.ID(cmp.Or(event.EventID, rand.Text())),
		EventType:    cmp.Or(wire.EventType(event.Type), wire.ActionCompleted),
		OccurredAt:   wire.TimeOf(event.OccurredAt), Action: wire.Word(event.Action),
		Purposes: api.Words(event.Purposes), RelatedEvents: c.refs(event.Related),
		DerivedFrom: c.refs(event.DerivedFrom),
	}
	if event.OccurredAt.IsZero() {
		report.OccurredAt = a.client.now()
	}
	if len(event.Purposes) == 0 {
		report.Purposes = offer.Purposes
	}
	if event.AssetDigest != "" {
		report.AssetDigest = new(c.digest(event.AssetDigest))
	}
	if made := event.Copy; made != nil {
		report.CopyContext = &wire.CopyContext{
			CopyID: wire.ID(made.CopyID), AcquiredAt: wire.TimeOf(made.AcquiredAt),
			ContentDigest: c.digest(made.ContentDigest), Bytes: wire.Int(made.Bytes), Medium: wire.Medium(made.Medium),
		}
		if made.Parent != nil {
			report.CopyContext.ParentWrite = new(c.ref(*made.Parent))
		}
	}
	if session := event.Session; session != nil {
		report.Session = &wire.Session{SessionID: wire.ID(session.SessionID), Write: c.ref(session.Write)}
	}
	return report, errors.Join(c.errs...)
}

// CheckAgreed says which action or purpose of an event was not agreed. Such an event can still be reported, and is then
// a signed breach for good.
func (a *Agreement) CheckAgreed(event Event) error {
	offer := &a.records.Offer.Body
	var outside []string
	if !offer.Actions.Has(wire.Word(event.Action)) {
		outside = append(outside,
			fmt.Sprintf("the action %s is not among the agreed %v", wire.Quote(event.Action), offer.Actions))
	}
	for _, purpose := range event.Purposes {
		if !offer.Purposes.Has(wire.Word(purpose)) {
			outside = append(outside,
				fmt.Sprintf("the purpose %s is not among the agreed %v", wire.Quote(purpose), offer.Purposes))
		}
	}
	if len(outside) == 0 {
		return nil
	}
	return errors.New(strings.Join(outside, ", and "))
}

// Sign makes a report, and neither keeps nor sends it. The same Event, with its id and time given, always has the same
// payload digest.
func (a *Agreement) Sign(event Event) (Report, error) { return a.makeReport(event, wire.Sign) }

// Draft is [Agreement.Sign] that never waits for the key. Unless that is an [crypto/ecdsa.PrivateKey], the report's
// signature is left blank, and [Agreement.Publish] makes it.
func (a *Agreement) Draft(event Event) (Report, error) { return a.makeReport(event, wire.Draft) }

// Measure returns the length of an event's signed report, without signing it.
func (a *Agreement) Measure(event Event) (int, error) {
	blank, err := a.makeReport(event, func(signer wire.Signer, body wire.Report) (*wire.Signed[wire.Report], error) {
		signer.Key = struct{ crypto.Signer }{signer.Key} // a draft waits for any key that is not seen to be in memory
		return wire.Draft(signer, body)
	})
	return len(blank.JWS), err
}

func (a *Agreement) makeReport(
	event Event, sign func(wire.Signer, wire.Report) (*wire.Signed[wire.Report], error),
) (Report, error) {
	if a.records.Profile.Storage && wire.Word(event.Action) == wire.Store && event.Copy == nil && event.Session == nil {
		return Report{}, errors.New("under a storage agreement a copy is reported from its making to its end; " +
			"keep it with `odexa-evidence custody store`, which does that")
	}
	body, err := a.reportOf(event)
	if err != nil {
		return Report{}, fmt.Errorf("in the report, the digest %w", err)
	}
	report, err := sign(a.client.signer, body)
	if err != nil {
		return Report{}, fmt.Errorf("in the report, %w", err)
	}
	return Report{refOf(wire.RefTo(report)), report.Token}, a.checkOwn(report.Body)
}

func (a *Agreement) checkOwn(report *wire.Report) error {
	if faults := append(rules.CheckReportShape(a.records.Profile, report), a.records.CheckReport(report)...); len(faults) > 0 {
		return fmt.Errorf("that is no report of this agreement: %s", faults[0].Message)
	}
	return nil
}

// Publish sends a report to the appointed collector, verifies the intake and keeps it. A signed report goes byte for
// byte, and a draft is signed first. After an error the report may or may not have been received; sending it again is
// safe, and gives the original intake. An exchange.Problem that is not Retryable says that something must change first.
//
// If the answer shows that the service has lost reports which it had acknowledged, those are sent again.
func (a *Agreement) Publish(ctx context.Context, jws string) (Acknowledgement, error) {
	ctx = api.Operation(ctx)
	acknowledgement, showsLoss, err := a.publish(ctx, jws)
	if !showsLoss {
		return acknowledgement, err
	}
	_, resendErr := a.Resend(ctx)
	if err == nil {
		// This report has arrived. If the others have not, the next flush tries again.
		return acknowledgement, nil
	}
	if resendErr != nil && !api.AboutRecord(resendErr) {
		return Acknowledgement{}, resendErr
	}
	acknowledgement, _, err = a.publish(ctx, jws)
	return acknowledgement, err
}

// publish sends one report. showsLoss says that the service lacks a kept report which this one names, or has given this
// one the place of a kept one.
func (a *Agreement) publish(ctx context.Context, jws string) (_ Acknowledgement, showsLoss bool, _ error) {
	sent, showsLoss, err := a.publishAll(ctx, []string{jws})
	if err != nil {
		return Acknowledgement{}, showsLoss, err
	}
	return sent[0], showsLoss, nil
}

// publishAll is publish for reports that go in one request, and are taken all or none.
func (a *Agreement) publishAll(ctx context.Context, tokens []string) (sent []Acknowledgement, showsLoss bool, _ error) {
	var reports []*wire.Signed[wire.Report]
	for _, jws := range tokens {
		report, err := wire.ParseSigned[wire.Report](jws)
		if err != nil {
			return nil, false, fmt.Errorf("that is not a signed report: %w", err)
		}
		if err := a.checkOwn(report.Body); err != nil {
			return nil, false, err
		}
		reports = append(reports, report)
	}
	service := a.client.service
	published, err := service.Publish(ctx, a.folder.watch, a.client.signer, reports...)
	// An intake that verifies is evidence, even in an answer whose others do not.
	published = slices.DeleteFunc(published, func(p api.Published) bool { return p.Intake == nil })
	if len(published) == 0 {
		return nil, api.AboutRecord(err) && a.namesKeptReport(reports[0].Body, err), err
	}
	showsLoss, keepErr := a.kept.addIntakes(ctx, published, service.Fingerprint())
	if err := errors.Join(err, keepErr); err != nil {
		return nil, false, err
	}
	for _, p := range published {
		sent = append(sent, acknowledgementOf(p.Intake))
	}
	return sent, showsLoss, nil
}

func acknowledgementOf(intake *wire.Signed[wire.Intake]) Acknowledgement {
	body := intake.Body
	return Acknowledgement{refOf(body.Ref), int64(body.Sequence), body.ReceivedAt.Std(), intake.Token}
}
