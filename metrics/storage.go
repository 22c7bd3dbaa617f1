package metrics

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func (t *tally) measureStorage() {
	if !t.Agreement.Profile.Storage {
		return
	}
	storage := &Storage{Copies: len(t.Copies)}
	t.figures.Storage = storage
	for i := range t.Copies {
		c := &t.Copies[i]
		storage.MaxLineage = max(storage.MaxLineage, int(c.Depth))
		switch c.State() {
		case claims.CopyUnresolved:
			storage.Unresolved++
		case claims.CopyEnded:
			storage.Ended++
		case claims.CopyOpen:
			storage.Open++
		case claims.CopyUnstarted:
			storage.Unstarted++
		}
		if c.Write != claims.None {
			t.judgeCopy(c)
		}
	}
	storage.Retention = t.figures.CopyCounts().Retention()
	t.listUnresolved()

	if count := t.endsReportedLate(); count > 0 {
		t.figures.Gaps = append(t.figures.Gaps, Gap{Kind: EndReportedLate, Count: count})
	}
	byStart := t.custodyByStart()
	measureCustody(storage, byStart)
	if excess := t.restartExcess(byStart); excess > 0 {
		t.figures.Gaps = append(t.figures.Gaps, Gap{Kind: RetentionRestarted, Seconds: excess})
	}
}

// judgeCopy holds even an unresolved copy to its deadline, so that a client
// cannot bury a breach under a contradiction.
func (t *tally) judgeCopy(c *claims.Copy) {
	write := t.Reports.At(int(c.Write))
	subject := string(write.EventID())
	if over := c.SecondsOver(); over > 0 {
		t.find(Finding{Kind: RetentionExceeded, Subject: subject, Seconds: over})
	}
	if t.SecondsOverdue(c) > 0 {
		t.find(Finding{Kind: EndMissing, Subject: subject})
	}
	if c.State() == claims.CopyUnstarted && t.Overdue(write.OccurredAt) {
		t.find(Finding{Kind: StartMissing, Subject: subject})
	}
	var days int64
	for _, missed := range t.MissedDays(c) {
		days += missed.Days
	}
	if days > 0 {
		t.find(Finding{Kind: CheckpointsMissing, Subject: subject, Count: days})
		t.figures.Storage.MissingCheckpoints += days
	}
}

func (t *tally) listUnresolved() {
	copies := t.InOrder(func(c *claims.Copy) bool { return c.State() == claims.CopyUnresolved })
	t.figures.Unresolved = make([]Unresolved, len(copies))
	for i, c := range copies {
		entry := Unresolved{EventID: string(t.WriteRef(c).EventID), Reasons: c.Reasons.Names()}
		if c.Write != claims.None {
			entry.CopyID = new(string(t.Reports.At(int(c.Write)).Key()))
		}
		t.figures.Unresolved[i] = entry
	}
}

// custody is the time [start, last) for which a resolved, started copy was held.
type custody struct {
	start, last, acquired wire.Time
	bytes                 int64
	write                 int // its position
}

func (t *tally) custodyByStart() []custody {
	all := make([]custody, 0, t.figures.Storage.Ended+t.figures.Storage.Open)
	for i := range t.Copies {
		if c := &t.Copies[i]; c.HasCustody() {
			written := t.Reports.At(int(c.Write)).Written()
			all = append(all, custody{c.Start, c.Last, written.AcquiredAt, int64(written.Bytes), int(c.Write)})
		}
	}
	slices.SortFunc(all, func(a, b custody) int { return cmp.Compare(a.start, b.start) })
	return all
}

// measureCustody sweeps the intervals for their total and their two peaks.
func measureCustody(storage *Storage, byStart []custody) {
	type release struct {
		at    wire.Time
		bytes int64
	}
	releases := make([]release, 0, len(byStart))
	for _, held := range byStart {
		if held.start < held.last {
			releases = append(releases, release{held.last, held.bytes})
		}
	}
	slices.SortFunc(releases, func(a, b release) int { return cmp.Compare(a.at, b.at) })

	var byteSeconds, bytes, peakBytes, size, seconds, product big.Int
	copies := 0
	for _, held := range byStart {
		if held.start == held.last {
			continue
		}
		for releases[0].at <= held.start {
			copies--
			bytes.Sub(&bytes, size.SetInt64(releases[0].bytes))
			releases = releases[1:]
		}
		copies++
		size.SetInt64(held.bytes)
		bytes.Add(&bytes, &size)
		storage.PeakCopies = max(storage.PeakCopies, copies)
		if bytes.Cmp(&peakBytes) > 0 {
			peakBytes.Set(&bytes)
		}
		seconds.SetInt64(int64(held.last - held.start))
		byteSeconds.Add(&byteSeconds, product.Mul(&size, &seconds))
	}
	storage.ByteSeconds = byteSeconds.String()
	storage.PeakBytes = peakBytes.String()
}
