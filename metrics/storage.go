package metrics

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
)

func (m *measurement) measureStorage() {
	if !m.Agreement.Profile.Storage {
		return
	}
	storage := &Storage{Copies: len(m.Copies)}
	m.figures.Storage = storage
	var unresolved, held []*claims.Copy
	var exceeded, endMissing bool
	for i := range m.Copies {
		c := &m.Copies[i]
		storage.MaxLineage = max(storage.MaxLineage, int(c.Depth))
		switch {
		case c.Reasons != 0:
			unresolved = append(unresolved, c)
		case c.HasEnd:
			storage.Ended++
		case c.HasStart:
			storage.Open++
		default:
			storage.Unstarted++
		}
		if c.Reasons == 0 && c.HasStart && c.Start < c.Last {
			held = append(held, c)
		}
		if c.Write != claims.None {
			over, missing := m.judgeCopy(c)
			exceeded, endMissing = exceeded || over, endMissing || missing
		}
	}
	m.listUnresolved(unresolved)
	m.measureCustody(held)
	switch storage.Unresolved = len(unresolved); {
	case exceeded:
		storage.Retention = Exceeded
	case endMissing || storage.Unresolved > 0:
		storage.Retention = Unaccounted
	case storage.Ended < storage.Copies:
		storage.Retention = Pending
	case storage.Copies > 0:
		storage.Retention = Within
	default:
		storage.Retention = NothingReported
	}
}

// judgeCopy holds even an unresolved copy to its deadline, so that a client
// cannot bury a breach under a contradiction.
func (m *measurement) judgeCopy(c *claims.Copy) (exceeded, endMissing bool) {
	write := m.Reports.At(int(c.Write))
	subject := string(write.EventID())
	if exceeded = c.Last > c.Deadline; exceeded {
		m.find(Finding{Kind: RetentionExceeded, Subject: subject, Seconds: int64(c.Last - c.Deadline)})
	}
	if endMissing = !c.HasEnd && m.overdue(c.Deadline); endMissing {
		m.find(Finding{Kind: EndMissing, Subject: subject})
	}
	if c.Reasons == 0 && !c.HasStart && m.overdue(write.OccurredAt) {
		m.find(Finding{Kind: StartMissing, Subject: subject})
	}
	var days int64
	for _, gap := range m.Gaps(c) {
		days += gap.Days
	}
	if days > 0 {
		m.find(Finding{Kind: CheckpointsMissing, Subject: subject, Count: days})
		m.figures.Storage.MissingCheckpoints += days
	}
	return exceeded, endMissing
}

func (m *measurement) listUnresolved(copies []*claims.Copy) {
	slices.SortStableFunc(copies, func(a, b *claims.Copy) int {
		first, second := m.WriteRef(a), m.WriteRef(b)
		return cmp.Or(cmp.Compare(first.EventID, second.EventID), slices.Compare(first.PayloadDigest[:], second.PayloadDigest[:]))
	})
	m.figures.Unresolved = make([]Unresolved, len(copies))
	for i, c := range copies {
		entry := &m.figures.Unresolved[i]
		entry.EventID, entry.Reasons = string(m.WriteRef(c).EventID), c.Reasons.Names()
		if c.Write != claims.None {
			entry.CopyID = new(string(m.Reports.At(int(c.Write)).Key()))
		}
	}
}

// measureCustody sweeps the half-open intervals [Start, Last), none of them empty.
func (m *measurement) measureCustody(byStart []*claims.Copy) {
	byLast := slices.Clone(byStart)
	slices.SortFunc(byStart, func(a, b *claims.Copy) int { return cmp.Compare(a.Start, b.Start) })
	slices.SortFunc(byLast, func(a, b *claims.Copy) int { return cmp.Compare(a.Last, b.Last) })
	var byteSeconds, bytes, peakBytes, size, seconds, product big.Int
	sizeOf := func(c *claims.Copy) *big.Int { return size.SetInt64(int64(m.Reports.At(int(c.Write)).Written().Bytes)) }
	storage, released := m.figures.Storage, 0
	for started, c := range byStart {
		for ; byLast[released].Last <= c.Start; released++ {
			bytes.Sub(&bytes, sizeOf(byLast[released]))
		}
		if bytes.Add(&bytes, sizeOf(c)).Cmp(&peakBytes) > 0 {
			peakBytes.Set(&bytes)
		}
		storage.PeakCopies = max(storage.PeakCopies, started+1-released)
		byteSeconds.Add(&byteSeconds, product.Mul(sizeOf(c), seconds.SetInt64(int64(c.Last-c.Start))))
	}
	storage.ByteSeconds, storage.PeakBytes = byteSeconds.String(), peakBytes.String()
}
