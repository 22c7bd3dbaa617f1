package archive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func incomingOf(paths []string) (bundles []types.Incoming) {
	for _, path := range paths {
		open := func() (verify.Source, *verify.Stamps, error) {
			src, err := bundle.Open(path)
			return src, nil, err
		}
		bundles = append(bundles, types.Incoming{Open: open, Size: 1})
	}
	return bundles
}

// watchedBackend counts writes, and runs something after each.
type watchedBackend struct {
	storage.Backend
	writes     int
	afterWrite func()
}

func (h *watchedBackend) Write(ctx context.Context, options storage.WriteOptions, change func(storage.Writer) error) error {
	h.writes++
	defer h.afterWrite()
	return h.Backend.Write(ctx, options, change)
}

func TestANightIsOneCommitAndABadBundleStopsNoOther(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		n := newNightly(t, 3, march)
		n.night(3)
		n.night(3)
		paths := slices.Insert(slices.Clone(n.bundles), 2, corpus("history/first"+bundle.Extension), "absent", n.bundles[0])
		f, oneByOne := newArchive(t, place, n.roots()), newArchive(t, place, n.roots(), n.bundles...)
		var outcomes []string
		ok(t, f.use(func(a *Archive) error {
			backend := &watchedBackend{Backend: a.backend, afterWrite: func() {}}
			a.backend = backend
			err := a.Import(t.Context(), incomingOf(paths), f.roots, types.ImportOptions{}, func(i int, imported *types.Imported, err error) error {
				outcomes = append(outcomes, fmt.Sprint(i, err == nil && imported.Added, wire.IsVerdict(err)))
				return nil
			})
			if backend.writes != 1 {
				t.Errorf("the night took %d writes", backend.writes)
			}
			return err
		}))
		want := []string{
			"0 true false", "1 true false", "2 false true", "3 false false", "4 false false",
			"5 true false", "6 true false", "7 true false", "8 true false",
		}
		if !slices.Equal(outcomes, want) {
			t.Errorf("got %q", outcomes)
		}
		f.wantSound(6, oneByOne.wantSound(6, "").Head)
	})
}

func TestAnImportCancelledAfterItsCommitSaysThatItWasStored(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		f := newArchive(t, place, w.roots())
		ctx, cancel := context.WithCancel(t.Context())
		ok(t, f.use(func(a *Archive) error {
			a.backend = &watchedBackend{Backend: a.backend, afterWrite: cancel}
			for i, path := range w.bundles[:2] {
				src := must(bundle.Open(path))
				defer src.Close()
				imported, err := a.importOne(ctx, src, f.roots, types.ImportOptions{})
				if stored := i == 0; stored && (err != nil || !imported.Added) || !stored && !errors.Is(err, context.Canceled) {
					t.Errorf("import %d gave %+v and %v", i, imported, err)
				}
			}
			return nil
		}))
		f.wantSound(1, "")
	})
}

// Each import looks only at its neighbours in time, so its findings are held against comparing every pair.
func TestForksAreFoundInAnyOrderOfImport(t *testing.T) {
	thorough(t)
	n := newNightly(t, 1, march)
	for range 4 {
		n.night(1)
	}
	honest := slices.Clone(n.bundles)
	pool := append(slices.Clone(honest),
		n.exportWith("DELETE FROM intakes WHERE sequence > 4", "a0", march.Add(6*day)),
		n.exportWith("DELETE FROM intakes WHERE sequence > 4", "a0", march.Add(7*day)),
		n.exportWith("", "a0", march.Add(8*day)))
	departs := func(earlier, later int) bool {
		return len(newFile(t, n.roots(), pool[earlier]).add(pool[later]).Divergences) > 0
	}
	departing := map[[2]int]bool{}
	for later := range pool {
		for earlier := range later {
			departing[[2]int{earlier, later}] = departs(earlier, later)
		}
	}
	if !departing[[2]int{2, 4}] || departing[[2]int{1, 4}] {
		t.Fatalf("the pairs that depart are %v", departing)
	}
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		random := rand.New(rand.NewPCG(1, 2))
		for range rounds.Of(5, 20) {
			order := random.Perm(len(pool))[:3+random.IntN(5)]
			f, anyDeparts := newArchive(t, place, n.roots()), false
			var paths []string
			for i, next := range order {
				want := 0
				for _, other := range order[:i] {
					if departing[[2]int{min(other, next), max(other, next)}] {
						want++
					}
				}
				if imported := f.add(pool[next]); len(imported.Divergences) != want || imported.Compared != i {
					t.Errorf("in the order %v, %d gave %+v; want %d departures", order, next, imported, want)
				}
				anyDeparts = anyDeparts || want > 0
				paths = append(paths, pool[next])
			}
			if flagged := f.wantSound(len(order), "").Verdict() == types.Flagged; flagged != anyDeparts {
				t.Errorf("in the order %v, the check flagged %v", order, flagged)
			}
			f.wantBundles(paths)
		}
	})
}

func TestALineIsStoredOnceInAnyOrderOfImport(t *testing.T) {
	thorough(t)
	nights := rounds.Of(16, 40)
	n := newNightly(t, 1, march)
	for range nights {
		n.night(1)
	}
	const stored = "SELECT sum(length(frame)) FROM pieces WHERE kind = 1"
	newestAlone := column[int](newFile(t, n.roots(), n.bundles[nights-1]), stored)[0]
	backward := slices.Clone(n.bundles)
	slices.Reverse(backward)
	shuffled := slices.Clone(n.bundles)
	rand.New(rand.NewPCG(3, 4)).Shuffle(nights, func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for name, order := range map[string][]string{"forward": n.bundles, "backward": backward, "shuffled": shuffled} {
		// A line that is packed by itself takes more room than among many.
		if all := column[int](newFile(t, n.roots(), order...), stored)[0]; all > 2*newestAlone {
			t.Errorf("%s, the files take %d bytes, and the newest snapshot's alone %d", name, all, newestAlone)
		}
	}
}
