package custody

import (
	"bytes"
	"math"
	"os"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// fillUp stores copies until a limit refuses one.
func (w *world) fillUp(medium Medium, limit string) (copies []Copy) {
	w.t.Helper()
	for {
		c, err := w.Store(article, w.began, medium)
		if err != nil {
			is(w.t, err, ErrLimit)
			says(w.t, err, limit)
			return copies
		}
		copies = append(copies, c)
	}
}

func TestCustodyCanEndAtEveryLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		limits limits
		stored int
	}{
		"3 copies":   {limits{3, 100, 1 << 20}, 3},
		"14 reports": {limits{100, 14, 1 << 20}, 4},
		"40 KiB":     {limits{100, 100, 40 << 10}, 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, loopback.Options{})
			w.limits = c.limits
			// Nanoseconds make every time as long as it can be.
			w.at(time.Second - 1)
			copies := w.fillUp(Disk, name)
			equal(t, "the copies", len(copies), c.stored)
			for _, c := range copies {
				// This is the longest way to end.
				w.must(os.Remove(w.file(c)))
				is(t, errorOf(w.Release(c.ID)), ErrUncertain)
				w.must(os.WriteFile(w.file(c), article, 0o600))
				equal(t, "the state", w.got(w.Settle(c.ID)).State, Ended)
			}
			equal(t, "the acknowledgements", w.flush(), 3*c.stored)
			equal(t, "that the limits held",
				w.journal.Size() <= c.limits.journalBytes && w.inventory.Reports <= c.limits.reports, true)
			w.auditFinds("within")
		})
	}
}

// The reserve is sound only if no line is longer than the bytes reserved for it.
func TestEveryLineFitsItsReserve(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: 2 * day})
	w.at(time.Second - 1)
	root := w.got(w.Store(make([]byte, MaxCopyBytes), w.clock.Now(), Disk))
	w.got(w.Copy(root.ID, Memory))
	w.must(os.Truncate(w.file(root), 1))
	w.at(2*day - 1)
	is(t, errorOf(w.Tick()), ErrUncertain)
	w.at(2*day + time.Second - 1)
	w.flush()
	w.got(w.Settle(root.ID))
	ops := map[journal.Op]bool{}
	for _, line := range bytes.Split(bytes.TrimSpace(w.journalBytes()), []byte("\n"))[1:] {
		r, err := wire.Decode[journal.Record](line[bytes.IndexByte(line, ' ')+1:])
		w.must(err)
		reserved := maxNoteBytes + int64(len(r.Reports))*w.maxReportBytes
		ops[r.Op] = true
		if r.Intent != nil {
			reserved += maxIntentBytes
		}
		if int64(len(line)) >= reserved {
			t.Errorf("a %s line has %d bytes, and room for %d", r.Op, len(line)+1, reserved)
		}
	}
	equal(t, "the kinds of line", len(ops), 9)
}

func TestACopyThatCannotBeCheckpointedIsReleased(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	w.limits.reports = 4
	c := w.store(Disk)
	w.live(day + time.Hour)
	w.at(2 * day)
	is(t, errorOf(w.Tick()), ErrLimit)
	equal(t, "the state", w.current(c).State, Ended)
	w.flush()
	equal(t, "the reports", w.auditFinds("within").Reports.Client, 4)
}

func TestTheRealLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("it fills a journal of 16 MiB")
	}
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	largest := w.got(w.Store(make([]byte, MaxCopyBytes), w.began, Disk))
	copies := len(w.fillUp(Memory, "16 MiB")) + 1
	w.got(w.Release(largest.ID))
	w.restart()
	equal(t, "the reports", w.status().Reports, Reports{Pending: 3 * copies})
	// What is left must hold the acknowledgements, and the reserve must not be lavish.
	if left := standardLimits.journalBytes - w.journal.Size(); left < int64(3*copies*maxNoteBytes) || copies < 2000 {
		t.Fatalf("%d copies leave %d bytes", copies, left)
	}
}

// BenchmarkStoreAndRelease shows that the cost does not depend on the journal's size. It alternates between two
// journals, so that both meet the same disk and load. Of the large one's 2,000 copies half are open, and no report has
// been sent.
func BenchmarkStoreAndRelease(b *testing.B) {
	small, large := newWorld(b, loopback.Options{}), newWorld(b, loopback.Options{})
	for i := range 2000 {
		c := large.store(Disk)
		if i%2 == 0 {
			large.got(large.Release(c.ID))
		}
	}
	// The benchmark may ask for more rounds than a journal holds.
	small.limits = limits{math.MaxInt, math.MaxInt, math.MaxInt64}
	large.limits = small.limits
	var spent [2]time.Duration
	for b.Loop() {
		for i, w := range []*world{small, large} {
			began := time.Now()
			w.got(w.Release(w.store(Disk).ID))
			spent[i] += time.Since(began)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent[0].Seconds()*1000/float64(b.N), "small-ms/op")
	b.ReportMetric(spent[1].Seconds()*1000/float64(b.N), "large-ms/op")
}

// BenchmarkOpen is what each one-shot command pays on a full journal.
func BenchmarkOpen(b *testing.B) {
	w := newWorld(b, loopback.Options{})
	copies := len(w.fillUp(Disk, "16 MiB"))
	for b.Loop() {
		w.restart()
	}
	b.ReportMetric(float64(copies), "copies")
}
