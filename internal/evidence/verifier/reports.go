package verifier

import (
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

func (s *segment) checkReports(lines [][]byte) func() {
	builder := claims.NewBuilder(len(lines))
	builder.File, builder.Withdrawn = s.Listed, s.withdrawn
	var batch [batchLines]reportLine
	for base := 0; base < len(lines); base += batchLines {
		count := min(batchLines, len(lines)-base)
		for i := range count {
			batch[i] = s.parseReportLine(base+i, lines[base+i])
		}
		s.settle()
		for i := range count {
			s.indexReportLine(builder, base+i, batch[i])
		}
	}
	return s.takeReports(builder.Finish())
}

func (s *segment) parseReportLine(index int, text []byte) (line reportLine) {
	facts := &s.logs.facts
	tokens := decodeLine[wire.ReportLine](s, index, text)
	if tokens == nil {
		return line
	}
	if line.report = parseRecord[wire.Report](s, index, tokens.Report); line.report != nil {
		report := line.report.Body
		if faults := rules.CheckReportShape(facts.Agreement.Profile, report); len(faults) > 0 {
			s.fail(index, faults)
			line.report = nil
		} else {
			key, faults := facts.Parties.Key(report.ReporterID, report.Source.Role(), line.report.Kid)
			s.fail(index, faults)
			line.reportSig = s.expect(index, &line.report.Envelope, key)
		}
	}
	if line.intake = parseRecord[wire.Intake](s, index, tokens.Intake); line.intake != nil {
		line.intakeSig = s.expectAuthorized(index, &line.intake.Envelope, line.intake.Body.Cite(), facts.Agreement.Scope())
	}
	return line
}

// indexReportLine needs the line's signatures to be settled.
func (s *segment) indexReportLine(builder *claims.Builder, index int, line reportLine) {
	agreement := s.logs.facts.Agreement
	hasReport := line.report != nil && !line.reportSig.forged()
	hasIntake := line.intake != nil && !line.intakeSig.forged()

	previous := builder.Last
	if builder.Last = nil; hasIntake {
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

// takeReports returns the second stage for a segment, new or reused.
func (s *segment) takeReports(indexed *claims.Segment) func() {
	l := s.logs
	s.withdrawn = indexed.Withdrawn
	return func() {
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
