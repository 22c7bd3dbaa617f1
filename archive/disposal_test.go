package archive

import (
	"bytes"
	"io"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// acmeTerms has "acme" in each name, and nothing else has.
var acmeTerms = fixtures.Terms{
	Principal: "urn:example:acme", Client: "acme-crawler", Agent: "acme-agent",
	Resource: "https://news.example/articles/for-acme",
}

var ofAcme = types.Filter{PrincipalID: acmeTerms.Principal}

// disposing is an archive with a bundle and two shipments, of acme's agreement and another. Its
// stamps are renewed. Acme's has three of the five snapshots, and a copy that was kept too long.
type disposing struct {
	file
	w *world
	// straggle has each agreement get one more report, and so another snapshot.
	straggle func()
	heads    []string // every one that it has had
}

func newDisposing(t *testing.T, place archivetest.Place) *disposing {
	w := newWorld(t, "storage-free", march)
	d, gone, other := &disposing{w: w}, w.Agree("acme-1", acmeTerms), w.Agree("other", fixtures.Terms{})
	late, timely := gone.Write("acme-copy", nil), other.Write("copy", nil)
	gone.Send(late, gone.Start(late))
	other.Send(timely, other.Start(timely))
	w.Wait(time.Hour)
	ofGone, ofOther := gone.Checkpoint(late), other.Checkpoint(timely)
	d.straggle = func() {
		gone.Send(ofGone)
		other.Send(ofOther)
	}
	first := w.export("acme-1")
	w.authority().SetTime(march.Add(10 * day))
	w.stampBeside(first)
	second := w.pinned("second", 20)
	d.file = newArchive(t, place, w.roots(), first)
	for _, step := range []func(){
		func() { d.night(nil) },
		func() {
			other.Send(other.End(timely))
			w.Wait(7 * day)
			gone.Send(gone.End(late))
			d.night(nil)
		},
		func() { must(d.stampBy(w.tsa)) },
		func() { must(d.renewBy(second)) },
	} {
		d.heads = append(d.heads, d.head())
		step()
	}
	d.heads = append(d.heads, d.head())
	return d
}

func (d *disposing) inbox() string { return filepath.Join(d.w.dir, "inbox") }

func (d *disposing) ship() {
	d.w.Wait(day)
	ok(d.t, d.w.Save())
	in := func(name string) string { return filepath.Join(d.w.dir, name) }
	options := ship.Options{Store: in("store.db"), State: in("state"), Out: d.inbox(), At: d.w.Now()}
	must(ship.Run(d.t.Context(), must(keyfile.Private(in("service.pem"))), options))
}

func (d *disposing) night(decisions []types.Decision) {
	d.ship()
	d.takeInbox(d.inbox(), types.ImportOptions{Decisions: decisions})
}

// takeInbox requires that nothing is refused, and sums the results of the shipments.
func (f file) takeInbox(inbox string, options types.ImportOptions) (total types.ImportedShipment) {
	f.t.Helper()
	ok(f.t, f.use(func(a *Archive) error {
		return a.ImportInbox(f.t.Context(), inbox, f.roots, options, types.InboxResults{
			Bundle:   func(_ string, _ *types.Imported, err error) error { return err },
			Snapshot: func(_ string, _ verify.Shipped, _ *types.Imported, err error) error { return err },
			Shipment: func(_ string, one *types.ImportedShipment, err error) error {
				if err == nil {
					total.Added, total.Discarded = total.Added+one.Added, total.Discarded+one.Discarded
					total.Repaired = total.Repaired || one.Repaired
				}
				return err
			},
		})
	}))
	return total
}

func (f file) disposals(filter types.Filter, decisions []types.Decision) (all []types.Disposal) {
	f.t.Helper()
	ok(f.t, f.use(func(a *Archive) (err error) {
		all, _, err = a.Disposals(f.t.Context(), f.roots, filter, types.CaseOptions{Decisions: decisions})
		return err
	}))
	return all
}

func byLegal(d types.Decision) types.Decision {
	d.By, d.Note = "Legal", "As agreed"
	return d
}

// settleAll closes every open case.
func (f file) settleAll() (decisions []types.Decision) {
	ok(f.t, f.use(func(a *Archive) error {
		for _, c := range must(a.Cases(f.t.Context(), f.roots, types.Filter{}, types.CaseOptions{})).Listed {
			decisions = append(decisions, byLegal(c.Decide(types.Settled)))
		}
		return nil
	}))
	return decisions
}

// discardAcme returns the decisions that close its cases, and last its discard.
func (f file) discardAcme() []types.Decision {
	f.t.Helper()
	settled := f.settleAll()
	found := f.disposals(ofAcme, settled)
	if len(found) != 1 || found[0].Obstacle != "" {
		f.t.Fatalf("got %+v", found)
	}
	return append(settled, byLegal(found[0].Decide(types.Discard)))
}

func (d *disposing) disposed(place archivetest.Place, decisions []types.Decision) file {
	d.t.Helper()
	target := file{t: d.t, path: place(d.t), roots: d.roots}
	copied := d.copyTo(target, types.CopyOptions{Decisions: decisions})
	if !copied.Complete() || copied.Flagged() || len(copied.Damage) > 0 || copied.Discarded != 3 ||
		copied.ToHead != copied.FromHead {
		d.t.Fatalf("got %+v", copied)
	}
	return target
}

func (f file) totalUnder(decisions []types.Decision) (total types.Group, err error) {
	err = f.use(func(a *Archive) error {
		grouped, err := a.WithDecisions(decisions).Groups(f.t.Context(), f.roots, types.Filter{})
		total = grouped.Total
		return err
	})
	return total, err
}

func (f file) wantIntactUnder(decisions []types.Decision, snapshots, holes int, heads ...string) {
	f.t.Helper()
	for _, head := range heads {
		report := f.check(types.CheckOptions{Decisions: decisions, Head: head})
		if got := report.Totals; !report.Intact() || got.Snapshots != snapshots || got.Discarded != holes {
			f.t.Fatalf("under the head %s, got %+v", head, report)
		}
	}
}

// recoverable returns the archive's bytes, every zstd frame in them that opens alone, and every piece.
func (f file) recoverable() []byte {
	raw := f.bytes()
	all := slices.Clone(raw)
	decoder := must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)))
	defer decoder.Close()
	for at := range raw {
		if bytes.HasPrefix(raw[at:], []byte("\x28\xb5\x2f\xfd")) && decoder.Reset(bytes.NewReader(raw[at:])) == nil {
			opened, _ := io.ReadAll(decoder) // it ends at the bytes after the frame
			all = append(all, opened...)
		}
	}
	ok(f.t, f.use(func(a *Archive) error {
		rows := must(a.read(f.t.Context()))
		files := blobs.New(rows)
		return storage.Each(rows, func(blob *storage.Blob) error {
			content, found, err := files.Get(blob.Kind, blob.Digest)
			if !found {
				f.t.Errorf("the piece %s cannot be read, so it may hold anything", blob.Digest)
			}
			all = slices.Concat(all, content, []byte(storage.Attach(content, blob.Envelope)))
			return err
		})
	}))
	return all
}

