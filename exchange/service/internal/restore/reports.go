package restore

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// keptIntake is a validly signed intake.
type keptIntake struct {
	digest   wire.Digest
	sequence wire.Int
	at       wire.Time
	// lines has one entry for each kept line that also held a report.
	lines []wire.ReportLine
}

func (s *sent) addIntake(record *kept.Record, signed kept.Signed) {
	lines := s.intakes[record.Digest].lines
	if signed.Report != "" {
		lines = append(lines, wire.ReportLine{Report: signed.Report, Intake: signed.Token})
	}
	if admission, err := wire.Decode[wire.Admission](signed.Admission); err == nil {
		s.admissions = append(s.admissions, admission)
	}
	s.intakes[record.Digest] = keptIntake{record.Digest, record.Sequence, record.At, lines}
}

// appendReports appends the kept reports that continue the log, each with its own intake, and so with the time at which
// it was first received. It removes from missing each intake that the log then has.
func (t *target) appendReports(missing map[wire.Digest]keptIntake) error {
	// Two intakes have one number if an earlier restore lost the first. Auditors have since seen the later one.
	inOrder := slices.SortedFunc(maps.Values(missing), func(a, b keptIntake) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(b.at, a.at))
	})
	for _, intake := range inOrder {
		for _, line := range intake.lines {
			if intake.sequence != t.Reports+1 {
				break
			}
			if err := t.appendReport(line); err != nil && !api.IsRefusal(err) {
				return err
			}
		}
		err := requireSame[wire.Intake](t, wire.Reports, intake.sequence, intake.digest)
		if err == nil {
			delete(missing, intake.digest)
		} else if !errors.Is(err, errFork) && !errors.Is(err, store.ErrAbsent) {
			return err
		}
	}
	return nil
}

// appendReport inserts a report and its intake, or refuses them. The intake shows that the service once took that
// payload. So only its signature is checked again, and whatever the store may have lost.
func (t *target) appendReport(line wire.ReportLine) error {
	intake, err := wire.ParseSigned[wire.Intake](line.Intake)
	if err != nil {
		return err
	}
	report, err := wire.ParseSigned[wire.Report](line.Report)
	if err != nil {
		return api.Refuse(wire.Malformed(wire.KindReport, err))
	}
	if err := t.checkPlace(intake); err != nil {
		return err
	}
	r := report.Body
	keys, err := t.tx.Party(r.ReporterID)
	if err != nil {
		return err
	}
	parties, faults := rules.NewParties(keys, nil, rules.OriginAnchors{})
	forged := parties.Verify(&report.Envelope, r.ReporterID, r.Source.Role())
	if err := api.Refuse(faults, forged, t.CheckIntake(intake.Body, report)); err != nil {
		return err
	}
	lineage, err := t.Resolve(r)
	if err == nil && r.Delivery != nil {
		err = t.restoreAdmissionOf(r, intake.Body.ReceivedAt)
	}
	if err == nil && r.Delivery != nil {
		err = t.CheckDelivery(r, intake.Body.ReceivedAt)
	}
	if err == nil && r.AssetDigest != nil {
		err = t.restoreAssets(*r.AssetDigest)
	}
	if err != nil {
		return err
	}
	t.tx.At = max(t.tx.At, intake.Body.ReceivedAt)
	return t.InsertReport(report, intake, lineage)
}

// checkPlace refuses an intake that cannot be the next of the log.
func (t *target) checkPlace(intake *wire.Signed[wire.Intake]) error {
	var previous wire.Time
	if t.Reports > 0 {
		last, err := storage.RecordAt[wire.Intake](t.Agreement, wire.Reports, t.Reports)
		if err != nil {
			return err
		}
		previous = last.Body.ReceivedAt
	}
	if !mayFollow(t, wire.Reports, intake, previous) {
		return api.Refuse(wire.Faultf(wire.BadChronology, "its signer or its time would make the bundle faulty"))
	}
	return api.Refuse(rules.Tip{Sequence: t.Reports, Digest: t.LastIntake}.CheckNext(intake.Body))
}

func (t *target) restoreAssets(digest wire.Digest) error {
	assets, err := t.restorer.Assets(t.tx.Ctx, t.tx.Chain, digest)
	if err != nil {
		return err
	}
	for _, asset := range assets {
		if err := t.tx.InsertAsset(asset); err != nil {
			return err
		}
	}
	return nil
}
