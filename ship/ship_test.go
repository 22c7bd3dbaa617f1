package ship_test

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func TestAnAgreementAtRestCostsNothingUntilItGainsARow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	resting, write := w.holding("resting")
	resting.Send(resting.End(write))
	w.holding("open")
	var counts []int64
	for night := range 4 {
		w.Wait(day)
		if night == 2 {
			resting.Send(resting.Retrieve())
		}
		counts = append(counts, w.ship().Snapshots)
	}
	w.Wait(day)
	if last := w.ship(); !slices.Equal(counts, []int64{2, 1, 2, 2}) || last.Snapshots != 1 || last.Settled != 1 {
		t.Errorf("the nights had %v snapshots, and then %+v", counts, last)
	}
	w.wantWhole(5)
}

func TestOnlyNewLinesAreSentAcrossTheEndOfASegment(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a, write := w.holding("one")
	for night, reports := range []int{wire.SegmentLines - 6, 1, 1, 0, 1, 40} {
		for range reports {
			a.Send(a.Checkpoint(write))
		}
		w.Wait(day)
		if shipped := w.ship(); night > 0 && shipped.Bytes > int64(4000+1000*reports) {
			t.Errorf("%d reports took %d bytes", reports, shipped.Bytes)
		}
		w.wantWhole(int64(night + 1))
		w.wantAsBuilt("one")
	}
}

func TestABadRowIsNamedAndStopsNoOtherAgreement(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	bad, write := w.holding("bad")
	w.holding("good")
	w.ship()
	w.Wait(day)
	bad.Send(bad.Checkpoint(write))
	w.sql(`UPDATE intakes SET sequence = 70, report = 'x' || report WHERE agreement_id = 'bad' AND sequence = 5`)
	shipped := w.ship()
	if r := shipped.Refused; len(r) != 1 || r[0].Table != "intakes" || r[0].Sequence != "70" || !wire.IsVerdict(r[0].Err) {
		t.Fatalf("got %+v", r)
	}
	if last, _ := w.receive(); !slices.Equal(last.Outstanding, []string{"bad"}) || last.Added != 1 {
		t.Errorf("got %+v", last)
	}
	w.Wait(day)
	w.sql(`UPDATE intakes SET sequence = 5, report = substr(report, 2) WHERE sequence = 70`)
	w.ship()
	w.wantWhole(3)
	w.wantAsBuilt("bad")
}

func TestAStoreThatLostOrSlippedInARowShipsItsLogWhole(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"lost":       `DELETE FROM intakes WHERE sequence = 5`,
		"slipped in": `INSERT INTO admissions SELECT agreement_id, 0, 'late', gateway_id, actions, purposes, admitted_at FROM admissions`,
	} {
		for _, rest := range []time.Duration{0, 2 * day} {
			w := newWorld(t, "storage-free", march)
			a, write := w.holding("one")
			a.Send(a.End(write))
			w.Wait(rest)
			w.ship()
			w.sql(change)
			w.Wait(day)
			shipped := w.ship()
			if _, forks := w.receive(); forks != 1 || !slices.Equal(shipped.Rewritten, []string{"one"}) {
				t.Errorf("%s after %s: got %d forks and %+v", name, rest, forks, shipped)
			}
			w.wantAsBuilt("one")
		}
	}
}

func TestKeysThatWereBoundAsBytesAreShipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a, write := w.holding("one")
	a.Send(a.End(write))
	w.Wait(2 * day)
	w.ship()
	a.Send(a.Retrieve())
	w.sql(`UPDATE intakes SET agreement_id = CAST(agreement_id AS BLOB) WHERE sequence = 6`)
	w.ship()
	w.wantWhole(2)
	w.wantAsBuilt("one")
}

func TestAVanishedAgreementIsUnexportedWhileItIsOwed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.holding("one")
	w.ship()
	w.sql(`DELETE FROM agreements`)
	w.Wait(day)
	if shipped := w.ship(); !slices.Equal(shipped.Unexported, []string{"one"}) {
		t.Errorf("got %+v", shipped)
	}
}

func TestAnUnexportedAgreementStaysOwedOnceItsBadRowIsRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a, write := w.holding("resting")
	a.Send(a.End(write))
	w.Wait(2 * day)
	w.ship()
	w.sql(`INSERT INTO intakes SELECT agreement_id, 6, report, 'garbage' FROM intakes WHERE sequence = 5`)
	w.Wait(day)
	if shipped := w.ship(); len(shipped.Unexported) != 1 {
		t.Fatalf("got %+v", shipped)
	}
	w.sql(`DELETE FROM intakes WHERE sequence = 6`)
	w.Wait(day)
	w.ship()
	w.wantWhole(3)
	w.wantAsBuilt("resting")
}

func TestANewChainNamesWhatTheStoreHasLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	grown, write := w.holding("grown")
	for _, id := range []string{"same", "shorter", "vanished"} {
		w.holding(id)
	}
	w.ship()
	w.Wait(day)
	grown.Send(grown.Checkpoint(write))
	w.sql(`DELETE FROM agreements WHERE agreement_id = 'vanished';
		DELETE FROM intakes WHERE agreement_id = 'shorter' AND sequence = 4`)
	options := w.options()
	options.Full = true
	shipped := must(ship.Run(t.Context(), w.key, options))
	if got := fmt.Sprint(shipped.Rewritten, shipped.Vanished, shipped.Unexported); got != "[shorter] [vanished] []" {
		t.Errorf("got %s", got)
	}
	if _, rollbacks := w.receive(); rollbacks != 1 {
		t.Errorf("got %d rollbacks", rollbacks)
	}
	w.wantAsBuilt("grown")
}

// restingTwoNights ships an agreement, and ships it again once it is at rest. It returns the two files.
func (w *world) restingTwoNights() (first, second string) {
	a, write := w.holding("resting")
	first = w.ship().Path
	a.Send(a.End(write))
	w.Wait(2 * day)
	return first, w.ship().Path
}

// takeOne imports one file, whatever comes of it.
func (w *world) takeOne(name, file string) {
	inbox := w.t.TempDir()
	ok(os.Link(file, filepath.Join(inbox, filepath.Base(file))))
	w.withArchive(name, func(db *archive.Archive) {
		ok(db.ImportInbox(w.t.Context(), inbox, w.roots(), types.ImportOptions{}, types.InboxResults{
			Bundle:   func(string, *types.Imported, error) error { return nil },
			Shipment: func(string, *types.ImportedShipment, error) error { return nil },
		}))
	})
}

func TestOnlyATrustedNewChainEndsABreak(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	_, second := w.restingTwoNights()
	w.takeOne("a.db", second)
	w.Wait(day)
	options := w.options()
	options.Full = true
	w.takeOne("a.db", must(ship.Run(t.Context(), w.key, options)).Path)
	if broken := must(w.summary(w.roots())).Coverage.BrokenChains; len(broken) > 0 {
		t.Errorf("got %+v", broken)
	}
	thumbprint := must(keys.Thumbprint(must(keys.LoadPublic(w.path("service.pem")))))
	ok(trust.Edit(w.path("trust.json"), func(e *trust.Editor) error {
		_, err := e.Revoke(thumbprint)
		return err
	}))
	if broken := must(w.summary(w.roots())).Coverage.BrokenChains; len(broken) != 1 {
		t.Errorf("got %+v", broken)
	}
}

func (w *world) summary(roots *trust.Roots) (summary *types.Summary, err error) {
	w.withArchive("a.db", func(db *archive.Archive) { summary, err = db.Summary(w.t.Context(), roots, types.Filter{}) })
	return summary, err
}

func TestAShipmentVouchesForASnapshotThatCameInACopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	_, second := w.restingTwoNights()
	ok(w.Export("resting", w.path("resting"+bundle.Extension)))
	w.Wait(day)
	w.ship()
	w.takeOne("a.db", second)
	w.takeOne("bundles.db", w.path("resting"+bundle.Extension))
	w.withArchive("bundles.db", func(from *archive.Archive) {
		w.withArchive("a.db", func(to *archive.Archive) { must(from.Copy(t.Context(), to, w.roots(), types.CopyOptions{})) })
	})
	w.wantWhole(3)
	if at := must(w.summary(w.roots())).Agreements[0].VouchedAt; at == nil || !at.Equal(w.Now()) {
		t.Errorf("vouched for at %v", at)
	}
}

func TestAShipmentIsReadAgainAfterTheNewestImportIsLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.restingTwoNights()
	w.wantWhole(2)
	db := must(sqlite.Open(w.path("a.db"), sqlite.Options{Access: sqlite.ReadWrite}))
	must(db.Exec(`DROP TRIGGER imports_no_delete; DROP TRIGGER summaries_no_delete;
		DELETE FROM imports WHERE number = 2; DELETE FROM summaries WHERE number = 2`))
	ok(db.Close())
	if _, err := w.summary(w.roots()); !strings.Contains(fmt.Sprint(err), "had 2 snapshots") {
		t.Errorf("got %v", err)
	}
	w.wantWhole(2)
	w.wantAsBuilt("resting")
	must(w.summary(w.roots()))
}

// failing signs a number of times, and then fails.
type failing struct {
	crypto.Signer
	left *atomic.Int64
}

func (f failing) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	if f.left.Add(-1) < 0 {
		return nil, errors.New("the token was pulled out")
	}
	return f.Signer.Sign(random, digest, options)
}