// linesOf returns every line of every file of some agreements' snapshots.
func (f file) linesOf(filter types.Filter) (lines []string) {
	for _, agreement := range f.disposals(filter, nil) {
		for _, id := range agreement.SnapshotIDs {
			for file := range slices.Chunk(contents(must(f.export(id))), 2) {
				lines = slices.AppendSeq(lines, strings.Lines(file[1]))
			}
		}
	}
	return lines
}

func TestNoByteOfADiscardedAgreementSurvivesACopy(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		d := newDisposing(t, place)
		shared := d.linesOf(types.Filter{AgreementID: "other"})
		secrets := slices.DeleteFunc(d.linesOf(ofAcme), func(line string) bool { return slices.Contains(shared, line) })
		secrets = append(secrets, "acme")
		decisions := d.discardAcme()
		before, _ := d.totalUnder(decisions)
		disposed := d.disposed(place, decisions)
		disposed.wantIntactUnder(decisions, 2, 3, d.heads...)
		if after := must(disposed.totalUnder(decisions)); after.Agreements != 1 || after.CopiesOver != 0 ||
			after.Discarded != 1 || !reflect.DeepEqual(before, after) {
			t.Errorf("before the copy %+v, and after it %+v", before, after)
		}

		ok(t, disposed.use(func(a *Archive) error {
			id := decisions[len(decisions)-1].SnapshotIDs[0]
			_, err := a.WithDecisions(decisions).Export(t.Context(), id, io.Discard, types.ExportOptions{})
			if err == nil || wire.IsVerdict(err) {
				t.Errorf("the export of a hole gave %v", err)
			}
			return nil
		}))

		// Neither the old inbox nor a later snapshot brings it back.
		d.straggle()
		d.ship()
		got := disposed.takeInbox(d.inbox(), types.ImportOptions{Decisions: decisions})
		if got.Added != 1 || got.Discarded != 1 {
			t.Errorf("got %+v", got)
		}
		if got := disposed.takeInbox(d.inbox(), types.ImportOptions{Decisions: decisions}); got.Discarded != 0 {
			t.Errorf("a shipment was read again: %+v", got)
		}
		got = disposed.takeInbox(d.inbox(), types.ImportOptions{Decisions: decisions, Repair: true})
		if got.Discarded != 3 || got.Repaired {
			t.Errorf("got %+v", got)
		}
		if !must(disposed.try(d.w.bundles[0], types.ImportOptions{Decisions: decisions})).Discarded {
			t.Error("a bundle was not skipped")
		}
		if total := must(disposed.totalUnder(decisions)); len(total.Doubts) > 0 {
			t.Errorf("got %+v", total)
		}
		server := httptest.NewServer(d.w.tsa)
		defer server.Close()
		d.w.tsa.SetTime(march.Add(30 * day))
		ok(t, disposed.use(func(a *Archive) error {
			stamped := must(a.WithDecisions(decisions).Stamp(t.Context(), stamp.Authority{URL: server.URL}, d.roots))
			if stamped.Stamped != 1 || stamped.Already != 2 || stamped.Discarded != 3 {
				t.Errorf("got %+v", stamped)
			}
			return nil
		}))
		again := file{t: t, path: place(t), roots: d.roots}
		copied := disposed.copyTo(again, types.CopyOptions{Decisions: decisions})
		if !copied.Complete() || copied.ToHead != copied.FromHead {
			t.Errorf("got %+v", copied)
		}

		old := d.recoverable()
		for _, f := range []file{disposed, again} {
			f.wantIntactUnder(decisions, 3, 3, d.heads[0], d.heads[4])
			left := f.recoverable()
			for _, secret := range secrets {
				if was, is := bytes.Contains(old, []byte(secret)), bytes.Contains(left, []byte(secret)); !was || is {
					t.Errorf("found in the old archive: %t, and in the new: %t: %.80s", was, is, secret)
				}
			}
		}
	})
}

