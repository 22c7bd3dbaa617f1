package cases

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Log has the times of a snapshot's records, which an archive's rows do not hold.
type Log struct {
	reportDeadline wire.Seconds
	reports        map[string][]report     // by event id
	lifecycles     map[string][]kept.Claim // by the event id of their write
	// admittedAt is by request id, and paidAt by payment id.
	admittedAt, paidAt map[string]wire.Time
}

type report struct {
	kept.Claim
	receivedAt wire.Time
}

func newLog(reportDeadline wire.Seconds) *Log {
	return &Log{
		reportDeadline: reportDeadline, reports: map[string][]report{}, lifecycles: map[string][]kept.Claim{},
		admittedAt: map[string]wire.Time{}, paidAt: map[string]wire.Time{},
	}
}

func (l *Log) add(r report) {
	l.reports[string(r.EventID)] = append(l.reports[string(r.EventID)], r)
	if r.Type.IsLifecycle() {
		l.lifecycles[string(r.About)] = append(l.lifecycles[string(r.About)], r.Claim)
	}
}

// logOf has only what an outage needs: the reports that came late.
func logOf(facts *claims.Facts) *Log {
	due, _ := facts.Agreement.Due()
	l := newLog(due)
	for position := range facts.Reports.Len() {
		indexed := facts.Reports.At(position)
		r := report{kept.Claim{EventID: indexed.EventID(), OccurredAt: indexed.OccurredAt}, indexed.ReceivedAt}
		if indexed.Kind == claims.Ended {
			r.Type = wire.StorageEnded
		}
		if l.secondsLate(r) > 0 {
			l.add(r)
		}
	}
	return l
}

// ReadLog reads a stored snapshot's lines. They were verified at import, so it takes only the
// members that it needs, which costs a small part of verifying them again.
func ReadLog(s *blobs.Snapshot, reportDeadline wire.Seconds) (*Log, error) {
	l := newLog(reportDeadline)
	readers := map[wire.Section]func(line []byte) bool{
		wire.Reports: l.readReport, wire.Admissions: l.readAdmission, wire.Payments: l.readPayment,
	}
	for _, listed := range s.Body.Members {
		read := readers[wire.PlaceOf(listed.Path).Section]
		if read == nil {
			continue
		}
		segment, err := s.Member(listed)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(segment) {
			if !read(line) {
				return nil, storage.Lost(listed.Path)
			}
		}
	}
	return l, nil
}

func (l *Log) readReport(line []byte) bool {
	var tokens wire.ReportLine
	var intake struct {
		ReceivedAt wire.Time `json:"received_at"`
	}
	if json.Unmarshal(line, &tokens) != nil || !readPayload(tokens.Intake, &intake) {
		return false
	}
	payload, _, _ := storage.Detach(tokens.Report)
	claim, err := kept.ParseClaim(payload)
	l.add(report{claim, intake.ReceivedAt})
	return err == nil
}

func (l *Log) readAdmission(line []byte) bool {
	var admission wire.Admission
	err := json.Unmarshal(line, &admission)
	l.admittedAt[string(admission.RequestID)] = admission.AdmittedAt
	return err == nil
}

func (l *Log) readPayment(line []byte) bool {
	var tokens wire.PaymentLine
	var payment wire.Payment
	ok := json.Unmarshal(line, &tokens) == nil && readPayload(tokens.Payment, &payment)
	l.paidAt[string(payment.PaymentID)] = payment.IssuedAt
	return ok
}

func readPayload(token string, into any) bool {
	payload, _, ok := storage.Detach(token)
	return ok && json.Unmarshal(payload, into) == nil
}

func (l *Log) dueAt(r report) wire.Time { return r.OccurredAt.Add(l.reportDeadline) }

func (l *Log) secondsLate(r report) int64 { return int64(r.receivedAt - l.dueAt(r)) }

func isOfLateReports(kind string) bool {
	return kind == string(metrics.ReportLate) || kind == string(metrics.EndReportedLate)
}

// lateReports returns those behind an issue, the first to be due first. The gap does not say which
// deletions it counts, so it takes every one that came late.
func (l *Log) lateReports(issue Issue) (late []report) {
	if issue.Kind == string(metrics.ReportLate) {
		for _, r := range l.reports[issue.Subject] {
			if l.secondsLate(r) == issue.Item.Seconds {
				late = append(late, r)
			}
		}
		return late
	}
	for _, reports := range l.reports {
		for _, r := range reports {
			if r.Type == wire.StorageEnded && l.secondsLate(r) > 0 {
				late = append(late, r)
			}
		}
	}
	slices.SortFunc(late, func(a, b report) int {
		return cmp.Or(cmp.Compare(a.OccurredAt, b.OccurredAt), cmp.Compare(a.EventID, b.EventID))
	})
	return late
}

// IsDatedByLog reports whether only [Log.Date] can tell when an issue of a kind happened.
func IsDatedByLog(kind string) bool {
	return isOfLateReports(kind) || slices.Contains([]metrics.FindingKind{
		metrics.OutsideScope, metrics.UsedAfterExpiry, metrics.DeliveryUnreported, metrics.PaidAfterMandate,
	}, metrics.FindingKind(kind))
}

// Date returns when such an issue happened, or 0 if the log lacks its record.
func (l *Log) Date(issue Issue) wire.Time {
	switch {
	case isOfLateReports(issue.Kind):
		if late := l.lateReports(issue); len(late) > 0 {
			return l.dueAt(late[0])
		}
	case issue.Kind == string(metrics.DeliveryUnreported):
		return l.admittedAt[issue.Subject]
	case issue.Kind == string(metrics.PaidAfterMandate):
		return l.paidAt[issue.Subject]
	case len(l.reports[issue.Subject]) > 0:
		return l.reports[issue.Subject][0].OccurredAt
	}
	return 0
}
