package service

import (
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// collect acknowledges a report. It takes any authentic one that leaves the bundle sound: a late one, one beyond the
// terms and one that contradicts another are all evidence.
func (s *Service) collect(c *call) ([]byte, error) {
	a, report, err := s.readReport(c)
	if err != nil {
		return nil, err
	}
	var assets assetClosure
	fetchAssets := func(seen watch.Observation) (err error) {
		if report.Body.AssetDigest != nil {
			assets, err = s.fetchAssets(c.ctx, seen.Chain, *report.Body.AssetDigest)
		}
		return err
	}
	return s.once(c, originalIntake(report), fetchAssets, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		if report.Body.AssetDigest != nil {
			if err := l.insertAssets(assets); err != nil {
				return nil, err
			}
		}
		return l.acceptReport(report)
	}))
}

// readReport decodes a report, and makes every check that needs no log, outside the write lock.
func (s *Service) readReport(c *call) (*rules.Agreement, *wire.Signed[wire.Report], error) {
	body, err := bodyOf[api.Event](c)
	if err != nil {
		return nil, nil, err
	}
	report, err := recordOf[wire.Report](body.Report)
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

func originalIntake(report *wire.Signed[wire.Report]) replay {
	r := report.Body
	search := storage.IntakeSearch{Agreement: r.AgreementID, Reporter: r.ReporterID, Event: r.EventID}
	return func(rows storage.Reader) ([]byte, error) {
		intake, err := search.In(rows)
		if known, err := storage.Found(err); !known {
			return nil, err
		}
		if intake.Body.PayloadDigest != report.Digest {
			return nil, api.Refuse(wire.Faultf(wire.DuplicateRecord, "another report was already received as event %q",
				r.EventID))
		}
		return wire.Encode(api.Acknowledge(intake)), nil
	}
}

func (l *lockedAgreement) acceptReport(report *wire.Signed[wire.Report]) ([]byte, error) {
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
	return wire.Encode(api.Acknowledge(intake)), l.InsertReport(report, intake, lineage)
}