func TestAHoleThatNoDecisionCoversIsDamage(t *testing.T) {
	thorough(t)
	d := newDisposing(t, archivetest.File)
	decisions := d.discardAcme()
	disposed, head := d.disposed(archivetest.File, decisions), d.heads[4]
	wantDamage := func(f file, decisions []types.Decision) {
		t.Helper()
		for _, options := range []types.CheckOptions{{}, {Since: head}, {Part: 2, Parts: 2}} {
			if options.Decisions = decisions; f.check(options).Intact() {
				t.Errorf("a check passed: %+v", options)
			}
		}
		ok(t, f.use(func(a *Archive) error {
			a = a.WithDecisions(decisions)
			_, _, ofHead := a.Head(t.Context())
			_, ofKeptHead := a.CheckHead(t.Context(), head)
			_, ofAnswer := f.totalUnder(decisions)
			for i, err := range []error{ofHead, ofKeptHead, ofAnswer} {
				if !wire.IsVerdict(err) {
					t.Errorf("call %d gave %v", i, err)
				}
			}
			return nil
		}))
		if copied := f.copyTo(newFile(t, f.roots), types.CopyOptions{Decisions: decisions}); copied.Complete() {
			t.Errorf("got %+v", copied)
		}
	}
	wantDamage(disposed, nil)
	short := slices.Clone(decisions)
	short[len(short)-1].SnapshotIDs = short[len(short)-1].SnapshotIDs[1:]
	wantDamage(disposed, short)

	// Whoever can write the file removes the other agreement, and leaves the rows that a copy would.
	forged := disposed.clone(t)
	ok(t, forged.use(func(a *Archive) error {
		return a.backend.Write(t.Context(), storage.WriteOptions{}, func(rows storage.Writer) error {
			for _, entry := range must(rows.Entries(1, 5)) {
				if entry.Summary != nil {
					ok(t, rows.Append(&storage.Discard{Link: entry.Link}))
				}
			}
			return nil
		})
	}))
	for _, table := range []string{"summaries", "details", "subjects", "pieces WHERE kind IN (2, 3)"} {
		forged.tamper("DELETE FROM " + table)
	}
	wantDamage(forged, decisions)

	// The evidence mends it, from a backup or from the files.
	fromBackup, fromFiles := disposed.clone(t), disposed.clone(t)
	d.copyTo(fromBackup, types.CopyOptions{})
	fromFiles.add(d.w.bundles[0])
	fromFiles.takeInbox(d.inbox(), types.ImportOptions{Repair: true})
	for _, mended := range []file{fromBackup, fromFiles} {
		mended.wantIntactUnder(nil, 5, 0, head)
		if total := must(mended.totalUnder(nil)); total.CopiesOver != 1 {
			t.Errorf("got %+v", total)
		}
	}

	// A hole's own rows are guarded like any other, and a copy puts its link back.
	for _, table := range []string{"discards", "imports", "stamps"} {
		lost := disposed.clone(t)
		lost.tamper("DELETE FROM " + table + " WHERE number = 1")
		if lost.check(types.CheckOptions{Decisions: decisions}).Intact() {
			t.Errorf("the loss of a row of %s did not show", table)
		}
		if rebuilt := newFile(t, d.roots); table != "stamps" {
			lost.copyTo(rebuilt, types.CopyOptions{Decisions: decisions})
			rebuilt.wantIntactUnder(decisions, 2, 3, head)
		}
	}
}

