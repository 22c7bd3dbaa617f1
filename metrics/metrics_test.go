package metrics_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const (
	second = time.Second
	day    = 24 * time.Hour
	due    = 5 * time.Minute
)

var (
	noon  = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	terms = fixtures.Terms{Access: day, Use: 12 * day, Retention: 10 * day, ReportDeadline: due}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stage plays agreements one after another on one provider.
type stage struct {
	*fixtures.Provider
	*fixtures.Agreement
	t       testing.TB
	dir, id string
	played  int
}

func newStage(t testing.TB) *stage {
	s := &stage{t: t, dir: t.TempDir()}
	s.Provider = must(fixtures.NewProvider(t.Context(), s.dir, "storage-free", noon))
	t.Cleanup(func() { s.Close() })
	s.next()
	return s
}

func (s *stage) next() {
	s.played++
	s.id = fmt.Sprint(s.played)
	s.Agreement = s.Agree(s.id, terms)
}

// open reports a write and its start.
func (s *stage) open(name string, parent *fixtures.Report) *fixtures.Report {
	write := s.Write(name, parent)
	s.Send(write, s.Start(write))
	return write
}

func (s *stage) evidence() *verify.Evidence {
	path := filepath.Join(s.dir, "bundle")
	must(0, s.Export(s.id, path))
	src := must(bundle.Open(path))
	defer func() { must(0, errors.Join(src.Close(), os.Remove(path))) }()
	return must(verify.Bundle(s.t.Context(), src, must(trust.Load(filepath.Join(s.dir, "trust.json"))), verify.Options{}))
}

// digest is the retention verdict, the unresolved copies and the findings.
func digest(f *metrics.Figures) string {
	parts := []string{string(f.Storage.Retention)}
	for _, u := range f.Unresolved {
		parts = append(parts, u.EventID+":"+strings.Join(u.Reasons, "+"))
	}
	for _, finding := range f.Findings {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%d", finding.Kind, finding.Seconds+finding.Count), "=0"))
	}
	return strings.Join(parts, " ")
}

// Each script is played at a rule's last harmless second, and one second later.
func TestEachFindingAtItsEdge(t *testing.T) {
	for name, c := range map[string]struct {
		play          func(s *stage, over time.Duration)
		before, after string
	}{
		"report_late": {func(s *stage, over time.Duration) {
			report := s.Retrieve()
			s.Wait(due + over)
			s.Send(report)
		}, "nothing_reported", "nothing_reported report_late=1"},
		"used_after_expiry": {func(s *stage, over time.Duration) {
			s.Wait(terms.Use - second + over)
			s.Send(s.Retrieve())
		}, "nothing_reported", "nothing_reported used_after_expiry"},
		"delivery_unreported": {func(s *stage, over time.Duration) {
			s.Deliver()
			s.Wait(due + over)
		}, "nothing_reported", "nothing_reported delivery_unreported"},
		"start_missing": {func(s *stage, over time.Duration) {
			s.Send(s.Write("a", nil))
			s.Wait(due + over)
		}, "pending", "pending start_missing"},
		"acquired after expiry": {func(s *stage, over time.Duration) {
			s.Wait(terms.Access + time.Minute + over)
			s.Send(s.End(s.open("a", nil)))
		}, "within", "within acquired_outside_access"},
		"acquired after revocation": {func(s *stage, over time.Duration) {
			s.Revoke()
			s.Wait(time.Minute + over)
			s.Send(s.End(s.open("a", nil)))
		}, "within", "within acquired_outside_access"},
		"a day owed by an ended copy": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(2*day - second + over)
			s.Send(s.End(a))
		}, "within", "within checkpoints_missing=1"},
		"a day owed by an open copy": {func(s *stage, over time.Duration) {
			s.open("a", nil)
			s.Wait(2*day + due - second + over)
		}, "pending", "pending checkpoints_missing=1"},
		"a later checkpoint fills no earlier day": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(2*day - second + over)
			s.Send(s.Checkpoint(a), s.Checkpoint(a))
			s.Wait(time.Hour)
		}, "pending", "pending checkpoints_missing=1"},
		"end_missing": {func(s *stage, over time.Duration) {
			s.open("a", nil)
			s.Wait(terms.Retention + due + over)
		}, "pending checkpoints_missing=9", "unaccounted checkpoints_missing=9 end_missing"},
		"a child keeps its root's deadline": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Wait(terms.Retention)
			b := s.open("b", a)
			s.Send(s.End(a))
			s.Wait(over)
			s.Send(s.End(b))
		}, "within checkpoints_missing=9", "exceeded checkpoints_missing=9 retention_exceeded=1"},
		"use expiry caps the deadline": {func(s *stage, over time.Duration) {
			s.Wait(terms.Use - time.Hour)
			a := s.open("a", nil)
			s.Wait(time.Hour + over)
			s.Send(s.End(a))
		}, "within acquired_outside_access", "exceeded acquired_outside_access retention_exceeded=1"},
		"a contradiction hides no breach": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Send(s.End(a))
			s.Wait(terms.Retention + over)
			s.Send(s.End(a))
		}, "unaccounted a:multiple_ends", "exceeded a:multiple_ends retention_exceeded=1"},
		"a copy of an ended copy": {func(s *stage, over time.Duration) {
			a := s.open("a", nil)
			s.Send(s.End(a))
			s.Wait(over)
			s.open("c", s.open("b", a))
		}, "pending", "unaccounted b:outside_parent_custody c:unresolved_parent"},
		"an end before its start": {func(s *stage, over time.Duration) {
			a := s.Write("a", nil)
			s.Send(a, s.End(a))
			s.Wait(over)
			s.Send(s.Start(a))
		}, "within", "unaccounted a:out_of_order"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			for over, want := range []string{c.before, c.after} {
				s.next()
				c.play(s, time.Duration(over)*second)
				if got := digest(must(metrics.Of(s.evidence(), time.Time{}))); got != want {
					t.Errorf("%d s over: got %q, want %q", over, got, want)
				}
			}
		})
	}
}

