package shipment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const folder = "../../../fixtures/shipments/three-nights/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func entriesOf(night string) (entries []forge.File) {
	src := must(bundle.Open(folder + night + shipment.Extension))
	defer src.Close()
	for path, _, err := src.Next(); err == nil; path, _, err = src.Next() {
		entries = append(entries, forge.File{Path: path, Data: must(io.ReadAll(src))})
	}
	return entries
}

// source yields entries, and after them zeros under the headers that more gives. It counts what is taken.
type source struct {
	io.Reader
	entries []forge.File
	more    func(n int) (path string, size int64)
	n       int
	taken   int64
}

type zeros struct{}

func (zeros) Read(data []byte) (int, error) { clear(data); return len(data), nil }

func (s *source) Next() (path string, size int64, err error) {
	switch {
	case len(s.entries) > 0:
		path, size, s.Reader = s.entries[0].Path, int64(len(s.entries[0].Data)), bytes.NewReader(s.entries[0].Data)
		s.entries = s.entries[1:]
		return path, size, nil
	case s.more == nil:
		return "", 0, io.EOF
	case s.Reader != nil && s.n > 0: // a real stream must be read to be passed over
		s.taken += 512 + s.Reader.(*io.LimitedReader).N
	}
	path, size = s.more(s.n)
	s.n++
	s.Reader = io.LimitReader(zeros{}, size)
	return path, size, nil
}

// check returns the ids of the valid snapshots, and every fault.
func check(ctx context.Context, src verify.Source) (valid []string, faults wire.Faults, err error) {
	note := func(err error) error {
		found, _ := errors.AsType[wire.Faults](err)
		faults = append(faults, found...)
		if len(found) > 0 || errors.Is(err, verify.ErrNeedsBase) {
			return nil
		}
		return err
	}
	_, err = verify.Shipment(ctx, src, roots(), verify.Options{}, func(s verify.Shipped, _ *verify.Evidence, err error) error {
		if err == nil {
			valid = append(valid, s.SnapshotID)
		}
		return note(err)
	})
	err = note(err)
	return valid, faults, err
}

var roots = sync.OnceValue(func() *trust.Roots { return must(trust.Load(folder + "trust.json")) })

func TestEachLimitIsRefusedWithoutReadingOn(t *testing.T) {
	first, second := entriesOf("1"), entriesOf("2")
	const huge = 1 << 40
	always := func(path string, size int64) func(int) (string, int64) {
		return func(int) (string, int64) { return path, size }
	}
	numbered := func(format string) func(int) (string, int64) {
		return func(n int) (string, int64) { return fmt.Sprintf(format, n+3), 0 }
	}
	for name, src := range map[string]*source{
		"the statement":         {more: always(wire.ShipmentPath, wire.MaxManifestBytes+1)},
		"the authority":         {entries: first[:1], more: always(first[1].Path, wire.MaxFileBytes+1)},
		"a base":                {entries: first[:2], more: always("1/base", huge)},
		"a manifest":            {entries: first[:2], more: always("1/manifest.jws", wire.MaxManifestBytes+1)},
		"a member":              {entries: first[:3], more: always("1/reports/000001.jsonl", huge)},
		"what a member adds":    {entries: second[:4], more: always("1/reports/000001.jsonl", huge)},
		"endless entries":       {entries: first[:3], more: numbered("1/x%d")},
		"endless snapshots":     {entries: first, more: numbered("%d/manifest.jws")},
		"endless loose files":   {entries: first, more: always("x", 1<<20)},
		"a file after the last": {entries: first, more: always("x", huge)},
	} {
		_, faults, err := check(t.Context(), src)
		if len(faults) == 0 || err != nil || src.taken > 300<<20 {
			t.Errorf("%s: got %d faults and %v, after %d bytes", name, len(faults), err, src.taken)
		}
	}
}

func TestAFaultOfTheFileLeavesItsValidSnapshots(t *testing.T) {
	entries := entriesOf("1")
	second := slices.IndexFunc(entries, func(e forge.File) bool { return e.Path == "2/manifest.jws" })
	renamed := func(from, to string) []forge.File {
		changed := slices.Clone(entries)
		for i := range changed {
			if rest, ok := strings.CutPrefix(changed[i].Path, from); ok {
				changed[i].Path = to + rest
			}
		}
		return changed
	}
	unparsed := slices.Clone(entries)
	unparsed[second].Data = []byte("x")
	for name, c := range map[string]struct {
		entries []forge.File
		valid   int
		code    wire.Code
	}{
		"misnumbered":        {renamed("2/", "02/"), 2, wire.BadContainer},
		"no manifest":        {slices.Delete(slices.Clone(entries), second, second+1), 1, wire.BadContainer},
		"no authority":       {slices.Delete(slices.Clone(entries), 1, 2), 2, wire.BadContainer},
		"misnamed authority": {renamed("authority/000001", "authority/000009"), 2, wire.InventoryMismatch},
		"unparsed manifest":  {unparsed, 1, wire.MalformedRecord},
		"twice":              {slices.Concat(entries, renamed("2/", "3/")[second:]), 2, wire.DuplicateRecord},
	} {
		valid, faults, err := check(t.Context(), &source{entries: c.entries})
		if len(valid) != c.valid || len(faults) == 0 || faults[0].Code != c.code || err != nil {
			t.Errorf("%s: got %d valid, %v and %v", name, len(valid), faults, err)
		}
	}
}

// FuzzShipment changes one entry. That must give a fault or need a base, and never another valid snapshot.
func FuzzShipment(f *testing.F) {
	nights := [][]forge.File{entriesOf("1"), entriesOf("2")}
	genuine, _, _ := check(f.Context(), &source{entries: nights[0]})
	for night, entries := range nights {
		for i, entry := range entries {
			f.Add(uint8(night), uint8(i), uint8(i%3), entry.Path, entry.Data)
		}
	}
	f.Fuzz(func(t *testing.T, night, index, how uint8, path string, data []byte) {
		original := nights[night%2]
		i, entries := int(index)%len(original), slices.Clone(original)
		switch how % 3 {
		case 0:
			entries[i] = forge.File{Path: path, Data: data}
		case 1:
			entries = slices.Insert(entries, i, forge.File{Path: path, Data: data})
		case 2:
			entries = slices.Delete(entries, i, i+1)
		}
		valid, faults, err := check(t.Context(), &source{entries: entries})
		if err != nil || slices.ContainsFunc(valid, func(id string) bool { return !slices.Contains(genuine, id) }) {
			t.Fatalf("got %v and %v", valid, err)
		}
		if night%2 == 0 && len(faults) == 0 && !reflect.DeepEqual(entries, original) {
			t.Fatal("the change went unnoticed")
		}
	})
}