func TestACopyKeepsWhatMayNoLongerBeDiscarded(t *testing.T) {
	thorough(t)
	d := newDisposing(t, archivetest.File)
	decisions := d.discardAcme()
	hold := byLegal(d.disposals(ofAcme, nil)[0].Decide(types.Hold))
	wantSpared := func(f file, decisions []types.Decision, obstacle string) {
		t.Helper()
		target := newFile(t, f.roots)
		copied := f.copyTo(target, types.CopyOptions{Decisions: decisions})
		if len(copied.Spared) != 1 || !strings.Contains(copied.Spared[0].Obstacle, obstacle) || !copied.Flagged() {
			t.Fatalf("want %q, got %+v", obstacle, copied)
		}
		if total := must(target.totalUnder(nil)); total.CopiesOver != 1 {
			t.Errorf("got %+v", total)
		}
	}
	wantSpared(d.file, append([]types.Decision{hold}, decisions...), "held")
	wantSpared(d.file, decisions[len(decisions)-1:], "open case")
	damaged := d.clone(t)
	damaged.tamper("DELETE FROM details WHERE class = 'finding'")
	wantSpared(damaged, decisions, "damaged")
	for _, derivation := range []int64{derive.Version, 99} { // only the evidence shows a figure to be forged
		forged := d.clone(t)
		forge(forged, "retention = 'exceeded'", func(s *storage.Summary) {
			s.Retention, s.Derivation = "within", derivation
		})
		wantSpared(forged, decisions, "damaged")
	}

	hold.Until = march
	d.disposed(archivetest.File, append([]types.Decision{hold}, decisions...))
	copied := d.copyTo(d.clone(t), types.CopyOptions{Decisions: decisions})
	if copied.Lingering != 3 || !copied.Flagged() {
		t.Errorf("got %+v", copied)
	}

	// A snapshot that was skipped is owed again once the discard is taken back.
	d.straggle()
	d.night(decisions)
	if total := must(d.totalUnder(nil)); !slices.Contains(total.Doubts, "outstanding") {
		t.Errorf("got %+v", total)
	}
	if got := d.takeInbox(d.inbox(), types.ImportOptions{}); got.Added != 1 || got.Repaired {
		t.Errorf("got %+v", got)
	}
	d.wantIntactUnder(nil, 7, 0, d.heads[4])
	if total := must(d.totalUnder(decisions)); total.CopiesOver != 1 || total.Discarded != 0 || len(total.Doubts) > 0 {
		t.Errorf("an agreement with a snapshot that no discard lists must count; got %+v", total)
	}
	wantSpared(d.file, append(d.settleAll(), decisions[len(decisions)-1]), "does not list")
}

