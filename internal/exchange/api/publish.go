package api

import (
	"cmp"
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Published is a report as it was sent, with its verified intake.
type Published struct {
	Report *wire.Signed[wire.Report]
	Intake *wire.Signed[wire.Intake]
}

// Publish sends one agreement's reports to the collector, in one request. A draft is first signed by signer. Beside an
// error, it returns the reports that it has signed, each with its intake if that verifies.
func (c *Client) Publish(
	ctx context.Context, w *watch.Watch, signer wire.Signer, reports ...*wire.Signed[wire.Report],
) (published []Published, err error) {
	var tokens []string
	for _, report := range reports {
		report, err := wire.Complete(signer, report)
		if err != nil {
			return published, err
		}
		published, tokens = append(published, Published{Report: report}), append(tokens, report.Token)
	}
	seen, err := ObserveOnce(ctx, w)
	if err != nil {
		return published, err
	}
	call := Call{Route: "events", Seen: seen, Capability: wire.ReceiveEvents, Resource: reports[0].Body.ResourceURL}
	replies, err := c.postEvents(ctx, call, tokens)
	if err != nil {
		return published, err
	}
	var firstErr error
	for i, reply := range replies {
		published[i].Intake, err = c.intakeOf(ctx, w, seen, published[i].Report, reply)
		firstErr = cmp.Or(firstErr, err)
	}
	return published, firstErr
}

// postEvents returns one acknowledgement for each report.
func (c *Client) postEvents(ctx context.Context, call Call, reports []string) ([]Acknowledgement, error) {
	if len(reports) == 1 {
		call.Body = wire.Encode(Event{Report: reports[0]})
		reply, err := Ask[Acknowledgement](ctx, c, call)
		if err != nil {
			return nil, err
		}
		return []Acknowledgement{*reply}, nil
	}
	call.Body = wire.Encode(Event{Reports: reports})
	reply, err := Ask[Acknowledgements](ctx, c, call)
	if err != nil {
		return nil, err
	}
	if len(reply.List) != len(reports) {
		return nil, Distrust("service's reply",
			wire.Faultf(wire.RecordMismatch, "it acknowledges %d of %d reports", len(reply.List), len(reports)))
	}
	return reply.List, nil
}

// intakeOf verifies that an acknowledgement is of that report.
func (c *Client) intakeOf(
	ctx context.Context, w *watch.Watch, seen watch.Observation, report *wire.Signed[wire.Report], reply Acknowledgement,
) (*wire.Signed[wire.Intake], error) {
	scope := rules.Scope{Binding: c.Binding, Resource: report.Body.ResourceURL}
	intake, err := Verified[wire.Intake](ctx, w, seen, reply.Intake, scope)
	if err != nil {
		return nil, err
	}
	if Acknowledge(intake) != reply {
		return nil, Distrust("intake",
			wire.Faultf(wire.RecordMismatch, "the acknowledgement does not repeat its intake"))
	}
	agreement := rules.Agreement{Binding: c.Binding, ID: report.Body.AgreementID}
	if err := Distrust("intake", agreement.CheckIntake(intake.Body, report)); err != nil {
		return nil, err
	}
	return intake, nil
}
