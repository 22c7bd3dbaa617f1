package archive

import (
	"bytes"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestCorpusComesBackByteForByteOrLeavesNothing(t *testing.T) {
	t.Parallel()
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		var cases []struct {
			Name, Bundle, Trust, Profile, Kept string
			Valid                              bool
		}
		ok(t, json.Unmarshal(must(os.ReadFile(corpus("cases.json"))), &cases))
		for _, c := range rounds.Sample(unlessShort(40, 6), cases) {
			t.Run(c.Name, func(t *testing.T) {
				t.Parallel()
				f, options := newArchive(t, place, must(trust.Load(corpus(c.Trust)))), verify.Options{Profile: c.Profile}
				if c.Kept != "" {
					options.Kept = bytes.NewReader(must(os.ReadFile(corpus(c.Kept))))
				}
				imported, err := f.try(corpus(c.Bundle), types.ImportOptions{Verify: options})
				if !c.Valid {
					if left := f.leftBehind(); !wire.IsVerdict(err) || len(left) > 0 {
						t.Fatalf("got %v, and the files %v", err, left)
					}
					return
				}
				ok(t, err)
				f.wantSound(1, "")
				original := must(bundle.Open(corpus(c.Bundle)))
				defer original.Close()
				if !slices.Equal(contents(must(f.export(imported.Evidence.SnapshotID()))), contents(original)) {
					t.Error("the export differs")
				}
				want := slices.DeleteFunc(imported.Figures.Findings, func(f metrics.Finding) bool { return f.Kind == metrics.SignedAfterWithdrawal })
				var got types.Conflicts
				ok(t, f.use(func(a *Archive) error {
					return a.allConflicts(t.Context(), func(c types.Conflicts) error { got = c; return nil })
				}))
				if !slices.Equal(got.Findings, want) || !reflect.DeepEqual(append([]metrics.Unresolved{}, got.Unresolved...), imported.Figures.Unresolved) {
					t.Errorf("recorded %+v, want %+v", got, imported.Figures)
				}
			})
		}
	})
}

// otherSignature returns the second valid signature of a JWS, (r, n-s).
func otherSignature(token string) string {
	dot := strings.LastIndex(token, ".") + 1
	signature := must(base64.RawURLEncoding.DecodeString(token[dot:]))
	new(big.Int).Sub(elliptic.P256().Params().N, new(big.Int).SetBytes(signature[32:])).FillBytes(signature[32:])
	return token[:dot] + base64.RawURLEncoding.EncodeToString(signature)
}

func TestSameSnapshotUnderAnotherSignatureOrPackingChangesNothing(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		f := newArchive(t, place, w.roots())
		if imported := f.add(w.bundles[0]); !imported.Created || !imported.Added || imported.Repaired {
			t.Errorf("got %+v", imported)
		}
		before, folder := f.bytes(), t.TempDir()
		resigned, _ := signedAnew(t, w.bundles[0])
		for member := range slices.Chunk(contents(must(f.export(f.wantSound(1, "").Snapshots[0].SnapshotID))), 2) {
			path := filepath.Join(folder, member[0])
			ok(t, os.MkdirAll(filepath.Dir(path), 0o777))
			ok(t, os.WriteFile(path, []byte(member[1]), 0o666))
		}
		for _, again := range []string{w.bundles[0], folder, resigned} {
			if imported := f.add(again); imported.Created || imported.Added || imported.Repaired || !bytes.Equal(f.bytes(), before) {
				t.Errorf("%s: got %+v, or the file changed", again, imported)
			}
		}
	})
}

func TestSharedSegmentsAreStoredOnceAndStillChecked(t *testing.T) {
	thorough(t)
	w := newWorld(t, "free", march)
	a := w.Agree("one", fixtures.Terms{})
	for _, reports := range []int{1030, 2, 2} {
		for range reports {
			a.Send(a.Retrieve())
		}
		w.export("one")
	}
	f := newFile(t, w.roots(), w.bundles...)
	if large := column[int](f, "SELECT id FROM pieces WHERE length(frame) > 100000"); len(large) != 1 {
		t.Fatalf("the full segment is in the rows %v", large)
	}
	f.wantSound(3, "")
	forge(f, "length(frame) > 100000", func(b *storage.Blob) { b.Frame[5000] ^= 1 })
	if got := statuses(f.check(types.CheckOptions{})); got != "damaged damaged damaged" {
		t.Errorf("got %s", got)
	}
}

