package archive

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func (f file) wantFault(part string) *types.Report {
	f.t.Helper()
	report := f.check(types.CheckOptions{})
	if report.Intact() || !strings.Contains(fmt.Sprint([]wire.Fault(report.Faults)), part) {
		f.t.Fatalf("want the fault %q, got %+v", part, report)
	}
	return report
}

// addTogether imports in one write.
func (f file) addTogether(bundles []string) {
	f.t.Helper()
	ok(f.t, f.use(func(a *Archive) error {
		return a.Import(f.t.Context(), incomingOf(bundles), f.roots, types.ImportOptions{}, func(_ int, _ *types.Imported, err error) error { return err })
	}))
}

// spoilings are what can become of an object in a bucket without versions.
var spoilings = map[string]func(data []byte) []byte{
	"removed":     func([]byte) []byte { return nil },
	"overwritten": func([]byte) []byte { return []byte("something else") },
	"cut short":   func(data []byte) []byte { return data[:len(data)-1] },
	"lengthened":  func(data []byte) []byte { return append(data, 0) },
	"first byte":  func(data []byte) []byte { data[0] ^= 1; return data },
	"middle byte": func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
	"last byte":   func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
}

// spoiled returns a copy whose cache is from before the damage.
func (f file) spoiled(t *testing.T, key string, spoil func([]byte) []byte) (damaged file, fault string) {
	damaged = f.clone(t)
	damaged.head()
	if data := spoil(f.bucket().Get(key)); data != nil {
		damaged.bucket().Put(key, data)
		return damaged, key + " has been overwritten or changed"
	}
	damaged.bucket().Delete(key)
	return damaged, key + " is missing"
}

func (f file) head() (head string) {
	f.t.Helper()
	ok(f.t, f.use(func(a *Archive) (err error) {
		head, _, err = a.Head(f.t.Context())
		return err
	}))
	return head
}

func TestALostPackOfABucketIsNamedAndRepaired(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newBucket(t, w.roots(), w.bundles...)
	head := f.head()
	for _, name := range rounds.Sample(3, slices.Sorted(maps.Keys(spoilings))) {
		t.Run(name, func(t *testing.T) {
			for _, key := range rounds.Sample(1, f.bucket().Keys("packs/")) {
				damaged, fault := f.spoiled(t, key, spoilings[name])
				damaged.wantFault(fault)
				if name == "lengthened" { // which leaves an import nothing to replace
					damaged.bucket().Put(key, f.bucket().Get(key))
				}
				for _, path := range w.bundles {
					must(damaged.try(path, types.ImportOptions{Repair: true}))
				}
				damaged.wantSound(3, head)
			}
		})
	}
}

func TestAnImportRestsOnNothingThatABucketHasLost(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newBucket(t, w.roots(), w.bundles[0])
	key := f.bucket().Keys("packs/")[0]
	for _, name := range []string{"removed", "middle byte"} {
		damaged, _ := f.spoiled(t, key, spoilings[name])
		damaged.wantExport(damaged.add(w.bundles[1]).Evidence.SnapshotID())
		// A pack that is put back counts again, though a repair has noted its loss.
		damaged.bucket().Put(key, f.bucket().Get(key))
		damaged.wantSound(2, "")
	}
}

func TestALostEntryOfABucketIsNamedAndStopsImports(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newBucket(t, w.roots(), w.bundles...)
	head, entries := f.head(), f.bucket().Keys("log/")
	for _, name := range rounds.Sample(3, slices.Sorted(maps.Keys(spoilings))) {
		t.Run(name, func(t *testing.T) {
			damaged, fault := f.spoiled(t, entries[1], spoilings[name])
			damaged.wantFault(fault)
			before := damaged.bytes()
			if _, err := damaged.try(w.bundles[1], types.ImportOptions{}); !wire.IsVerdict(err) || !bytes.Equal(damaged.bytes(), before) {
				t.Errorf("an import gave %v, or wrote", err)
			}
			rescued := newBucket(t, f.roots)
			if copied := damaged.copyTo(rescued, types.CopyOptions{}); copied.Added != 2 || copied.Complete() {
				t.Errorf("got %+v", copied)
			}
			damaged.bucket().Put(entries[1], f.bucket().Get(entries[1]))
			damaged.wantSound(3, head)
		})
	}
	other := newBucket(t, f.roots, w.bundles...)
	swapped, _ := f.spoiled(t, entries[1], func([]byte) []byte { return other.bucket().Get(entries[1]) })
	swapped.wantFault(entries[1] + " does not follow")

	shortened, _ := f.spoiled(t, entries[2], spoilings["removed"])
	if shortened.head() == head || shortened.check(types.CheckOptions{Head: head}).Intact() {
		t.Error("the cache hid the loss of the last entry, or the kept head passed")
	}
}