func TestAFailureAtEachStepLeavesAnUnbrokenChain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a, write := w.holding("one")
	w.ship()
	sequence := int64(1)
	fail := func(key crypto.Signer, cause string) {
		t.Helper()
		w.Wait(day)
		a.Send(a.Checkpoint(write))
		if _, err := ship.Run(t.Context(), key, w.options()); !strings.Contains(fmt.Sprint(err), cause) {
			t.Fatalf("got %v, want %s", err, cause)
		}
	}
	for signatures := range int64(2) {
		key := failing{w.key, new(atomic.Int64)}
		key.left.Store(signatures)
		fail(key, "pulled out")
		w.ship()
		sequence++
		w.wantWhole(sequence)
	}

	// A run that stopped before the state was saved, and one that stopped after.
	before := must(os.ReadFile(w.path("state")))
	w.Wait(day)
	ok(os.Rename(w.ship().Path, w.path("state.next")))
	ok(os.WriteFile(w.path("state"), before, 0o666))
	w.Wait(day)
	unpublished := w.ship()
	ok(os.Rename(unpublished.Path, w.path("state.next")))
	w.Wait(day)
	if last := w.ship(); unpublished.Recovered != "" || last.Recovered != unpublished.Path {
		t.Errorf("recovered %q, and then %q", unpublished.Recovered, last.Recovered)
	}
	w.wantWhole(sequence + 2)
	if published := must(os.ReadDir(w.path("outbox"))); int64(len(published)) != sequence+2 {
		t.Errorf("the outbox has %v", published)
	}
}

func TestRunsOnOneStateTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.holding("one")
	options := w.options()
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() { must(ship.Run(t.Context(), w.key, options)) })
	}
	runs.Wait()
	w.wantWhole(4)
}

func TestAStateThatCannotBeUsedIsNamedAndKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.holding("one")
	w.ship()
	good, options := must(os.ReadFile(w.path("state"))), w.options()
	later := bytes.Replace(good[:len(good)-sha256.Size], []byte("state-1"), []byte("state-2"), 1)
	checksum := sha256.Sum256(later)
	for cause, content := range map[string][]byte{
		"is damaged": good[:len(good)-1], "not a state": []byte("notes\n"), "later release": append(later, checksum[:]...),
	} {
		ok(os.WriteFile(options.State, content, 0o666))
		options.Full = false
		_, err := ship.Run(t.Context(), w.key, options)
		if !strings.Contains(fmt.Sprint(err), cause) || !bytes.Equal(must(os.ReadFile(options.State)), content) {
			t.Errorf("got %v, want %s and the same file", err, cause)
		}
		options.Full = true
		if _, err := ship.Run(t.Context(), w.key, options); (err == nil) != (cause == "is damaged") {
			t.Errorf("%s, a new chain gave %v", cause, err)
		}
	}
}

func TestRowsWrittenDuringARunNeverMakeItsStatementFalse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", time.Now().Add(-time.Hour))
	var agreements []*fixtures.Agreement
	for i := range 100 {
		agreements = append(agreements, w.Agree(fmt.Sprint("a", i), fixtures.Terms{}))
	}
	options := w.options()
	options.At = time.Time{}
	var committed atomic.Int64
	var writer sync.WaitGroup
	var stop atomic.Bool
	writer.Go(func() {
		for i := 0; !stop.Load(); i++ {
			w.Wait(time.Since(w.Now()))
			a := agreements[i*37%len(agreements)]
			a.Send(a.Deliver())
			ok(w.Save())
			committed.Add(1)
		}
	})
	var before int64
	for range 3 {
		before = committed.Load()
		if shipped := must(ship.Run(t.Context(), w.key, options)); len(shipped.Refused)+len(shipped.Rewritten) > 0 {
			t.Errorf("got %+v", shipped)
		}
	}
	stop.Store(true)
	writer.Wait()
	wantReports := func(atLeast int64) {
		w.withArchive("a.db", func(db *archive.Archive) {
			if got := must(db.Summary(t.Context(), w.roots(), types.Filter{})).Reports; got < atLeast {
				t.Errorf("the archive has %d reports, though %d were there before the run", got, atLeast)
			}
		})
	}
	w.wantWhole(3)
	wantReports(before)
	must(ship.Run(t.Context(), w.key, options))
	w.wantWhole(4)
	wantReports(committed.Load())
}

func TestAFrozenStateGoesOnWithItsChain(t *testing.T) {
	t.Parallel()
	const stores = "../fixtures/format1/stores/"
	w := &world{t: t, dir: t.TempDir(), key: must(keys.Open(t.Context(), stores+"service-test-key.pem"))}
	ok(os.CopyFS(w.dir, os.DirFS("../fixtures/ship")))
	ok(os.WriteFile(w.path("trust.json"), must(os.ReadFile(stores+"trust.json")), 0o666))
	shipped := must(ship.Run(t.Context(), w.key, ship.Options{
		Store: stores + "storage-paid.db", State: w.path("state"), Out: w.path("outbox"),
		At: time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC),
	}))
	first := must(os.Stat(must(filepath.Glob(w.path("outbox/000001-*")))[0]))
	if shipped.Snapshots != 2 || len(shipped.Rewritten) > 0 || shipped.Bytes > first.Size()/2 {
		t.Errorf("want what is new of 2 snapshots, got %+v", shipped)
	}
	w.wantWhole(2)
}
