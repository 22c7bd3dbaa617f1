package peek

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

type file struct {
	path string
	data []byte
}

// files is a source.
type files struct {
	rest []file
	io.Reader
}

func (f *files) Next() (string, int64, error) {
	if len(f.rest) == 0 {
		return "", 0, io.EOF
	}
	next := f.rest[0]
	f.rest, f.Reader = f.rest[1:], bytes.NewReader(next.data)
	return next.path, int64(len(next.data)), nil
}

func sample(t *testing.T) (all []file) {
	src, err := bundle.Open("../../../fixtures/format1/cases/profile-storage-free-asset.odexa.tar.zst")
	for err == nil {
		var next file
		if next.path, _, err = src.Next(); err == nil {
			next.data, err = io.ReadAll(src)
			all = append(all, next)
		}
	}
	if err != io.EOF {
		t.Fatal(err)
	}
	src.Close()
	return all
}

func TestDamageIsNamedAndTheRestIsRead(t *testing.T) {
	whole, err := Read(t.Context(), &files{rest: sample(t)}, Query{Copies: true})
	if err != nil || len(whole.Unread) > 0 || len(whole.Copies.Copies) == 0 {
		t.Fatalf("got %+v, %v", whole, err)
	}
	reports := wire.Reports.Path(1)
	before := func(text string) func([]byte) []byte {
		return func(data []byte) []byte { return append([]byte(text), data...) }
	}
	for name, c := range map[string]struct {
		path   string
		change func([]byte) []byte
		unread string
		copies bool // they are all still there
	}{
		"a damaged offer":     {wire.OfferPath, before("x"), "agreement/offer.json: ", true},
		"a damaged receipt":   {wire.ReceiptPath, before("x"), "agreement/receipt.jws: ", true},
		"a damaged line":      {reports, before("{}\n"), "reports/000001.jsonl:1: ", true},
		"a file too large":    {wire.TermsPath, before(strings.Repeat("x", wire.MaxFileBytes)), "limit_exceeded", false},
		"a line too long":     {reports, before(strings.Repeat("x", wire.MaxLineBytes)), "limit_exceeded", false},
		"nothing but rubbish": {reports, before(strings.Repeat("x\n", 5000)), "too much of it is unreadable", false},
		"a segment too long":  {reports, func(data []byte) []byte { return bytes.Repeat(data, 200) }, "more lines than", false},
	} {
		all := sample(t)
		for i := range all {
			if all[i].path == c.path {
				all[i].data = c.change(all[i].data)
			}
		}
		found, err := Read(t.Context(), &files{rest: all}, Query{Copies: true})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if !strings.Contains(strings.Join(found.Unread, "\n"), c.unread) || len(found.Unread) > 101 {
			t.Errorf("%s: unread is %q", name, found.Unread)
		}
		if c.copies && len(found.Copies.Copies) != len(whole.Copies.Copies) {
			t.Errorf("%s: %d copies are left", name, len(found.Copies.Copies))
		}
	}
}

func TestUnlistedAndRepeatedFilesAreNotRead(t *testing.T) {
	all := sample(t)
	last := all[len(all)-1]
	found, err := Read(t.Context(), &files{rest: append(all, last, file{wire.Reports.Path(2), last.data})}, Query{})
	if err != nil || len(found.Unread) != 2 || found.Lines[wire.Reports] != bytes.Count(last.data, []byte("\n")) {
		t.Errorf("got %+v, %v", found, err)
	}
}