func TestAnAgreementInUseIsNeitherDiscardedNorHidden(t *testing.T) {
	thorough(t)
	w := newWorld(t, "storage-free", time.Now().Add(-day))
	w.Agree("acme-1", acmeTerms)
	path := w.export("acme-1")
	f := newFile(t, w.roots(), path)
	found := f.disposals(ofAcme, nil)[0]
	if !strings.Contains(found.Obstacle, "use window") {
		t.Errorf("got %+v", found)
	}
	byHand := []types.Decision{byLegal(found.Decide(types.Discard))}
	if total := must(f.totalUnder(byHand)); total.Agreements != 1 || total.Discarded != 0 {
		t.Errorf("got %+v", total)
	}
	copied := f.copyTo(newFile(t, f.roots), types.CopyOptions{Decisions: byHand})
	if copied.Added != 1 || len(copied.Spared) != 1 {
		t.Errorf("got %+v", copied)
	}
}

// Were its later snapshots skipped while it still counts, its answer would stay clean and tell of no discard.
func TestAnAgreementThatCountsDespiteADiscardIsStillWatched(t *testing.T) {
	thorough(t)
	for name, start := range map[string]time.Time{"in use": time.Now().Add(-10 * day), "not all listed": march} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "storage-free", start)
			agreement := w.Agree("acme-1", acmeTerms)
			first := w.export("acme-1")
			f := newFile(t, w.roots(), first)
			decisions := []types.Decision{byLegal(f.disposals(ofAcme, nil)[0].Decide(types.Discard))}
			late := agreement.Write("acme-copy", nil)
			agreement.Send(late, agreement.Start(late))
			if start.Equal(march) {
				f.add(w.export("acme-1"))
			}
			if totals := f.check(types.CheckOptions{Decisions: decisions, MaxAge: day}).Totals; totals.Flagged != 1 ||
				totals.Lingering != 0 {
				t.Errorf("it must be stale; got %+v", totals)
			}
			w.Wait(7 * day)
			agreement.Send(agreement.End(late))
			must(f.try(w.export("acme-1"), types.ImportOptions{Decisions: decisions}))
			if total := must(f.totalUnder(decisions)); total.FindingKinds["checkpoints_missing"] != 1 {
				t.Errorf("the last snapshot must count; got %+v", total)
			}
		})
	}
}

func TestACopyHasTheCacheForgetADiscardedAgreement(t *testing.T) {
	thorough(t)
	w := newWorld(t, "storage-free", march)
	w.Agree("acme-1", acmeTerms)
	path := w.export("acme-1")
	f := newFile(t, w.roots(), path)
	decisions := f.discardAcme()
	binding := wire.Binding{Origin: wire.Origin(decisions[0].Origin), ServiceID: wire.ID(decisions[0].ServiceID)}
	isCached := func() bool { return must(cache.OpenStates(f.path)).Load(binding, "acme-1") != nil }
	was := isCached()
	f.copyTo(newFile(t, f.roots), types.CopyOptions{Decisions: decisions})
	must(f.try(path, types.ImportOptions{Decisions: decisions}))
	if !was || isCached() {
		t.Errorf("cached before: %t, and after: %t", was, isCached())
	}
}
