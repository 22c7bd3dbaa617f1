package storage

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func TestEveryFieldOfAnItemChangesItsDigest(t *testing.T) {
	seen := map[itemDigest]string{new(Item).digest(): "none"}
	for field := range reflect.TypeFor[Item]().Fields() {
		item := new(Item)
		value := reflect.ValueOf(item).Elem().FieldByIndex(field.Index)
		if value.CanInt() {
			value.SetInt(1)
		} else {
			value.SetString("x")
		}
		if other, clash := seen[item.digest()]; clash {
			t.Errorf("setting %s gives the same digest as setting %s", field.Name, other)
		}
		seen[item.digest()] = field.Name
	}
}

// Items are drawn from a few values, so that most lists repeat some.
func TestALogGivesBackEachListAndStoresOnlyWhatChanged(t *testing.T) {
	const values = 5
	tally := func(items []*Item) (counts [values]int) {
		for _, item := range items {
			counts[item.Count]++
		}
		return counts
	}
	random := rand.New(rand.NewPCG(1, 2))
	var rows []*Detail
	appendRow := func(row Row) error {
		rows = append(rows, row.(*Detail))
		SetID(row, int64(len(rows)))
		return nil
	}
	var log Log
	var before [values]int
	wanted := map[int64][values]int{}
	for night := range 300 {
		items := make([]*Item, random.IntN(9))
		for i := range items {
			items[i] = &Item{Class: CopyItem, Count: random.Int64N(values)}
		}
		var added, removed int
		for value, count := range tally(items) {
			added += max(count-before[value], 0)
			removed += max(before[value]-count, 0)
		}
		missing, surplus := Differ(log.Live(log.End()), slices.Values(items))
		if len(missing) != added || len(surplus) != removed {
			t.Fatalf("night %d: %d missing and %d surplus, want %d and %d", night, len(missing), len(surplus), added, removed)
		}
		wantRows := len(rows) + max(added, removed)
		var err error
		log, err = log.Extend(1, slices.Values(items), appendRow)
		if err != nil || len(rows) != wantRows {
			t.Fatalf("night %d: %d rows, want %d; %v", night, len(rows), wantRows, err)
		}
		before = tally(items)
		wanted[log.End()] = before
	}
	for last, want := range wanted {
		if got := tally(LiveItems(rows, last)); got != want {
			t.Errorf("at row %d: got %v, want %v", last, got, want)
		}
	}
}