func TestACopyOfABucketWhoseNewestEntryIsDamagedIsNotComplete(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newBucket(t, w.roots(), w.bundles...)
	damaged, _ := f.spoiled(t, f.bucket().Keys("log/")[2], spoilings["overwritten"])
	backup := newBucket(t, f.roots)
	for range 2 {
		if copied := damaged.copyTo(backup, types.CopyOptions{}); copied.Added+copied.Already != 2 || copied.Complete() {
			t.Errorf("got %+v", copied)
		}
	}
}

func TestADeleteMarkerOfABucketShowsThatTheNewestEntryIsLost(t *testing.T) {
	s3test.NeedMinIO(t)
	thorough(t)
	w := troubled(t)
	bucket := s3test.New(s3test.Versioned)
	f := file{t: t, path: bucket.URL(), roots: w.roots()}
	f.add(w.bundles...)
	newest := bucket.Keys("log/")[2]
	entry := bucket.Get(newest)
	bucket.Delete(newest)
	bucket.Expire(newest)
	f.wantFault(newest + " is missing")
	bucket.Put(newest, entry)
	f.wantSound(3, "")
}

func TestTheLoserOfARaceForABucketFindsTheWinnersFork(t *testing.T) {
	t.Parallel()
	f := newBucket(t, historyRoots(), corpus("history/first"+bundle.Extension))
	var overtaken atomic.Bool
	f.bucket().Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if s3test.WritesEntry(r) && !overtaken.Swap(true) {
			if _, err := f.try(corpus("history/second"+bundle.Extension), types.ImportOptions{}); err != nil {
				t.Error(err)
			}
		}
		server.ServeHTTP(w, r)
	})
	if imported := f.add(corpus("history/fork" + bundle.Extension)); !imported.Added || imported.Compared != 2 || len(imported.Divergences) != 1 {
		t.Errorf("got %+v", imported)
	}
	f.wantSound(3, "")
}

func TestWhatABucketListsButWillNotGiveIsNoDamage(t *testing.T) {
	t.Parallel()
	f := newBucket(t, historyRoots(), corpus("history/first"+bundle.Extension))
	for _, folder := range []string{"/log/", "/packs/"} {
		f.bucket().Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if strings.Contains(r.URL.Path, folder) {
				server = http.NotFoundHandler()
			}
			server.ServeHTTP(w, r)
		})
		err := f.use(func(a *Archive) error {
			_, err := a.Check(t.Context(), f.roots, types.CheckOptions{})
			return err
		})
		if err == nil || wire.IsVerdict(err) {
			t.Errorf("without %s: got %v", folder, err)
		}
	}
}

func TestABucketInANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	f := newBucket(t, historyRoots(), corpus("history/first"+bundle.Extension))
	entry := []byte("odexa-bucket-3\nanything")
	checksum := wire.DigestOf(entry)
	f.bucket().Put("log/000000000002", append(entry, checksum[:]...))
	err := f.use(func(a *Archive) error {
		_, err := a.Create(t.Context())
		return err
	})
	if wire.IsVerdict(err) || !strings.Contains(fmt.Sprint(err), "use a newer release") {
		t.Errorf("got %v", err)
	}
	// One changed bit also makes such a name, and the checksum tells the two apart.
	f.bucket().Delete("log/000000000002")
	entry = bytes.Replace(f.bucket().Get("log/000000000001"), []byte("odexa-bucket-2"), []byte("odexa-bucket-3"), 1)
	f.bucket().Put("log/000000000001", entry)
	f.wantFault("log/000000000001 has been overwritten or changed")
}

// downloads returns the keys in a folder that something reads, once for each request.
func (f file) downloads(folder string, do func()) (keys []string) {
	var mu sync.Mutex
	f.bucket().Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if _, name, found := strings.Cut(r.URL.Path, folder); found && r.Method == http.MethodGet {
			mu.Lock()
			keys = append(keys, folder+name)
			mu.Unlock()
		}
		server.ServeHTTP(w, r)
	})
	defer f.bucket().Intercept(nil)
	do()
	return keys
}

