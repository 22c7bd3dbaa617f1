package archive

import (
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func (f file) wantAnswer(filter types.Filter, want metrics.Answer, doubts ...string) types.Group {
	f.t.Helper()
	total := must(f.groups(f.roots, filter)).Total
	if total.Answer != want || !slices.Equal(total.Doubts, doubts) {
		f.t.Errorf("under %+v: got %s %v, want %s %v", filter, total.Answer, total.Doubts, want, doubts)
	}
	return total
}

// holdDaily keeps a new copy for some days, and reports each of them.
func (w *world) holdDaily(a *fixtures.Agreement, days int) *fixtures.Report {
	write := a.Write("", nil)
	a.Send(write, a.Start(write))
	for range days {
		w.Wait(day)
		a.Send(a.Checkpoint(write))
	}
	return write
}

func TestTheAnswerAboutAPeriodCoversEveryCopyHeldInIt(t *testing.T) {
	april := types.Filter{From: time.Date(2025, 4, 1, 0, 0, 0, 0, time.UTC), Before: time.Date(2025, 5, 1, 0, 0, 0, 0, time.UTC)}
	// Each story starts on 1 March, with a copy that is due on the 8th.
	for name, c := range map[string]struct {
		play    func(w *world, a *fixtures.Agreement, write *fixtures.Report)
		want    metrics.Answer
		doubts  []string
		earlier metrics.CopyCounts
	}{
		"deleted late, but before the period": {func(w *world, a *fixtures.Agreement, write *fixtures.Report) {
			w.Wait(20 * day)
			a.Send(a.End(write))
		}, metrics.AnswerWithin, nil, metrics.CopyCounts{}},
		"deleted in the period": {func(w *world, a *fixtures.Agreement, write *fixtures.Report) {
			w.Wait(35 * day)
			a.Send(a.End(write))
		}, metrics.AnswerExceeded, nil, metrics.CopyCounts{Copies: 1, Over: 1}},
		"never deleted": {func(w *world, _ *fixtures.Agreement, _ *fixtures.Report) {
			w.Wait(20 * day)
		}, metrics.AnswerCannotTell, []string{"overdue"}, metrics.CopyCounts{Copies: 1, Overdue: 1, NotEnded: 1}},
		"a deletion that is reported in the period, and dated back": {func(w *world, a *fixtures.Agreement, write *fixtures.Report) {
			end := a.End(write)
			w.Wait(35 * day)
			a.Send(end)
		}, metrics.AnswerCannotTell, []string{"gaps"}, metrics.CopyCounts{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "storage-free", march)
			old := w.Agree("old", acme)
			c.play(w, old, w.holdDaily(old, 0))
			w.export("old")
			w.Wait(15 * day)
			w.keepFor(w.Agree("new", acme), time.Hour)
			w.export("new")
			f := newFile(t, w.roots(), w.bundles...)

			total := f.wantAnswer(april, c.want, c.doubts...)
			if total.Copies != 1 || total.CopiesOver != 0 || total.Agreements != 1 || total.HeldFromEarlier != c.earlier {
				t.Errorf("the counts must go by acquisition: %+v", total)
			}
			if rows := f.copies(f.roots, april); len(rows) != 1 {
				t.Errorf("the rows must go by acquisition: %+v", rows)
			}
			if company := must(f.groups(f.roots, april, types.ByPrincipal)).Groups[0]; company.Answer != c.want {
				t.Errorf("the company has %s", company.Answer)
			}
			if months := must(f.groups(f.roots, april, types.ByMonth)).Groups; len(months) != 1 || months[0].Month != "2025-04" {
				t.Errorf("the months are %+v", months)
			}
		})
	}
}

func TestEvidenceThatStopsBeforeADeadlineIsADoubtOnceTheArchiveGoesPastIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.holdDaily(w.Agree("stopped", acme), 2)
	w.export("stopped")
	w.Agree("running", rival)
	w.Wait(5 * day) // the deadline itself
	w.export("running")
	f := newFile(t, w.roots(), w.bundles...)
	ofAcme := types.Filter{PrincipalID: acme.Principal}
	f.wantAnswer(ofAcme, metrics.AnswerPending)

	w.Wait(time.Second)
	f.add(w.export("running"))
	f.wantAnswer(ofAcme, metrics.AnswerCannotTell, "stale")
	f.wantAnswer(types.Filter{PrincipalID: rival.Principal}, metrics.AnswerNothingReported)

	// What the trust file refuses shows nothing, not even that time has passed.
	key := w.pinAgent(rival)
	w.editTrust(func(e *trust.Editor) (bool, error) { return e.Revoke(key) })
	f.roots = w.roots()
	f.wantAnswer(ofAcme, metrics.AnswerPending)
}

func TestAnotherPartysFindingIsADoubtAndMovesNoCompanyUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	blameless, tardy := w.Agree("blameless", acme), w.Agree("tardy", rival)
	blameless.Deliver() // admitted, and never reported by the gateway
	blameless.Deliver()
	late := tardy.Retrieve()
	w.keepFor(blameless, time.Hour)
	tardy.Send(late)
	w.export("blameless")
	w.export("tardy")
	f := newFile(t, w.roots(), w.bundles...)

	total := f.wantAnswer(types.Filter{PrincipalID: acme.Principal}, metrics.AnswerCannotTell, "other_party")
	if total.Findings != 2 || total.FindingsOfOthers != 2 {
		t.Errorf("got %+v", total)
	}
	ok(t, f.use(func(a *Archive) error {
		overview, err := a.overview(t.Context(), f.roots, types.Filter{})
		if first := overview.Principals[0]; first.PrincipalID != rival.Principal || first.FindingsOfOthers != 0 {
			t.Errorf("ranked first: %+v", first)
		}
		return err
	}))
}
