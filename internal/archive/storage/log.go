package storage

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
)

// Step is a [Detail] with a digest in place of its item. It has no pointer and
// a fifth of the size, which matters for an agreement with a great many copies.
type Step struct {
	ID, Retires int64
	HasItem     bool
	IsConflict  bool
	item        itemDigest
}

// itemDigest is cut so that a step has 48 bytes. It is never stored.
type itemDigest [30]byte

// Step returns the row's step.
func (r *Detail) Step() *Step {
	return &Step{ID: r.ID, Retires: r.Retires, HasItem: r.hasItem(), IsConflict: r.IsConflict(), item: r.digest()}
}

// hasItem is false for a row that only retires another.
func (r *Detail) hasItem() bool { return r.Class != "" }

func (i *Item) digest() itemDigest {
	encoded := make([]byte, 0, 256)
	for _, text := range [...]string{i.Class, i.Kind, i.About, i.CopyID, i.Reasons} {
		encoded = binary.AppendUvarint(encoded, uint64(len(text)))
		encoded = append(encoded, text...)
	}
	for _, number := range [...]int64{i.Seconds, i.Count, int64(i.AcquiredAt), int64(i.Deadline), int64(i.EndedAt)} {
		encoded = binary.AppendVarint(encoded, number)
	}
	sum := sha256.Sum256(encoded)
	return itemDigest(sum[:])
}

// Log is an agreement row's steps, in the order in which they were appended.
type Log []*Step

// End returns the id of the last step, or 0.
func (l Log) End() int64 {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].ID
}

// Live returns the steps whose items are live once the step with the id last is taken.
func (l Log) Live(last int64) []*Step {
	return liveAt(len(l), last, func(place int) (Step, *Step) { return *l[place], l[place] })
}

// LiveItems is [Log.Live] for a caller who needs the items themselves.
func LiveItems(details []*Detail, last int64) []*Item {
	return liveAt(len(details), last, func(place int) (Step, *Item) {
		row := details[place]
		return Step{ID: row.ID, Retires: row.Retires, HasItem: row.hasItem()}, &row.Item
	})
}

// liveAt returns what at gives for each step whose item is live.
func liveAt[T any](length int, last int64, at func(place int) (Step, T)) (live []T) {
	retired := map[int64]bool{}
	for place := length - 1; place >= 0; place-- {
		step, value := at(place)
		if step.ID > last {
			continue
		}
		if step.Retires != 0 {
			retired[step.Retires] = true
		}
		if step.HasItem && !retired[step.ID] {
			live = append(live, value)
		}
	}
	slices.Reverse(live)
	return live
}

// Differ returns the places of the items that live lacks, and the steps of live that items lacks.
func Differ(live []*Step, items iter.Seq[*Item]) (missing []int, surplus []*Step) {
	// A map would take five times the memory.
	byItem := slices.Clone(live)
	slices.SortFunc(byItem, func(a, b *Step) int { return cmp.Or(a.compareItem(b.item), cmp.Compare(a.ID, b.ID)) })
	// Steps with equal items are live together, and the first of them counts the matches.
	matches := make([]int32, len(byItem))
	place := 0
	for item := range items {
		digest := item.digest()
		first, found := slices.BinarySearchFunc(byItem, digest, (*Step).compareItem)
		if found {
			next := first + int(matches[first])
			found = next < len(byItem) && byItem[next].item == digest
		}
		if found {
			matches[first]++
		} else {
			missing = append(missing, place)
		}
		place++
	}
	for i := 0; i < len(byItem); i += max(int(matches[i]), 1) {
		if matches[i] == 0 {
			surplus = append(surplus, byItem[i])
		}
	}
	slices.SortFunc(surplus, func(a, b *Step) int { return cmp.Compare(a.ID, b.ID) })
	return missing, surplus
}

func (s *Step) compareItem(digest itemDigest) int { return bytes.Compare(s.item[:], digest[:]) }

// Extend appends the steps after which exactly these items are live. It goes through them twice.
func (l Log) Extend(agreementRow int64, items iter.Seq[*Item], appendRow func(Row) error) (Log, error) {
	missing, surplus := Differ(l.Live(l.End()), items)
	appendStep := func(item Item) error {
		row := &Detail{AgreementRow: agreementRow, Item: item}
		if len(surplus) > 0 {
			row.Retires = surplus[0].ID
			surplus = surplus[1:]
		}
		err := appendRow(row)
		l = append(l, row.Step())
		return err
	}
	place := 0
	for item := range items {
		if len(missing) == 0 {
			break
		}
		if missing[0] == place {
			if err := appendStep(*item); err != nil {
				return nil, err
			}
			missing = missing[1:]
		}
		place++
	}
	for len(surplus) > 0 {
		if err := appendStep(Item{}); err != nil {
			return nil, err
		}
	}
	return l, nil
}