func TestEachConflictIsStoredOnceAndViewsShowIt(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newFile(t, w.roots(), w.bundles[1], w.bundles[2], w.bundles[0])
	want := map[string][]string{
		"SELECT kind || ' ' || subject FROM conflicts WHERE kind = 'unresolved'": {"unresolved ended-twice"},
		"SELECT event_id || ' ' || copy_id || ' ' || reasons FROM unresolved_copies": {
			"ended-twice ended-twice multiple_ends", "ended-twice ended-twice multiple_ends",
		},
		"SELECT agreement_id || ' ' || retention || ' ' || not_ended FROM agreements ORDER BY 1": {"one exceeded 0", "two pending 1"},
		"SELECT agreement_id || ' ' || reports FROM snapshots ORDER BY number":                   {"one 7", "two 1", "one 6"},
		"SELECT kind || ' ' || coalesce(seconds, count, '') FROM findings JOIN agreements USING (snapshot_id) ORDER BY 1": {
			"acquired_outside_access ", "checkpoints_missing 7", "retention_exceeded 86400", "start_missing ",
		},
	}
	for _, state := range []string{"as imported", "after a repair"} {
		for query, rows := range want {
			if got := column[string](f, query); !slices.Equal(got, rows) {
				t.Errorf("%s, %s gives %q, want %q", state, query, got, rows)
			}
		}
		f.tamper("UPDATE summaries SET snapshot = 'x', retention = 'within' WHERE id = (SELECT max(id) FROM summaries WHERE number = 1)")
		f.add(w.bundles[1])
	}
}

func TestSnapshotFromTheFutureIsRefused(t *testing.T) {
	t.Parallel()
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "free", time.Now().Add(time.Hour))
		w.Agree("one", fixtures.Terms{})
		path := w.export("one")
		f := newArchive(t, place, w.roots())
		_, err := f.try(path, types.ImportOptions{})
		if left := f.leftBehind(); wire.IsVerdict(err) || !strings.Contains(fmt.Sprint(err), "in the future") || len(left) > 0 {
			t.Errorf("got %v, and the files %v", err, left)
		}
	})
}

func TestOtherDatabasesAreRefusedUntouched(t *testing.T) {
	thorough(t)
	w := troubled(t)
	newer := newFile(t, w.roots(), w.bundles[0])
	newer.tamper("UPDATE meta SET value = 'odexa-archive-4'")
	other := newFile(t, w.roots())
	db := must(sqlite.Open(other.path, sqlite.Options{Access: sqlite.Create, WAL: true}))
	must(db.Exec("CREATE TABLE bookmarks (url)"))
	ok(t, db.Close())
	live := file{t: t, path: filepath.Join(w.dir, "store.db"), roots: w.roots()}
	// A store whose writer was killed: opening it for writing would checkpoint it.
	crashed := live.clone(t)
	ok(t, os.WriteFile(crashed.path+"-wal", must(os.ReadFile(live.path+"-wal")), 0o666))
	ok(t, os.WriteFile(crashed.path+"-shm", nil, 0o666))

	cases := map[file]string{newer: "newer format odexa-archive-4", other: "another program's SQLite database", crashed: "a provider's store"}
	// The log lies beside the link's target.
	linked := file{t: t, path: filepath.Join(t.TempDir(), "link.db"), roots: w.roots()}
	if os.Symlink(crashed.path, linked.path) == nil {
		cases[linked] = "a provider's store"
	}
	for f, want := range cases {
		before, names := f.bytes(), fmt.Sprint(f.leftBehind())
		_, importErr := f.try(w.bundles[1], types.ImportOptions{})
		_, openErr := Open(t.Context(), f.path)
		for _, err := range []error{importErr, openErr} {
			if wire.IsVerdict(err) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		if !bytes.Equal(f.bytes(), before) || fmt.Sprint(f.leftBehind()) != names {
			t.Errorf("%s was touched", want)
		}
	}
}
