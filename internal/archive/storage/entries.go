package storage

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Pair joins rows into entries, in the chain's order. Of a snapshot's rows the
// last counts.
func Pair(imports []*Import, summaries []*Summary, discards []*Discard) []Entry {
	var entries []Entry
	positions := map[wire.Digest]int{}
	entryOf := func(link Link) *Entry {
		position, seen := positions[link.Snapshot]
		if !seen {
			position = len(entries)
			positions[link.Snapshot] = position
			entries = append(entries, Entry{})
		}
		entries[position].Link = link
		return &entries[position]
	}
	for _, discard := range discards {
		entryOf(discard.Link).Discard = discard
	}
	for _, summary := range summaries {
		entryOf(summary.Link).Summary = summary
	}
	for _, imported := range imports {
		entryOf(imported.Link).Import = imported
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), bytes.Compare(a.Snapshot[:], b.Snapshot[:]))
	})
	return entries
}

// Faults says which of an entry's rows is lost.
func (e Entry) Faults() wire.Faults {
	switch {
	case e.Import == nil:
		return Damage(HintThisSnapshot, "the row of imports for snapshot %s is missing or changed", e.Snapshot)
	case e.IsHole() && e.Discard.Link == e.Link:
	case e.Discard != nil:
		return Damage(HintThisSnapshot, "snapshot %s has a row of discards that is not its own", e.Snapshot)
	case e.Summary == nil || e.Summary.Link != e.Link:
		return Damage(HintThisSnapshot, "the row of summaries for snapshot %s is missing or changed", e.Snapshot)
	}
	return nil
}

// End returns the end of the chain, and whether there are as many imports as it says.
func End(rows Reader) (last Link, whole bool, err error) {
	if last, err = rows.Last(); err != nil {
		return last, false, err
	}
	count, err := rows.CountImports()
	return last, err == nil && count == last.Number, err
}
