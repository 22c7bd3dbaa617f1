//go:build !wasm

package bundle_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// provider is the folder of a fixtures.Provider with one agreement, "a".
type provider struct {
	t   *testing.T
	dir string
}

func play(t *testing.T, profile string, script func(*fixtures.Provider, *fixtures.Agreement)) provider {
	dir := filepath.Join(t.TempDir(), "a #b?c%41 é")
	must(0, os.Mkdir(dir, 0o777))
	p := must(fixtures.NewProvider(t.Context(), dir, profile, noon))
	p.Revise()
	script(p, p.Agree("a", fixtures.Terms{}))
	must(0, p.Close())
	return provider{t, dir}
}

func (p provider) sql(statements string) {
	db := must(sqlite.Open(filepath.Join(p.dir, "store.db"), sqlite.Options{Access: sqlite.ReadWrite}))
	defer db.Close()
	must(db.Exec(statements))
}

func (p provider) buildTo(w io.Writer, at time.Time) (string, error) {
	return p.buildFrom(filepath.Join(p.dir, "store.db"), w, at)
}

func (p provider) key() *ecdsa.PrivateKey {
	return must(keyfile.Private(filepath.Join(p.dir, "service.pem")))
}

func (p provider) buildFrom(name string, w io.Writer, at time.Time) (string, error) {
	store, err := bundle.OpenStore(p.t.Context(), name)
	if err != nil {
		return "", err
	}
	defer store.Close()
	return store.Build(p.t.Context(), w, "a", p.key(), bundle.BuildOptions{At: at})
}

func (p provider) build(at time.Time) []byte {
	var packed bytes.Buffer
	must(p.buildTo(&packed, at))
	return packed.Bytes()
}

func (p provider) verify(packed []byte) *verify.Evidence {
	return must(verify.Bundle(p.t.Context(), bundle.NewReader(bytes.NewReader(packed)), must(trust.Load(filepath.Join(p.dir, "trust.json"))), verify.Options{}))
}

func pathsOf(packed []byte) (paths []string) {
	src := bundle.NewReader(bytes.NewReader(packed))
	for path, _, err := src.Next(); err == nil; path, _, err = src.Next() {
		paths = append(paths, path)
	}
	return paths
}

func TestABundleTakesWhatItsRowsReachAndNoMore(t *testing.T) {
	t.Parallel()
	agreement := []string{wire.PolicyPath, wire.TermsPath, wire.PartiesPath, wire.RequestPath, wire.OfferPath, wire.AcceptancePath, wire.ReceiptPath}
	// Only the assets cite revision 1, and revision 4 is newer than the snapshot.
	for profile, want := range map[string][]string{
		"free":       {"authority/000002.json", "authority/000003.json", "reports/000001.jsonl"},
		"free-asset": {"authority/000001.json", "authority/000002.json", "authority/000003.json", "assets/000001.jsonl", "reports/000001.jsonl"},
	} {
		p := play(t, profile, func(p *fixtures.Provider, a *fixtures.Agreement) {
			a.Send(a.Retrieve())
			other := p.Agree("other", fixtures.Terms{})
			other.Send(other.Deliver())
			for range 2 {
				p.Wait(time.Hour)
				p.Revise()
			}
		})
		p.sql(`INSERT INTO assets VALUES ('sha256:unreached', 'x')`)
		packed := p.build(noon.Add(time.Hour))
		if got := slices.DeleteFunc(pathsOf(packed)[1:], func(path string) bool { return slices.Contains(agreement, path) }); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", profile, got)
		}
		evidence := p.verify(packed)
		if parties := evidence.Summary().Parties; !slices.Equal(parties, []verify.Party{{ID: "agent", Role: "agent"}}) {
			t.Errorf("%s: got the parties %v", profile, parties)
		}
		if again := must(p.buildTo(io.Discard, noon.Add(time.Hour))); again != evidence.SnapshotID() {
			t.Errorf("%s: the same store and time gave %s and %s", profile, evidence.SnapshotID(), again)
		}
	}
}

