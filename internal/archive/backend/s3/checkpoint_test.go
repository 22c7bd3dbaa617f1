package s3

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

func TestARunnerWithNoCacheReplaysOnlyTheEndOfTheLog(t *testing.T) {
	const entries = 200
	r := rigOn(t, s3test.New(s3test.Plain))
	for range 4 { // each starts from the checkpoint of the one before
		r.grow(entries / 4)
		r.loseCache()
	}
	with, keys := r.wantAgreed(), r.checkpoints()
	newest := keys[len(keys)-1]
	if len(keys) != 3 || with.entries != entries-numberIn(checkpointFolder, newest) {
		t.Errorf("it read %d entries, with the checkpoints %q", with.entries, keys)
	}
	if again := r.ask(); again.entries+again.checkpoints > 0 || again.rows != with.rows {
		t.Errorf("with its cache, it read %d entries and %d checkpoints", again.entries, again.checkpoints)
	}
	if audited := r.audit(); audited.entries != entries {
		t.Errorf("a check read %d entries", audited.entries)
	}
	for _, key := range keys {
		r.Delete(key)
	}
	without := r.ask()
	if without.entries != entries || with.requests > without.requests/5 || with.bytes > 3*without.bytes/2 {
		t.Errorf("it takes %d requests and %d bytes with a checkpoint, and %d and %d without",
			with.requests, with.bytes, without.requests, without.bytes)
	}
}

func TestYearsOfCheckpointsAreFewAndRecent(t *testing.T) {
	const nights = 3650
	for name, nightly := range map[string][]replayed{
		"large": slices.Repeat([]replayed{{Size: 400_000}}, 100), "small": {{Size: 1000}},
	} {
		var work, covered, total, written int64
		for night := range nights {
			for entry := range slices.Chunk(nightly, 1) {
				if work += workOf(entry); work >= dueAfter(covered) {
					covered, total, written = work, total+work, written+1
				}
			}
			if night > 365 && work-covered > work/6 || total > 6*work {
				t.Fatalf("%s, night %d: of %d, the newest covers %d and all %d", name, night, work, covered, total)
			}
		}
		if written > nights/50 {
			t.Errorf("%s: %d were written", name, written)
		}
	}
}

func TestAnUnusableCheckpointCostsOnlyTimeAndIsReplaced(t *testing.T) {
	sound, key := withCheckpoint(t, s3test.Plain)
	other, otherKey := withCheckpoint(t, s3test.Plain)
	good := sound.Get(key)
	changed := slices.Clone(good)
	changed[len(changed)/2] ^= 1
	const trigger = "CREATE TRIGGER t AFTER INSERT ON imports BEGIN DELETE FROM summaries; END"
	const view = "ALTER TABLE summaries RENAME TO s; CREATE VIEW summaries AS SELECT * FROM s WHERE id > 1"
	for name, data := range map[string][]byte{
		"empty":            {},
		"cut short":        good[:len(good)/2],
		"changed":          changed,
		"not zstd":         []byte("odexa-index-3\n"),
		"not SQLite":       packed([]byte(strings.Repeat("text ", 100))),
		"half a file":      packed(unpacked(good)[:len(unpacked(good))/2]),
		"of another log":   other.Get(otherKey),
		"of fewer entries": sound.edited(good, "DELETE FROM notes WHERE id > 10"),
		"with bad notes":   sound.edited(good, "UPDATE notes SET note = x'00'"),
		"with a new table": sound.edited(good, "CREATE TABLE later (id INTEGER PRIMARY KEY)"),
		"with a trigger":   sound.edited(good, trigger),
		"with a view":      sound.edited(good, view),
		"in WAL mode":      sound.edited(good, "PRAGMA journal_mode = WAL"),
	} {
		t.Run(name, func(t *testing.T) {
			r := sound.clone(t)
			r.Put(key, data)
			if asked := r.wantAgreed(); asked.entries != entriesPastFirst {
				t.Errorf("it read %d entries", asked.entries)
			}
			r.loseCache()
			r.grow(1)
			r.loseCache()
			if asked := r.ask(); asked.entries != 0 {
				t.Errorf("after an import, it read %d entries", asked.entries)
			}
		})
	}
}

