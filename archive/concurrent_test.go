package archive

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// It runs with -short too, for the race detector.
func TestImportsQuestionsAndChecksShareOneArchive(t *testing.T) {
	t.Parallel()
	const agreements = 3
	n := newNightly(t, agreements, march)
	n.night(agreements)
	n.night(agreements)
	roots := n.roots()
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		f, ctx := newArchive(t, place, roots, n.bundles[0]), t.Context()
		var heads sync.Map
		ok(t, f.use(func(a *Archive) error {
			var callers errgroup.Group
			importing, finished := context.WithCancel(ctx)
			callers.Go(func() error {
				defer finished()
				return importSideBySide(ctx, a, roots, n.bundles[1:])
			})
			for _, ask := range []func() error{
				func() error { return wantNoTrouble(ctx, a, roots) },
				func() error {
					report, err := a.Check(ctx, roots, types.CheckOptions{})
					if err != nil || report.Verdict() != types.Passed {
						return fmt.Errorf("a check gave %+v and %v", report, err)
					}
					heads.Store(report.Head, nil)
					return nil
				},
			} {
				callers.Go(func() error {
					for {
						if err := ask(); err != nil || importing.Err() != nil {
							return err
						}
					}
				})
			}
			return callers.Wait()
		}))
		// Each check saw a state that the archive really went through.
		for head := range heads.Range {
			f.wantSound(len(n.bundles), head.(string))
		}
	})
}

// importSideBySide has two callers import the same bundles from opposite ends, each bundle in a write of its own.
func importSideBySide(ctx context.Context, a *Archive, roots *trust.Roots, bundles []string) error {
	var importers errgroup.Group
	var added sync.Map
	backward := slices.Clone(bundles)
	slices.Reverse(backward)
	for _, order := range [][]string{bundles, backward} {
		note := func(_ int, imported *types.Imported, err error) error {
			if err != nil || !imported.Added {
				return err
			}
			if _, twice := added.LoadOrStore(imported.Evidence.SnapshotID(), nil); twice || len(imported.Divergences) > 0 {
				return fmt.Errorf("a snapshot was added twice, or called a fork: %+v", imported)
			}
			return nil
		}
		importers.Go(func() error {
			for one := range slices.Chunk(incomingOf(order), 1) {
				if err := a.Import(ctx, one, roots, types.ImportOptions{}, note); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return importers.Wait()
}

// wantNoTrouble asks about agreements that each hold one copy that is not yet due.
func wantNoTrouble(ctx context.Context, a *Archive, roots *trust.Roots) error {
	grouped, err := a.Groups(ctx, roots, types.Filter{})
	if err != nil {
		return err
	}
	if total := grouped.Total; total.Answer != metrics.AnswerPending || int64(total.Copies) != int64(total.Agreements) {
		return fmt.Errorf("the total is %+v", total)
	}
	if _, err := a.list(ctx); err != nil {
		return err
	}
	_, err = a.Changes(ctx, roots, types.Filter{}, types.Since{}, func(change types.Change) error {
		return fmt.Errorf("there is the change %+v", change)
	})
	return err
}