// It is not parallel, since it has a cache folder of its own.
func TestTheCacheOfABucketIsKeptButNeverBelievedOverIt(t *testing.T) {
	folder := t.TempDir()
	t.Setenv(cache.Variable, folder)
	w := troubled(t)
	f := newBucket(t, w.roots(), w.bundles...)
	head := f.head()
	wantDownloads := func(when string, want int) {
		t.Helper()
		var got string
		if keys := f.downloads("log/", func() { got = f.head() }); len(keys) != want || got != head {
			t.Errorf("%s: downloaded %q, and got the head %s", when, keys, got)
		}
	}
	wantDownloads("with a cache", 0)
	if keys := f.downloads("log/", func() { f.wantSound(3, head) }); len(keys) != 3 {
		t.Errorf("a check downloaded %q", keys)
	}
	index := must(filepath.Glob(filepath.Join(folder, "*.index")))[0]
	data := must(os.ReadFile(index))
	data[len(data)/2] ^= 1
	ok(t, os.WriteFile(index, data, 0o600))
	wantDownloads("with a damaged cache", 3)
	wantDownloads("after that", 0)
	ok(t, f.use(func(a *Archive) error {
		_, _, err := a.Head(t.Context())
		wantDownloads("while another has the cache", 3)
		return err
	}))
	t.Setenv(cache.Variable, filepath.Join(index, "no-folder"))
	wantDownloads("with no place for one", 3)
}

func TestABucketIsReadInFewRequestsAndOnlyAsFarAsNeeded(t *testing.T) {
	thorough(t)
	const nights = 3
	agreements := rounds.Of(20, 60) // more than any bound below
	n := newNightly(t, agreements, march)
	f := newBucket(t, nil)
	for night := range nights {
		tonight := n.night(agreements)
		f.roots = n.roots()
		if keys := f.downloads("packs/", func() { f.addTogether(tonight) }); len(keys) > night {
			t.Errorf("night %d downloaded %q", night+1, keys)
		}
	}
	if keys := f.bucket().Keys(""); len(keys) != 3*nights { // an entry, a pack and a probe
		t.Errorf("the bucket has %q", keys)
	}
	for name, limit := range map[string]struct {
		requests int
		do       func(*Archive)
	}{
		"a summary": {0, func(a *Archive) { must(a.agreements(t.Context(), f.roots)) }},
		"changes": {0, func(a *Archive) {
			must(a.Changes(t.Context(), f.roots, types.Filter{}, types.Since{}, func(types.Change) error { return nil }))
		}},
		"a check": {nights, func(a *Archive) { must(a.Check(t.Context(), f.roots, types.CheckOptions{})) }},
		"a copy":  {5 * nights, func(*Archive) { f.copyTo(newBucket(t, f.roots), types.CopyOptions{}) }},
		"a rerun": {5 * nights, func(*Archive) { f.addTogether(n.bundles) }},
	} {
		keys := f.downloads("packs/", func() { ok(t, f.use(func(a *Archive) error { limit.do(a); return nil })) })
		if len(keys) > limit.requests {
			t.Errorf("%s made %d requests for packs", name, len(keys))
		}
	}
	var all []int64
	for part := 1; part <= 2; part++ {
		all = append(all, verified(f.check(types.CheckOptions{Part: part, Parts: 2}))...)
	}
	if slices.Sort(all); !slices.Equal(all, verified(f.check(types.CheckOptions{}))) {
		t.Errorf("two parts verified %v", all)
	}
}

func TestTheFrozenBucketOpensChecksAndGrows(t *testing.T) {
	t.Parallel()
	const dir, head = "../fixtures/archive/format2/", "sha256:3377834e46e0934412b1c4e4ea7be92cb72cfce58ef3e2c13dae6abfa2b80a1f"
	bucket, objects := s3test.New(s3test.Plain), os.DirFS("../fixtures/archive/bucket1")
	for _, key := range must(fs.Glob(objects, "*/*")) {
		bucket.Put(key, must(fs.ReadFile(objects, key)))
	}
	f := file{t: t, path: bucket.URL(), roots: must(trust.Load(dir + "trust.json"))}
	report := f.wantSound(4, head)
	if report.Totals.Stamped != 3 {
		t.Errorf("got %+v", report)
	}
	for _, checked := range report.Snapshots {
		f.wantExport(checked.SnapshotID)
	}
	if imported := f.add(dir + "next" + bundle.Extension); !imported.Added || imported.Repaired || imported.Compared != 1 {
		t.Errorf("got %+v", imported)
	}
	f.wantSound(5, head)
	entries := bucket.Keys("log/")
	if newest := bucket.Get(entries[len(entries)-1]); !bytes.HasPrefix(newest, []byte("odexa-bucket-2\n")) {
		t.Errorf("the new entry starts with %.20q", newest)
	}
}