func TestCheckpointsOfALaterReleaseOrBeyondTheLogAreLeftAlone(t *testing.T) {
	r, _ := withCheckpoint(t, s3test.Plain)
	r.Put(numberedKey("checkpoints/odexa-index-99/", entriesPastFirst), []byte("later"))
	r.Put(numberedKey(checkpointFolder, entriesPastFirst+1), []byte("beyond"))
	if asked := r.wantAgreed(); asked.entries > 10 {
		t.Errorf("it read %d entries", asked.entries)
	}
}

func TestACheckpointHidesNoLossFromTheLog(t *testing.T) {
	sound, key := withCheckpoint(t, s3test.Plain)
	for name, spoil := range map[string]func(rig){
		"is missing":           func(r rig) { r.Delete(entryKey(5)) },
		"has been overwritten": func(r rig) { r.Put(entryKey(5), []byte("something else")) },
	} {
		r := sound.clone(t)
		r.ask()
		spoil(r)
		warm := r.ask()
		r.loseCache()
		cold := r.ask()
		r.Delete(key)
		want := r.ask()
		for _, got := range []reading{warm, cold} {
			if got.rows != want.rows || got.faults != want.faults || !strings.Contains(got.faults, entryKey(5)+" "+name) {
				t.Errorf("got %q, want %q and the same rows", got.faults, want.faults)
			}
		}
	}
}

func TestACheckNamesAForgedCheckpoint(t *testing.T) {
	sound, key := withCheckpoint(t, s3test.Plain)
	good, want := sound.Get(key), sound.audit()
	const index = "summaries_by_subject"
	for name, texts := range map[string][]string{
		"a row removed": {"DELETE FROM summaries WHERE id = 5"},
		"a row changed": {"UPDATE summaries SET findings = 1 WHERE id = 5"},
		"a row added":   {"INSERT INTO stamps VALUES (1, 1, x'00', x'00', x'00', 0, 0, x'00')"},
		"a note changed": {
			`UPDATE notes SET note = CAST(replace(CAST(note AS TEXT), '"front":', '"front":1') AS BLOB) WHERE id = 5`,
		},
		"a row that an index lacks": {
			"CREATE TABLE kept AS SELECT sql FROM sqlite_schema WHERE name = '" + index + "'; DROP INDEX " + index +
				"; CREATE INDEX " + index + " ON summaries (subject, snapshot_at, number, departs) WHERE id <> 5",
			"PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = (SELECT sql FROM kept) WHERE name = '" + index + "'",
			"DROP TABLE kept",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := sound.clone(t)
			r.Put(key, r.edited(good, texts...))
			if got := r.audit(); got.rows != want.rows || !strings.Contains(got.faults, key+" differs from the log") {
				t.Errorf("a check believes it, or finds %q", got.faults)
			}
		})
	}
}

// A forger who covers the tracks turns the check green, so no cache may go on answering from the forgery.
func TestAForgeryLeavesTheCacheOnceACheckNoLongerSeesIt(t *testing.T) {
	kinds := []s3test.Kind{s3test.Plain, s3test.Versioned}
	if s3test.HasMinIO() {
		kinds[1] = s3test.Locked
	}
	sound, key := withCheckpoint(t, s3test.Plain)
	good := sound.Get(key)
	forged := sound.edited(good, "DELETE FROM summaries WHERE id = 5")
	for name, c := range map[string]struct {
		kind     s3test.Kind
		withdraw func(rig)
	}{
		"deleted":            {kinds[0], func(r rig) { r.Delete(key) }},
		"deleted, but kept":  {kinds[1], func(r rig) { r.Delete(key) }},
		"replaced":           {kinds[0], func(r rig) { r.Put(key, good) }},
		"no longer the last": {kinds[0], func(r rig) { r.Put(numberedKey(checkpointFolder, entriesPastFirst), nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := rigOn(t, s3test.New(c.kind))
			for _, name := range slices.Concat(sound.Keys(logFolder), sound.Keys(packFolder)) {
				r.Put(name, sound.Get(name))
			}
			r.Put(key, forged)
			if audited := r.audit(); audited.faults == "" || r.ask().rows == audited.rows {
				t.Fatal("the forgery was not named, or not used")
			}
			c.withdraw(r)
			r.wantAgreed()
		})
	}
}

func TestACheckpointThatCannotBeFetchedStopsOnlyACheck(t *testing.T) {
	r, _ := withCheckpoint(t, s3test.Plain)
	want := r.audit().rows
	for _, isRefused := range []func(*http.Request) bool{
		func(request *http.Request) bool { return strings.Contains(request.URL.Path, checkpointFolder) },
		func(request *http.Request) bool {
			return strings.Contains(request.URL.Query().Get("prefix"), checkpointFolder)
		},
	} {
		r.refuse(isRefused)
		r.loseCache()
		h := r.open()
		if describe(must(h.Read(r.ctx, storage.ReadOptions{})).(*reader).Reader) != want {
			t.Error("a question sees other rows")
		}
		if _, err := h.Read(r.ctx, storage.ReadOptions{Checking: true}); err == nil || storage.UnlessFault(err) == nil {
			t.Errorf("a check gives %v", err)
		}
		h.Close()
	}
}

func (r rig) refuse(isRefused func(*http.Request) bool) {
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if isRefused(request) {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied", "")
			return
		}
		server.ServeHTTP(w, request)
	})
}

