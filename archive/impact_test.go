package archive

import (
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/query"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func TestTheImpactNamesTheBreachesThatAnOlderSnapshotLacks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{})
	early, late := a.Write("early", nil), a.Write("late", nil)
	a.Send(early, late, a.Start(early), a.Start(late))
	w.Wait(60 * day)
	a.Send(a.End(early))
	w.export("one")
	w.Wait(2 * day)
	a.Send(a.End(late))
	w.Wait(time.Hour)
	w.export("one")
	f := newFile(t, w.roots(), w.bundles...)
	stolen := w.stolen("agent", march.Add(61*day))

	ok(t, f.use(func(db *Archive) error {
		got := must(query.ImpactOf(t.Context(), db.backend, f.roots, stolen))
		i := slices.IndexFunc(got.Leaving, func(b query.Breaches) bool { return b.Kind == metrics.RetentionExceeded })
		// Both copies were kept too long, and the older snapshot proves it of one.
		if got.FallingBack != 1 || got.Lost != 0 || i < 0 || got.Leaving[i].Count != 1 {
			t.Errorf("got %+v", got)
		}
		back := must(query.ImpactOf(t.Context(), db.backend, stolen, f.roots))
		if back.Rising != 1 || back.BreachesEntering != got.BreachesLeaving || back.BreachesLeaving != got.BreachesEntering {
			t.Errorf("the change gave %+v, and its undoing %+v", got, back)
		}
		if same := must(query.ImpactOf(t.Context(), db.backend, f.roots, f.roots)); same.Falling+same.BreachesLeaving != 0 {
			t.Errorf("no change gave %+v", same)
		}
		return nil
	}))
}
