package backend_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
)

// These tests hold each backend to what the comments of [storage.Backend] promise.
// None is skipped with -short, so that the race detector sees them all.

func TestMain(m *testing.M) { archivetest.Main(m) }

func TestAnArchiveIsAbsentUntilItsFirstWrite(t *testing.T) {
	eachBackend(t, func(r *rig) {
		wantAbsent := func() {
			for _, options := range []storage.ReadOptions{{}, {Checking: true}} {
				if _, err := r.Read(r.ctx, options); !errors.Is(err, storage.ErrAbsent) {
					r.t.Fatalf("a read with %+v gave %v", options, err)
				}
			}
			if _, err := backend.Open(r.ctx, r.name); err == nil || wire.IsVerdict(err) {
				r.t.Fatalf("opening it to read gave %v", err)
			}
		}
		wantAbsent()
		refusal := errors.New("no")
		r.equal("the error", r.Write(r.ctx, storage.WriteOptions{}, func(storage.Writer) error { return refusal }), refusal)
		wantAbsent()

		for _, created := range []bool{true, false} {
			r.write(func(w storage.Writer) { r.equal("the outcome", w.Outcome(), storage.Outcome{Created: created}) })
		}
		r.wantChain(r.read(), nil)
		r.equal("the name", r.Name(), r.name)
		r.equal("whether the spool is a folder", must(os.Stat(r.SpoolFolder())).IsDir(), true)
	})
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	eachBackend(t, func(r *rig) {
		var entries []storage.Entry
		r.write(func(w storage.Writer) { entries = []storage.Entry{appendSnapshot(w, one, 10)} })
		for _, want := range []error{errors.New("no"), context.Canceled} {
			ctx, cancel := context.WithCancel(r.ctx)
			defer cancel()
			err := r.Write(ctx, storage.WriteOptions{}, func(w storage.Writer) error {
				appendSnapshot(w, two, 20)
				check(w.Replace(entries[0].Summary))
				if want == context.Canceled {
					cancel()
					return nil
				}
				return want
			})
			if !errors.Is(err, want) {
				r.t.Errorf("got %v, want %v", err, want)
			}
		}
		r.eachReader(func(rows storage.Reader) {
			r.wantChain(rows, entries)
			r.equal("the second agreement", must(rows.AgreementRow(two.ID)), nil)
			r.equal("the tombstones", len(rows.Tombstones()), 0)
		})
		// It has used up no id.
		r.write(func(w storage.Writer) { entries = append(entries[:1], appendSnapshot(w, two, 20)) })
		r.wantChain(r.read(), entries)
	})
}

func TestAReadShowsNoLaterWrite(t *testing.T) {
	eachBackend(t, func(r *rig) {
		var first, second storage.Entry
		r.write(func(w storage.Writer) { first = appendSnapshot(w, one, 10) })
		early := []storage.Reader{r.read(), must(r.Read(r.ctx, storage.ReadOptions{Checking: true}))}
		r.write(func(w storage.Writer) {
			check(w.Append(&storage.Detail{AgreementRow: one.ID, Item: storage.Item{Class: storage.GapItem}}))
			second = appendSnapshot(w, one, 20)
			check(w.Append(&storage.Stamp{Number: 1}))
			check(w.Replace(first.Summary))
		})
		for _, rows := range early {
			r.wantChain(rows, []storage.Entry{first})
			r.equal("the summaries", must(rows.Summaries(one.ID, storage.Newest)), []*storage.Summary{first.Summary})
			r.equal("the tally", must(rows.Tally(one.ID)).IDs, []int64{1})
			r.equal("whether the later entry exists", must(rows.Entry(second.Snapshot)).Exists(), false)
			r.equal("the later manifest", must(rows.Blobs(storage.ManifestBlob, second.Snapshot)), nil)
			r.equal("the later id", must(rows.Snapshots(second.Snapshot.Hex())), nil)
			r.equal("the details", must(rows.Details(one.ID)), nil)
			r.equal("their ids", must(rows.DetailIDs(one.ID)), nil)
			r.equal("the stamps", must(rows.Stamps(1)), nil)
			r.equal("the tombstones", rows.Tombstones(), nil)
		}
	})
}

