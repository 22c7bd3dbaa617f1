package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Reporter is the part of an [Agreement] that reports. It grants nothing.
type Reporter interface {
	ReporterID() string
	ServiceTime(context.Context) (time.Time, error)
	Sign(Event) (Report, error)
	Draft(Event) (Report, error)
	Publish(ctx context.Context, jws string) (Acknowledgement, error)
	Flush(context.Context) ([]Acknowledgement, error)
	FlushWith(ctx context.Context, others []string) ([]Acknowledgement, error)
}

// Reporter opens an agreement whose folder need not verify any more, since the duty to report a deletion outlasts that.
// It reads only the receipt in dir, and the offer and acceptance that it names by their digests. It checks no
// signature: whether the agreement still takes reports is for the service to say.
func (c *Client) Reporter(dir string) (Reporter, error) {
	f := c.folder(dir)
	l, r := &loader{folder: f}, new(records)
	r.Offer = load(l, offerFile, wire.ParseDoc[wire.Offer])
	r.Acceptance = load(l, acceptanceFile, parseSigned[wire.Acceptance])
	r.Receipt = load(l, receiptFile, parseSigned[wire.Receipt])
	if l.err != nil {
		return nil, l.err
	}
	receipt := r.Receipt.Body
	if receipt.OfferDigest != r.Offer.Digest || receipt.AcceptanceDigest != r.Acceptance.Digest {
		return nil, fmt.Errorf(
			"the offer or acceptance in %s is not the one that its receipt names; restore it from a copy", dir)
	}
	if err := c.checkOwner(f, &r.Offer.Body); err != nil {
		return nil, err
	}
	r.Binding, r.ID, r.Profile = c.service.Binding, receipt.AgreementID, c.profileOf(&r.Offer.Body)
	// The wrapper keeps a caller from asserting its way to an Agreement that was not verified.
	return struct{ Reporter }{&Agreement{client: c, folder: f, records: r, kept: kept{folder: f}}}, nil
}
