package service

import (
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// collect acknowledges a report, or a list of them. It takes any authentic one that leaves the bundle sound: a late
// one, one beyond the terms and one that contradicts another are all evidence.
func (s *Service) collect(c *call) ([]byte, error) {
	e, err := s.readEvent(c)
	if err != nil {
		return nil, err
	}
	fetchAssets := func(seen watch.Observation) (err error) {
		for _, report := range e.reports {
			if err == nil && report.Body.AssetDigest != nil {
				report.assets, err = s.fetchAssets(c.ctx, seen.Chain, *report.Body.AssetDigest)
			}
		}
		return err
	}
	return s.once(c, e.original, fetchAssets, onAgreement(e.agreement, e.accept))
}

// event is the reports of one request.
type event struct {
	agreement *rules.Agreement
	reports   []*received
	isList    bool
}

// received is one checked report.
type received struct {
	*wire.Signed[wire.Report]
	search storage.IntakeSearch
	assets assetClosure
}

func (s *Service) readEvent(c *call) (*event, error) {
	body, err := bodyOf[api.Event](c)
	if err != nil {
		return nil, err
	}
	e, tokens := &event{isList: len(body.Reports) > 0}, body.Reports
	if e.isList == (body.Report != "") || len(tokens) > api.MaxReports {
		return nil, api.MalformedRequest.Because("give either report_jws, or 1 to %d reports", api.MaxReports)
	}
	if !e.isList {
		tokens = []string{body.Report}
	}
	for _, token := range tokens {
		a, report, err := s.readReport(c, token)
		if err != nil {
			return nil, err
		}
		if e.agreement != nil && e.agreement.ID != a.ID {
			return nil, api.MalformedRequest.Because("the reports of one request must be of one agreement")
		}
		search := storage.IntakeSearch{Agreement: a.ID, Reporter: report.Body.ReporterID, Event: report.Body.EventID}
		e.agreement, e.reports = a, append(e.reports, &received{Signed: report, search: search})
	}
	return e, nil
}

// original is the [replay] of an event whose reports were all received before.
func (e *event) original(rows storage.Reader) ([]byte, error) {
	var intakes []api.Acknowledgement
	for _, report := range e.reports {
		intake, err := report.originalIntake(rows)
		if intake == nil {
			return nil, err
		}
		intakes = append(intakes, api.Acknowledge(intake))
	}
	return e.answer(intakes), nil
}

// accept takes the reports of an event that has no original answer. Some of a list may still have been received.
func (e *event) accept(l *lockedAgreement) (_ []byte, err error) {
	var intakes []api.Acknowledgement
	for _, report := range e.reports {
		var intake *wire.Signed[wire.Intake]
		if e.isList {
			intake, err = report.originalIntake(l.Reader)
		}
		if intake == nil && err == nil {
			intake, err = l.acceptReport(report)
		}
		if err != nil {
			return nil, err
		}
		intakes = append(intakes, api.Acknowledge(intake))
	}
	return e.answer(intakes), nil
}

func (e *event) answer(intakes []api.Acknowledgement) []byte {
	if e.isList {
		return wire.Encode(api.Acknowledgements{List: intakes})
	}
	return wire.Encode(intakes[0])
}

// readReport decodes a report, and makes every check that needs no log, outside the write lock.
func (s *Service) readReport(c *call, token string) (*rules.Agreement, *wire.Signed[wire.Report], error) {
	report, err := recordOf[wire.Report](token)
	if err != nil {
		return nil, nil, err
	}
	a, err := s.callersAgreement(c, report.Body.AgreementID)
	role := report.Body.Source.Role()
	switch {
	case err != nil:
		return nil, nil, err
	case string(role) != string(c.who.role):
		return nil, nil, api.WrongRole.Because("a report whose source is %s needs the role %s",
			report.Body.Source, role)
	case report.Body.ReporterID != c.who.id:
		return nil, nil, api.WrongClient.Because("reporter_id must be this credential's, %q", c.who.id)
	}
	if err := api.Refuse(rules.CheckReportShape(a.Profile, report.Body), a.CheckReport(report.Body)); err != nil {
		return nil, nil, err
	}
	return a, report, s.checkSigner(c.ctx, &report.Envelope, c.who.id, role)
}

// originalIntake returns nil if the report is new.
func (r *received) originalIntake(rows storage.Reader) (*wire.Signed[wire.Intake], error) {
	intake, err := r.search.In(rows)
	if known, err := storage.Found(err); !known {
		return nil, err
	}
	if intake.Body.PayloadDigest != r.Digest {
		return nil, api.Refuse(wire.Faultf(wire.DuplicateRecord, "another report was already received as event %q",
			r.Body.EventID))
	}
	return intake, nil
}

func (l *lockedAgreement) acceptReport(next *received) (*wire.Signed[wire.Intake], error) {
	report := next.Signed
	if report.Body.AssetDigest != nil {
		if err := l.insertAssets(next.assets); err != nil {
			return nil, err
		}
	}
	signer, err := l.signer(wire.KindIntake, l.resource())
	if err != nil {
		return nil, err
	}
	r := report.Body
	lineage, err := l.Resolve(r)
	if err == nil && r.Delivery != nil {
		err = l.CheckDelivery(r, l.At)
	}
	if err != nil {
		return nil, err
	}
	body := wire.Intake{
		Binding: l.Binding, AuthorityDigest: l.cited().Digest, AgreementID: l.ID,
		Sequence: l.Reports + 1, PreviousDigest: l.LastIntake, Ref: wire.RefTo(report), ReceivedAt: l.At,
	}
	// Only a report dated too far ahead can fail this, and time cures that.
	if err := api.Postpone(l.CheckIntake(&body, report)); err != nil {
		return nil, err
	}
	intake, err := sign(l.transaction, signer, body)
	if err != nil {
		return nil, err
	}
	return intake, l.InsertReport(report, intake, lineage)
}
