package metrics_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Each script is played at a rule's last harmless second, and one second later.
func TestEachGapAtItsEdge(t *testing.T) {
	restarted := func(excess time.Duration) []metrics.Gap {
		return []metrics.Gap{{Kind: metrics.RetentionRestarted, Seconds: int64(excess / second)}}
	}
	for name, c := range map[string]struct {
		play          func(s *stage, over time.Duration)
		before, after []metrics.Gap
	}{
		"three deliveries and one retrieval": {func(s *stage, over time.Duration) {
			s.Send(s.Deliver(), s.Deliver(), s.Deliver(), s.Retrieve())
			s.Send(s.End(s.open("a", nil))) // a write is no retrieval
			s.Wait(due + over)
		}, nil, []metrics.Gap{{Kind: metrics.RetrievalUnreported, Count: 2}}},
		"an end that is dated in time, and arrives once it is overdue": {func(s *stage, over time.Duration) {
			end := s.End(s.open("a", nil))
			s.Wait(terms.Retention + due + over)
			s.Send(end)
		}, nil, []metrics.Gap{{Kind: metrics.EndReportedLate, Count: 1}}},
		"overlapping acquisitions": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(time.Hour)
			b := s.open("b", nil)
			s.Wait(time.Hour)
			s.Send(s.End(a))
			s.Wait(terms.Retention - 2*time.Hour + over)
			s.Send(s.End(b))
		}, nil, restarted(second)},
		"custody that touches joins, and a second's break parts it": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(time.Hour)
			s.Send(s.End(a))
			s.Wait(over)
			b := s.open("b", nil)
			s.Wait(terms.Retention)
			s.Send(s.End(b))
		}, restarted(time.Hour), nil},
		"one acquisition kept too long is a finding instead": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(over)
			b := s.open("b", nil)
			s.Wait(terms.Retention + time.Hour - over)
			s.Send(s.End(a), s.End(b))
		}, nil, restarted(time.Hour)},
		"an unresolved copy joins nothing": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(time.Hour)
			b := s.open("b", nil)
			s.Send(s.End(a))
			if over > 0 {
				s.Send(s.End(a))
			}
			s.Wait(terms.Retention)
			s.Send(s.End(b))
		}, restarted(time.Hour), nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			for over, want := range [][]metrics.Gap{c.before, c.after} {
				s.next()
				c.play(s, time.Duration(over)*second)
				if got := must(metrics.Of(s.evidence(), time.Time{})).Gaps; got == nil || !slices.Equal(got, want) {
					t.Errorf("%d s over: got %#v, want %v", over, got, want)
				}
			}
		})
	}
}

func TestCopiesComeInTheOrderOfTheirEventIDs(t *testing.T) {
	s := newStage(t)
	silent := s.open("c", nil)
	s.Wait(time.Hour)
	child := s.open("a", silent)
	twice := s.open("d", nil)
	s.Send(s.Write("b", nil), s.End(twice), s.End(twice))
	s.Wait(terms.Retention)
	s.Send(s.End(child))
	s.Wait(day)

	later := noon.Add(time.Hour)
	deadline := noon.Add(terms.Retention)
	ended := later.Add(terms.Retention)
	want := []metrics.Copy{
		{EventID: "a", CopyID: "a", State: metrics.CopyEnded, AcquiredAt: noon, Deadline: deadline, StartedAt: later, EndedAt: ended, LastAt: ended, SecondsOver: 3600},
		{EventID: "b", CopyID: "b", State: metrics.CopyUnstarted, AcquiredAt: later, Deadline: ended, LastAt: later, SecondsOverdue: 86400},
		{EventID: "c", CopyID: "c", State: metrics.CopyOpen, AcquiredAt: noon, Deadline: deadline, StartedAt: noon, LastAt: noon, SecondsOverdue: 90000},
		{EventID: "d", CopyID: "d", State: metrics.CopyUnresolved, AcquiredAt: later, Deadline: ended, StartedAt: later, EndedAt: later, LastAt: later},
	}
	if got := slices.Collect(must(metrics.Measure(s.evidence(), time.Time{})).Copies()); !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOnlyVerifiedEvidenceIsMeasured(t *testing.T) {
	for _, subject := range []metrics.Subject{nil, (*verify.Evidence)(nil), new(verify.Evidence)} {
		if _, err := metrics.Measure(subject, time.Time{}); err == nil {
			t.Errorf("%#v was measured", subject)
		}
	}
}

func BenchmarkOfAThousandReports(b *testing.B) {
	s := newStage(b)
	for i := range 250 {
		write := s.open(fmt.Sprint("copy-", i), nil)
		s.Wait(time.Minute)
		s.Send(s.Checkpoint(write))
		s.Wait(time.Minute)
		s.Send(s.End(write))
	}
	evidence := s.evidence()
	b.ReportAllocs()
	for b.Loop() {
		must(metrics.Of(evidence, time.Time{}))
	}
}