func TestAWriteCountsThoughItsCheckpointFails(t *testing.T) {
	r := rigOn(t, s3test.New(s3test.Plain))
	var tries atomic.Int64
	r.refuse(func(request *http.Request) bool {
		return strings.Contains(request.URL.Path, checkpointFolder+"0") && tries.Add(1) > 0
	})
	r.grow(entriesPastFirst)
	if asked := r.wantAgreed(); tries.Load() != 1 || len(r.Keys(logFolder)) != entriesPastFirst || asked.rows == "" {
		t.Errorf("it tried %d times, or lost an entry", tries.Load())
	}
	claim := r.Keys(checkpointFolder)[0]
	r.Put(claimKey(0, time.Now().AddDate(0, 0, -1)), r.Get(claim)) // as if a day had passed
	r.Delete(claim)
	if r.grow(1); len(r.checkpoints()) != 1 {
		t.Errorf("the next day left %q", r.checkpoints())
	}
}

func TestAnOrdinaryNightWritesNoCheckpoint(t *testing.T) {
	r, _ := withCheckpoint(t, s3test.Plain)
	before := r.Keys("checkpoints/")
	for range 2 {
		r.grow(5)
		r.loseCache()
	}
	if after := r.Keys("checkpoints/"); !slices.Equal(after, before) {
		t.Errorf("%q became %q", before, after)
	}
}

func TestOfRivalsWhoFindACheckpointDueOneWritesIt(t *testing.T) {
	r := rigOn(t, s3test.New(s3test.Plain))
	var overtaken atomic.Bool
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if strings.Contains(request.URL.Path, checkpointFolder+"0") && !overtaken.Swap(true) {
			var rivals sync.WaitGroup
			for range 3 {
				rivals.Go(func() { r.grow(2) })
			}
			rivals.Wait()
		}
		server.ServeHTTP(w, request)
	})
	r.grow(entriesPastFirst)
	r.loseCache()
	if r.wantAgreed(); len(r.checkpoints()) != 1 || len(r.Keys(logFolder)) != entriesPastFirst+6 {
		t.Errorf("they left %q and %d entries", r.checkpoints(), len(r.Keys(logFolder)))
	}
}

func TestAReaderOutlastsARivalsNewCheckpointAndNoFileIsLeft(t *testing.T) {
	r, _ := withCheckpoint(t, s3test.Plain)
	cache := os.Getenv(cache.Variable)
	abandoned := filepath.Join(cache, "odexa-checkpoint-1")
	check(os.WriteFile(abandoned, nil, 0o600))
	check(os.Chtimes(abandoned, time.Time{}, time.Now().AddDate(0, 0, -3)))

	h := r.open()
	early := must(h.Read(r.ctx, storage.ReadOptions{})).(*reader).Reader
	want := describe(early)
	r.grow(entriesPastFirst) // without the cache, which h has
	late := must(h.Read(r.ctx, storage.ReadOptions{})).(*reader).Reader
	if len(r.checkpoints()) != 2 || describe(early) != want || describe(late) != r.audit().rows {
		t.Errorf("with the checkpoints %q, a reader sees other rows", r.checkpoints())
	}
	h.Close()
	if left := must(filepath.Glob(filepath.Join(cache, "odexa-checkpoint-*"))); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestTheWriterOfACheckpointKeepsItsCache(t *testing.T) {
	r, _ := withCheckpoint(t, s3test.Plain)
	r.grow(entriesPastFirst)
	if asked := r.wantAgreed(); len(r.checkpoints()) != 2 || asked.entries+asked.checkpoints > 0 {
		t.Errorf("with %q, it read %d entries and %d checkpoints", r.checkpoints(), asked.entries, asked.checkpoints)
	}
}
