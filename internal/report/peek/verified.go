package peek

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

var errChanged = errors.New("the bundle changed while it was being read; try again")

// VerifiedEvents returns the reports that have an event id. Evidence keeps no
// record's bytes, so it reads the bundle again, and compares what it finds with
// the digests that were verified.
func VerifiedEvents(
	ctx context.Context, src verify.Source, evidence *verify.Evidence, eventID string,
) ([]Event, error) {
	type digests struct{ report, intake wire.Digest }
	verified := map[digests]bool{}
	query := Query{Event: eventID}
	reports := sealed.Open(evidence).Reports
	for position := range reports.Len() {
		report := reports.At(position)
		if string(report.EventID()) != eventID {
			continue
		}
		member, _ := wire.Reports.Locate(position)
		query.Members = append(query.Members, member)
		verified[digests{report.Digest, report.IntakeDigest}] = true
	}
	if len(verified) == 0 {
		return nil, nil
	}
	found, err := Read(ctx, src, query)
	if err != nil {
		return nil, err
	}
	if len(found.Events) == 0 {
		return nil, errChanged
	}
	for _, event := range found.Events {
		if event.Intake == nil || !verified[digests{event.Report.Digest, event.Intake.Digest}] {
			return nil, errChanged
		}
	}
	return found.Events, nil
}