func TestTheViewHoldsOnlyWhatHadArrived(t *testing.T) {
	s := newStage(t)
	write := s.Write("a", nil)
	s.Send(s.Start(write))
	s.Wait(time.Minute)
	s.Send(write, s.Deliver(), s.End(write))
	s.Revoke()
	evidence := s.evidence()

	before, after := must(metrics.Of(evidence, noon.Add(59*second))), must(metrics.Of(evidence, noon.Add(time.Minute)))
	if digest(before) != "unaccounted a:missing_write" || before.Unresolved[0].CopyID != nil || before.State != "active" || before.Deliveries.Admitted != 0 {
		t.Errorf("before the write arrived: %+v", before)
	}
	want := metrics.Storage{Retention: metrics.Within, Copies: 1, Ended: 1, MaxLineage: 1, ByteSeconds: "2880000", PeakCopies: 1, PeakBytes: "48000"}
	if *after.Storage != want || after.State != "revoked" || after.Deliveries.Sent != 1 {
		t.Errorf("after it: %+v, %+v", after, after.Storage)
	}
	for _, outside := range []time.Time{noon.Add(-second), noon.Add(61 * second)} {
		if _, err := metrics.Of(evidence, outside); err == nil {
			t.Errorf("there are figures for %s", outside)
		}
	}
}

func TestArrivalOrderNeverChangesAClassification(t *testing.T) {
	s := newStage(t)
	type step struct{ Kind, Copy, Wait int }
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.IntRange(0, 5).Draw(t, "kind"), rapid.IntRange(0, 3).Draw(t, "copy"), rapid.IntRange(0, 2).Draw(t, "wait")}
	}), 4, 16)
	outcomes := map[metrics.Retention]bool{}
	seeded.Check(t, 50, func(t *rapid.T) {
		script := steps.Draw(t, "script")
		play := func(arrange func([]*fixtures.Report) []*fixtures.Report) (metrics.Storage, []string) {
			s.next()
			writes := []*fixtures.Report{s.Write("w0", nil)}
			reports := []*fixtures.Report{writes[0], s.Start(writes[0])}
			for _, step := range script {
				s.Wait(time.Duration(step.Wait) * second)
				write := writes[step.Copy%len(writes)]
				lifecycle := []func(*fixtures.Report) *fixtures.Report{s.Checkpoint, s.End, s.Start}
				if step.Kind >= 3 {
					reports = append(reports, lifecycle[step.Kind-3](write))
					continue
				}
				writes = append(writes, s.Write(fmt.Sprint("w", len(writes)), write))
				reports = append(reports, writes[len(writes)-1], s.Start(writes[len(writes)-1]))
			}
			s.Send(arrange(reports)...)
			figures := must(metrics.Of(s.evidence(), time.Time{}))
			return *figures.Storage, strings.Fields(digest(figures))
		}
		storage, classes := play(slices.Clone)
		shuffledStorage, shuffledClasses := play(func(r []*fixtures.Report) []*fixtures.Report {
			var arranged []*fixtures.Report
			for _, i := range rapid.Permutation(indices(len(r))).Draw(t, "order") {
				arranged = append(arranged, r[i])
			}
			return arranged
		})
		if storage != shuffledStorage || !reflect.DeepEqual(classes, shuffledClasses) {
			t.Fatalf("in order: %+v %v\nshuffled: %+v %v", storage, classes, shuffledStorage, shuffledClasses)
		}
		outcomes[storage.Retention] = true
	})
	if !outcomes[metrics.Pending] || !outcomes[metrics.Unaccounted] {
		t.Errorf("the cases were too alike: %v", outcomes)
	}
}

func indices(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
