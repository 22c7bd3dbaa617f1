package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// reportLine is one line of the reports log. A malformed record is nil.
type reportLine struct {
	report               *wire.Signed[wire.Report]
	intake               *wire.Signed[wire.Intake]
	reportSig, intakeSig *signature
}

func (s *segment) checkReports(lines [][]byte) {
	s.takeIn = s.takeReports
	if len(lines) == 0 {
		s.checked.Reports = s.earlier.Reports
		return
	}
	var builder *claims.Builder
	if s.earlier.Reports == nil {
		builder = claims.NewBuilder(len(lines))
	} else {
		builder = s.earlier.Reports.Extend(len(lines))
	}
	builder.File = s.Listed
	var parsed [batchLines]reportLine
	for batch := range slices.Chunk(lines, batchLines) {
		first := builder.Len()
		for i, line := range batch {
			parsed[i] = s.parseReportLine(first+i, line)
		}
		s.settle()
		for i := range batch {
			s.indexReportLine(builder, first+i, parsed[i])
		}
	}
	s.checked.Reports = builder.Finish()
}

func (s *segment) parseReportLine(index int, text []byte) (line reportLine) {
	facts := &s.logs.facts
	tokens := decodeLine[wire.ReportLine](s, index, text)
	if tokens == nil {
		return line
	}
	line.report = parseRecord[wire.Report](s, index, tokens.Report)
	if line.report != nil {
		report := line.report.Body
		if faults := rules.CheckReportShape(facts.Agreement.Profile, report); len(faults) > 0 {
			s.fail(index, faults)
			line.report = nil
		} else {
			key, faults := facts.Parties.Key(report.ReporterID, report.Source.Role(), line.report.Kid)
			s.fail(index, faults)
			line.reportSig = s.expect(index, &line.report.Envelope, key, 0)
		}
	}
	line.intake = parseRecord[wire.Intake](s, index, tokens.Intake)
	if line.intake != nil {
		line.intakeSig = s.expectAuthorized(index, &line.intake.Envelope, line.intake.Body.Cite(), facts.Agreement.Scope())
		if line.reportSig != nil {
			line.reportSig.at = line.intake.Body.ReceivedAt
		}
	}
	return line
}

// indexReportLine needs the line's signatures to be settled.
func (s *segment) indexReportLine(builder *claims.Builder, index int, line reportLine) {
	agreement := s.logs.facts.Agreement
	hasReport := line.report != nil && !line.reportSig.forged()
	hasIntake := line.intake != nil && !line.intakeSig.forged()

	previous := builder.Last
	builder.Last = nil
	if hasIntake {
		if index == 0 {
			builder.First = line.intake.Body
		} else if previous != nil {
			s.fail(index, previous.CheckNext(line.intake.Body))
		}
		builder.Last = &rules.Tip{Sequence: line.intake.Body.Sequence, Digest: new(line.intake.Digest)}
	}
	if hasReport {
		s.fail(index, agreement.CheckReport(line.report.Body))
	}
	switch {
	case hasReport && hasIntake:
		s.fail(index, agreement.CheckIntake(line.intake.Body, line.report))
		builder.Add(line.report, line.intake, agreement)
	case hasReport:
		builder.AddUnreadable(wire.RefTo(line.report))
	case hasIntake:
		builder.AddUnreadable(line.intake.Body.Ref)
	default:
		builder.AddUnreadable(wire.Ref{})
	}
}

func (s *segment) takeReports() {
	l, indexed := s.logs, s.checked.Reports
	if l.tip != nil && indexed.First != nil {
		l.addAtPosition(wire.Reports, s.position(0), l.tip.CheckNext(indexed.First))
	}
	l.tip = indexed.Last
	l.facts.Reports.Append(indexed, func(position, earlier int) {
		ref := l.facts.Reports.At(position).Ref()
		l.addAtPosition(wire.Reports, position, wire.Faultf(wire.DuplicateRecord,
			"reporter %q already used the event_id %q, in report %d", ref.ReporterID, ref.EventID, earlier+1))
	})
	for index := range indexed.Len() {
		l.takeReport(s.position(index))
	}
}

func (l *logs) takeReport(position int) {
	report := l.facts.Reports.At(position)
	if report.Kind == claims.Unreadable {
		l.state[wire.Reports].lossy = true
		l.unnamedReport = l.unnamedReport || report.EventID() == ""
		return
	}
	l.checkTime(wire.Reports, position, report.ReceivedAt)
	if asset := report.Asset(); asset != nil {
		l.addAtPosition(wire.Reports, position, l.reachAsset(*asset))
	}
	if report.Kind.IsDelivery() && l.complete(wire.Admissions) {
		l.addAtPosition(wire.Reports, position, l.bindDelivery(position, report))
	}
}

func (l *logs) bindDelivery(position int, report claims.Report) wire.Faults {
	delivery, _ := report.Delivered()
	found := l.facts.Admissions.Find(delivery.RequestID)
	if found == claims.None {
		return delivery.Check(nil, false)
	}
	admission, earlier := l.facts.Admissions.At(found)
	faults := delivery.Check(&admission, earlier != claims.None)
	if len(faults) == 0 {
		l.facts.Admissions.SetReport(found, position)
	}
	return faults
}