func TestViewsAndLooseValuesGiveTheSameSnapshot(t *testing.T) {
	t.Parallel()
	p := play(t, "paid", func(_ *fixtures.Provider, a *fixtures.Agreement) { a.Send(a.Deliver(), a.Retrieve()) })
	want := must(p.buildTo(io.Discard, noon))
	p.sql(`ALTER TABLE intakes RENAME TO theirs;
		CREATE VIEW intakes AS SELECT intake, CAST(report AS BLOB) AS report, sequence * 10 AS sequence, agreement_id FROM theirs ORDER BY sequence DESC;
		UPDATE admissions SET actions = '[' || char(10) || ' "retrieve" ]';
		UPDATE agreements SET offer = CAST(offer AS TEXT)`)
	if got := must(p.buildTo(io.Discard, noon)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAStoreThatDoesNotFitSaysWhy(t *testing.T) {
	t.Parallel()
	for statement, want := range map[string]string{
		`DROP TABLE meta`: "no meta row",
		`UPDATE meta SET value = 'paid-agreement-2'`:                           `its format is "paid-agreement-2"`,
		`UPDATE meta SET value = 'free-agreement-1'`:                           "profile_mismatch",
		`DROP TABLE admissions`:                                                "no such table: admissions",
		`DELETE FROM agreements`:                                               `has no agreement "a"`,
		`UPDATE agreements SET mandate = NULL`:                                 "profile_mismatch",
		`UPDATE agreements SET receipt = receipt || char(10)`:                  "malformed_record",
		`DELETE FROM documents WHERE kind = 'terms'`:                           "the store lacks the document",
		`DELETE FROM documents WHERE kind = 'authority'`:                       "the store has no authority",
		`DELETE FROM parties WHERE role = 'gateway'`:                           `the parties list no gateway "gateway"`,
		`UPDATE parties SET jwk = '{}'`:                                        "stored jwk",
		`UPDATE parties SET kid = NULL`:                                        "store.db: reading table parties: a row does not fit its table",
		`DELETE FROM assets`:                                                   "missing_asset",
		`DELETE FROM intakes WHERE sequence = 1`:                               "bad_sequence",
		`UPDATE intakes SET report = '"}' || char(10) || '{'`:                  "not a compact JWS",
		`UPDATE intakes SET report = hex(zeroblob(40000))`:                     "limit of 64 KiB",
		`UPDATE admissions SET actions = '["a"],"x":["b"]'`:                    "actions must be an array",
		`DELETE FROM documents WHERE CAST(body AS TEXT) LIKE '%"revision":3%'`: "revision 3 is not known",
	} {
		t.Run(statement, func(t *testing.T) {
			p := play(t, "paid-asset", func(p *fixtures.Provider, a *fixtures.Agreement) {
				a.Send(a.Deliver(), a.Retrieve())
				p.Revise()
				p.Revise()
			})
			p.sql(statement)
			if _, err := p.buildTo(io.Discard, noon); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

// writerFunc lets a test act between the two readings of a build.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestBuildSeesOneSnapshotBesideALiveWriter(t *testing.T) {
	t.Parallel()
	const reports = wire.SegmentLines + 200
	p := play(t, "free", func(_ *fixtures.Provider, a *fixtures.Agreement) {
		for range reports {
			a.Send(a.Retrieve())
		}
	})
	p.sql(`CREATE TABLE later AS SELECT * FROM intakes WHERE sequence > 1000; DELETE FROM intakes WHERE sequence > 1000`)
	writer := must(sqlite.Open(filepath.Join(p.dir, "store.db"), sqlite.Options{Access: sqlite.ReadWrite, Pragmas: []string{"wal_autocheckpoint(0)"}}))
	defer writer.Close()
	addUpTo := func(sequence int) {
		must(writer.Exec(`INSERT OR IGNORE INTO intakes SELECT * FROM later WHERE sequence <= ?`, sequence))
	}
	addUpTo(1100)
	if must(os.Stat(filepath.Join(p.dir, "store.db-wal"))).Size() == 0 {
		t.Fatal("the rows are not in the WAL")
	}

	var packed bytes.Buffer
	commitTheRest := sync.OnceFunc(func() { addUpTo(reports) })
	must(p.buildTo(writerFunc(func(data []byte) (int, error) {
		commitTheRest()
		return packed.Write(data)
	}), noon))
	during, after := p.verify(packed.Bytes()), p.verify(p.build(noon))
	for evidence, want := range map[*verify.Evidence]int{during: 1100, after: reports} {
		if got := must(metrics.Of(evidence, time.Time{})).Reports.Total; got != want {
			t.Errorf("%d reports, want %d", got, want)
		}
	}
	if history := must(verify.Compare(during, after)); history.Relation != verify.Consistent {
		t.Errorf("got %v", history)
	}
	// A later snapshot with fewer rows parts from the other in its second segment.
	must(writer.Exec(`DELETE FROM intakes WHERE sequence > 1030`))
	want := verify.History{Relation: verify.Rollback, Member: "reports/000002.jsonl", Line: 7}
	if got := must(verify.Compare(p.verify(p.build(noon.Add(time.Second))), after)); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASnapshotIsNeverOlderThanItsLatestRow(t *testing.T) {
	t.Parallel()
	const ahead = 90 * 365 * 24 * time.Hour
	p := play(t, "free", func(p *fixtures.Provider, a *fixtures.Agreement) {
		p.Wait(ahead)
		a.Send(a.Retrieve())
	})
	if got := p.verify(p.build(time.Time{})).Summary().SnapshotAt; !got.Equal(noon.Add(ahead)) {
		t.Errorf("with the clock behind the store, the snapshot is at %s", got)
	}
	if _, err := p.buildTo(io.Discard, noon); err == nil || !strings.Contains(err.Error(), "older than the agreement's latest row") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedWriteOrAnInterruptIsNoFault(t *testing.T) {
	t.Parallel()
	p := play(t, "free", func(_ *fixtures.Provider, a *fixtures.Agreement) { a.Send(a.Retrieve()) })
	full := errors.New("the disk is full")
	if _, err := p.buildTo(writerFunc(func([]byte) (int, error) { return 0, full }), noon); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := verify.Bundle(ctx, bundle.NewReader(bytes.NewReader(p.build(noon))), new(trust.Roots), verify.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAStoreListsItsAgreementsInOrder(t *testing.T) {
	p := play(t, "free", func(p *fixtures.Provider, _ *fixtures.Agreement) {
		p.Agree("z", fixtures.Terms{})
		p.Agree("B", fixtures.Terms{})
	})
	store := must(bundle.OpenStore(t.Context(), filepath.Join(p.dir, "store.db")))
	defer store.Close()
	if got := strings.Join(must(store.Agreements(t.Context())), " "); got != "B a z" {
		t.Errorf("got %q", got)
	}
}