func TestSnapshotsAreFoundByNumberIDAndAge(t *testing.T) {
	eachBackend(t, func(r *rig) {
		var entries []storage.Entry
		r.write(func(w storage.Writer) {
			entries = []storage.Entry{appendSnapshot(w, one, 30), appendSnapshot(w, two, 35), appendSnapshot(w, one, 10)}
		})
		summaries := func(numbers ...int) (all []*storage.Summary) {
			for _, number := range numbers {
				all = append(all, entries[number-1].Summary)
			}
			return all
		}
		r.writeAndRead(func(w storage.Writer) {
			entries = append(entries[:3], appendSnapshot(w, one, 30), appendSnapshot(w, one, 20))
		}, func(rows storage.Reader) {
			r.wantChain(rows, entries)
			r.equal("a range", must(rows.Entries(2, 4)), entries[1:4])
			r.equal("a range beyond the end", must(rows.Entries(6, 9)), nil)
			id := entries[3].Snapshot
			r.equal("an entry", must(rows.Entry(id)), entries[3])
			r.equal("the ids by a prefix", must(rows.Snapshots(id.Hex()[:9])), []wire.Digest{id})
			id[len(id)-1]++
			r.equal("whether a like id exists", must(rows.Entry(id)).Exists(), false)
			r.equal("the ids by a like id", must(rows.Snapshots(id.Hex())), nil)

			for around, want := range map[wire.Time][]*storage.Summary{
				0: summaries(1, 3, 4, 5), 20: summaries(1, 3, 4, 5), 21: summaries(1, 4, 5), storage.Newest: summaries(1, 4),
			} {
				r.equal(fmt.Sprint("the summaries around ", int64(around)), must(rows.Summaries(one.ID, around)), want)
			}
			tally := must(rows.Tally(one.ID))
			r.equal("the tally", slices.Sorted(slices.Values(tally.IDs)), []int64{1, 3, 4, 5})
			r.equal("whether they may diverge", tally.MayDiverge, false)
		})

		r.writeAndRead(func(w storage.Writer) {
			diverged := *entries[4].Summary
			diverged.Diverged = true
			check(errors.Join(w.Replace(entries[4].Summary), w.Append(&diverged)))
		}, func(rows storage.Reader) {
			r.equal("whether one may diverge", must(rows.Tally(one.ID)).MayDiverge, true)
			r.equal("the other's tally", must(rows.Tally(two.ID)), storage.Tally{IDs: []int64{2}})
		})
	})
}

func TestAgreementsAndTheirDetailsAreKeptApart(t *testing.T) {
	eachBackend(t, func(r *rig) {
		newOffer, newID := agreementRow("one", "another offer"), agreementRow("renamed", "first offer")
		gap := storage.Item{Class: storage.GapItem, Kind: "start_missing", About: "größe\x00", Seconds: 7, Deadline: 9}
		details := []*storage.Detail{
			{AgreementRow: one.ID, Item: gap}, {AgreementRow: two.ID, Item: gap}, {AgreementRow: one.ID, Retires: 1},
		}
		r.writeAndRead(func(w storage.Writer) {
			check(errors.Join(w.Append(newOffer), w.Append(newID)))
			for i, agreement := range []*storage.AgreementRow{one, two, one} {
				check(w.Append(details[i]))
				appendSnapshot(w, agreement, wire.Time(10+i))
			}
		}, func(rows storage.Reader) {
			r.equal("an agreement", must(rows.AgreementRow(two.ID)), agreementRow("two", "second offer"))
			r.equal("one that is not there", must(rows.AgreementRow(1)), nil)
			related := map[int64]bool{}
			for _, row := range must(rows.Related(one)) {
				related[row.ID] = true
			}
			r.equal("the related rows", related, map[int64]bool{one.ID: true, newOffer.ID: true, newID.ID: true})
			r.equal("the details", must(rows.Details(one.ID)), []*storage.Detail{details[0], details[2]})
			r.equal("their ids", slices.Sorted(slices.Values(must(rows.DetailIDs(one.ID)))), []int64{1, 3})
			r.equal("the log", must(rows.Log(one.ID)), storage.Log{details[0].Step(), details[2].Step()})
			r.equal("the owner", must(rows.DetailOwners([]int64{2})), map[int64]bool{two.ID: true})
		})
	})
}

func TestBlobsAndStampsComeBackAsTheyWent(t *testing.T) {
	eachBackend(t, func(r *rig) {
		same, newest := digest("same"), digest("newest")
		alike := same
		alike[len(alike)-1]++
		blobs := []*storage.Blob{
			{Kind: storage.FileBlob, Digest: same, Frame: []byte{0, 1, 255}},
			{Kind: storage.StampBlob, Digest: same, Frame: []byte("of another kind")},
			{Kind: storage.FileBlob, Digest: same, Base: storage.Optional(alike), Keep: 3, Frame: []byte("again")},
			{Kind: storage.StampBlob, Digest: newest, Frame: []byte("a token")},
			{Kind: storage.FileBlob, Digest: alike, Frame: make([]byte, 100_000)},
			{Kind: storage.TrustInputsBlob, Digest: same, Frame: []byte("keys")},
		}
		stamps := []*storage.Stamp{
			{Number: 2, Covers: same, Token: newest, Proof: alike, Leaf: storage.WholeStamp, OtherKey: true},
			{Number: 1, Token: newest},
			{Number: 2, Token: newest, Leaf: 1},
		}
		r.writeAndRead(func(w storage.Writer) {
			r.equal("the newest stamp blob of none", must(w.LastStampBlob()), wire.Digest{})
			for _, blob := range blobs {
				check(w.Append(blob))
			}
			for _, stamp := range stamps {
				check(w.Append(stamp))
			}
		}, func(rows storage.Reader) {
			all := every[storage.Blob](rows)
			if isCommitted(rows) {
				r.equal("the last blob", must(rows.LastID(storage.Blobs)), int64(len(blobs)))
				r.equal("the newest stamp blob", must(rows.LastStampBlob()), newest)
			} else {
				slices.SortFunc(all, func(a, b *storage.Blob) int { return cmp.Compare(a.ID, b.ID) })
			}
			r.equal("all blobs", all, blobs)
			r.equal("those of one content", must(rows.Blobs(storage.FileBlob, same)), []*storage.Blob{blobs[0], blobs[2]})
			r.equal("those of another kind", must(rows.Blobs(storage.TrustInputsBlob, same)), blobs[5:])
			r.equal("the ids, with no manifest", must(rows.Snapshots(same.Hex()[:8])), nil)
			r.equal("an import's stamps", must(rows.Stamps(2)), []*storage.Stamp{stamps[0], stamps[2]})
			r.equal("a range of stamps", must(rows.StampRange(2, 3)), stamps[1:])

			stop, calls := errors.New("enough"), 0
			r.equal("the error of Each", rows.Each(storage.Blobs, func(storage.Row) error { calls++; return stop }), stop)
			r.equal("its calls", calls, 1)
		})
	})
}

