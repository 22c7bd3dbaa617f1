package archive

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func timed(do func()) float64 {
	start := time.Now()
	do()
	return time.Since(start).Seconds()
}

// BenchmarkThirtySnapshots grows an agreement to 100,000 reports. It gives the
// archive's size over the last bundle's, and a check's time over a verification's.
func BenchmarkThirtySnapshots(b *testing.B) {
	const snapshots, copies = 30, 25_000
	w := newWorld(b, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{})
	for made := 1; made <= copies; made++ {
		write := a.Write("", nil)
		a.Send(write, a.Start(write), a.Checkpoint(write))
		w.Wait(time.Second)
		if a.Send(a.End(write)); made == (len(w.bundles)+1)*copies/snapshots {
			w.export("one")
		}
	}
	f, last := newFile(b, w.roots(), w.bundles...), w.bundles[snapshots-1]
	var verifying, checking float64
	for b.Loop() {
		verifying += timed(func() {
			src := must(bundle.Open(last))
			defer src.Close()
			must(verify.Bundle(b.Context(), src, f.roots, verify.Options{}))
		})
		checking += timed(func() { f.wantSound(snapshots, "") })
	}
	b.ReportMetric(float64(must(os.Stat(f.path)).Size())/float64(must(os.Stat(last)).Size()), "archive/bundle")
	b.ReportMetric(checking/verifying, "check/verify")
	b.ReportMetric(verifying/float64(b.N), "verify-s")
	b.ReportMetric(checking/float64(b.N), "check-s")
}

// BenchmarkImportAmongOthers opens an archive of 1,000 agreements and one of
// 10,000, and imports the same new snapshot into each. They take turns, so that
// a busy machine slows both alike.
func BenchmarkImportAmongOthers(b *testing.B) {
	w := newWorld(b, "storage-free", march)
	next := func() string {
		id := fmt.Sprint("agreement-", len(w.bundles))
		a := w.Agree(id, fixtures.Terms{})
		a.Send(a.Retrieve())
		return w.export(id)
	}
	first := next()
	large := newFile(b, w.roots(), first)
	var small file
	for len(w.bundles) < 10_000 {
		if large.add(next()); len(w.bundles) == 1_000 {
			small = large.clone(b)
		}
	}
	var inSmall, inLarge float64
	for b.Loop() {
		path := next()
		inSmall += timed(func() { small.add(path) })
		inLarge += timed(func() { large.add(path) })
	}
	b.ReportMetric(inSmall*1000/float64(b.N), "ms-among-1000")
	b.ReportMetric(inLarge*1000/float64(b.N), "ms-among-10000")
}
