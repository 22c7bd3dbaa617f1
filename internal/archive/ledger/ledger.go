// Package ledger keeps the hash chain of an archive's stamps, renewals and shipments, so that a head
// covers them too. It is apart from the chain of imports, whose every earlier head so still verifies.
package ledger

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Ledger is every posting.
type Ledger struct {
	// Postings has each once, by number.
	Postings []storage.Posting
	// Broken says why the postings are not one chain.
	Broken wire.Faults
	// unpaired has those of which one of the two rows is lost.
	unpaired []storage.Posting
}

// Read reads the whole ledger.
func Read(rows storage.Reader) (*Ledger, error) {
	copies := map[storage.Posting]int{}
	err := storage.Each(rows, func(row *storage.Posting) error {
		row.ID = 0
		copies[*row]++
		return nil
	})
	l := &Ledger{Postings: slices.SortedFunc(maps.Keys(copies), func(a, b storage.Posting) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), slices.Compare(a.Digest[:], b.Digest[:]))
	})}
	var previous storage.Posting
	for _, posting := range l.Postings {
		if len(l.Broken) == 0 && (posting.Number != previous.Number+1 || posting.Previous != previous.Hash()) {
			const message = "posting %d of the ledger does not follow from the one before it"
			l.Broken = storage.Damage(storage.HintRebuild, message, posting.Number)
		}
		if copies[posting] < 2 {
			l.unpaired = append(l.unpaired, posting)
		}
		previous = posting
	}
	return l, err
}

// Faults returns all damage to the ledger's own rows.
func (l *Ledger) Faults() wire.Faults {
	if len(l.unpaired) == 0 {
		return l.Broken
	}
	const message = "one of the two rows of posting %d of the ledger is missing or changed"
	return slices.Concat(l.Broken,
		storage.Damage("import any snapshot again with --repair; that restores it", message, l.unpaired[0].Number))
}

// Last returns the newest posting, or the zero one.
func (l *Ledger) Last() (last storage.Posting) {
	if len(l.Postings) > 0 {
		last = l.Postings[len(l.Postings)-1]
	}
	return last
}

// Last is [Ledger.Last] without reading the whole ledger.
func Last(rows storage.Reader) (last storage.Posting, err error) {
	const searched = 64 // a repair appends rows of earlier postings
	newest, err := rows.NewestPostings(searched)
	for _, row := range newest {
		if row.Number > last.Number {
			last = *row
		}
	}
	last.ID = 0
	return last, err
}

// Head returns the head of an archive whose chain of imports ends at a link.
func Head(rows storage.Reader, link storage.Link) (wire.Digest, error) {
	last, err := Last(rows)
	return last.HeadAt(link), err
}

// Find returns the number of the posting with which a link gave a head. It is 0 for a head of
// the imports alone.
func (l *Ledger) Find(link storage.Link, head wire.Digest) (number int64, found bool) {
	if link.Head() == head {
		return 0, true
	}
	if len(l.Broken) > 0 {
		return 0, false
	}
	// While the chain ended at the link, so did the postings made then and the last one before.
	first := sort.Search(len(l.Postings), func(i int) bool { return l.Postings[i].Imports >= link.Number })
	for _, posting := range l.Postings[max(first-1, 0):] {
		if posting.HeadAt(link) == head {
			return posting.Number, true
		}
		if posting.Imports > link.Number {
			break
		}
	}
	return 0, false
}

// Claims returns how many of each thing of a kind the archive had, as of a posting.
func (l *Ledger) Claims(kind string, through int64) map[wire.Digest]storage.Posting {
	claims := map[wire.Digest]storage.Posting{}
	for _, posting := range l.Postings {
		if posting.Kind == kind && posting.Number <= through {
			claims[posting.Digest] = posting
		}
	}
	return claims
}

// LacksStamps reports whether an archive has fewer stamps than the ledger counted as of a posting.
// It looks only at the tokens that have a posting after the one called after.
func (l *Ledger) LacksStamps(rows storage.Reader, asOf, after int64) (bool, error) {
	newest := l.Claims(storage.StampsPosting, l.Last().Number)
	for token, claim := range l.Claims(storage.StampsPosting, asOf) {
		if newest[token].Number <= after {
			continue
		}
		if count, err := rows.CountStamps(token); err != nil || count < claim.Count {
			return err == nil, err
		}
	}
	return false, nil
}