func TestAReplacedRowLeavesATombstoneAndKeepsItsID(t *testing.T) {
	eachBackend(t, func(r *rig) {
		var old storage.Entry
		var manifest storage.Blob
		var summary storage.Summary
		r.write(func(w storage.Writer) { old = appendSnapshot(w, one, 10) })
		r.writeAndRead(func(w storage.Writer) {
			oldManifest := must(w.Blobs(storage.ManifestBlob, old.Snapshot))[0]
			manifest, summary = *oldManifest, *old.Summary
			manifest.Frame, summary.Copies = []byte("packed anew"), 9
			check(errors.Join(w.Replace(oldManifest), w.Append(&manifest), w.Replace(old.Summary), w.Append(&summary)))
			check(w.Repair())
			r.equal("the outcome of a repair with no damage", w.Outcome(), storage.Outcome{})
		}, func(rows storage.Reader) {
			r.equal("the new ids", []int64{manifest.ID, summary.ID}, []int64{2, 2})
			r.equal("the manifests", must(rows.Blobs(storage.ManifestBlob, old.Snapshot)), []*storage.Blob{&manifest})
			r.equal("all summaries", every[storage.Summary](rows), []*storage.Summary{&summary})
			r.equal("the entry's summary", must(rows.Entry(old.Snapshot)).Summary, &summary)
			r.equal("the tally", must(rows.Tally(one.ID)).IDs, []int64{2})
			var tombstones []string
			for _, tombstone := range rows.Tombstones() {
				tombstones = append(tombstones, fmt.Sprint(tombstone.Place, tombstone.Reason))
			}
			r.equal("the tombstones", tombstones, []string{"{pieces 1}replaced", "{summaries 1}replaced"})
		})
	})
}

func TestLastShowsAGapInTheChain(t *testing.T) {
	eachBackend(t, func(r *rig) {
		var third storage.Link
		r.writeAndRead(func(w storage.Writer) {
			third = appendSnapshot(w, one, 10).Next(digest("lost")).Next(digest("third"))
			check(w.Append(storage.NewImport(third)))
		}, func(rows storage.Reader) {
			last, whole, err := storage.End(rows)
			r.equal("the end", []any{last, whole, err}, []any{third, false, nil})
			entry := must(rows.Entry(third.Snapshot))
			r.equal("an entry of one row", []any{entry.Link, entry.Exists(), entry.Summary == nil}, []any{third, true, true})
		})
	})
}

// Two backends on one archive stand for two processes.
func TestConcurrentWritersMakeOneChainAndReadersSeeOnlyWholeWrites(t *testing.T) {
	const writers, writes = 4, 2
	eachBackend(t, func(r *rig) {
		rigs := []*rig{r, r.another()}
		addTwo := func(w storage.Writer) {
			appendSnapshot(w, one, 10)
			appendSnapshot(w, two, 10)
		}
		r.write(addTwo)
		shared := r.read()
		wantWhole := func(rows storage.Reader) int {
			entries := must(rows.Entries(1, 1000))
			r.wantChain(rows, entries)
			for _, agreement := range []*storage.AgreementRow{one, two} {
				r.equal("an agreement's share", 2*len(must(rows.Summaries(agreement.ID, 0))), len(entries))
			}
			return len(entries)
		}
		var callers sync.WaitGroup
		for i := range writers {
			mine := rigs[i%len(rigs)]
			callers.Go(func() {
				for range writes {
					mine.write(addTwo)
				}
			})
			callers.Go(func() {
				for range writes {
					wantWhole(mine.read())
					r.equal("the length under a shared reader", wantWhole(shared), 2)
				}
			})
		}
		callers.Wait()
		r.eachReader(func(rows storage.Reader) { r.equal("the length", wantWhole(rows), 2+2*writers*writes) })
	})
}
