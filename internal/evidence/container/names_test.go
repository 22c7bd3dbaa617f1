package container

import (
	"archive/tar"
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestAnEntryHasOneNameAndSize(t *testing.T) {
	// A name this long needs an extended header, which fills the first two blocks.
	one, other := strings.Repeat("a", 101), strings.Repeat("b", 101)
	extension := func(header tar.Header) []byte { return tarOf(header)[:2*blockBytes] }
	pax := func(name string) []byte { return extension(tar.Header{Name: name, Format: tar.FormatPAX}) }
	gnu := func(name string) []byte { return extension(tar.Header{Name: name, Format: tar.FormatGNU}) }
	comment := extension(tar.Header{Name: "c", PAXRecords: map[string]string{"note": "9"}})
	record := func(key string) []byte { return bytes.Replace(comment, []byte("note="), []byte(key+"="), 1) }
	before := tarOf(tar.Header{Name: "first", Size: 1})[:2*blockBytes]

	for name, c := range map[string]struct {
		extensions [][]byte
		refusal    string
	}{
		"pax":                   {[][]byte{pax(one)}, ""},
		"GNU":                   {[][]byte{gnu(one)}, ""},
		"both, in agreement":    {[][]byte{pax(one), gnu(one)}, ""},
		"a comment first":       {[][]byte{comment, pax(one)}, ""},
		"pax, then GNU":         {[][]byte{pax(other), gnu(one)}, "second name"},
		"GNU, then pax":         {[][]byte{gnu(one), pax(other)}, "second name"},
		"GNU twice":             {[][]byte{gnu(other), gnu(one)}, "second name"},
		"pax twice":             {[][]byte{pax(other), pax(one)}, "second name"},
		"pax, then a comment":   {[][]byte{pax(other), comment}, "second name"},
		"a size that is undone": {[][]byte{record("size"), pax(one)}, "second size"},
	} {
		stream := slices.Concat(before, slices.Concat(c.extensions...), tarOf(tar.Header{Name: "short", Size: 3}))
		files, err := unpack(bytes.NewReader(compress(stream)))
		if c.refusal == "" {
			if !slices.Equal(files, []string{"first=x", one + "=xxx"}) {
				t.Errorf("%s: %q, %v", name, files, err)
			}
			continue
		}
		faults, _ := errors.AsType[wire.Faults](err)
		if len(faults) != 1 || faults[0].Code != wire.BadContainer || !strings.Contains(faults[0].Message, c.refusal) {
			t.Errorf("%s: got %q and %v, want a %s", name, files, err, c.refusal)
		}
	}
}

func TestAPaxNumberMustBeOne(t *testing.T) {
	for _, key := range []string{"mtime", "uid"} {
		placeholder := strings.Repeat("x", len(key))
		for value, isSound := range map[string]bool{"12": true, "no": false} {
			stream := tarOf(tar.Header{Name: "a", Size: 1, PAXRecords: map[string]string{placeholder: value}})
			stream = bytes.Replace(stream, []byte(placeholder+"="), []byte(key+"="), 1)
			_, err := unpack(bytes.NewReader(compress(stream)))
			faults, _ := errors.AsType[wire.Faults](err)
			isRefused := len(faults) == 1 && faults[0].Code == wire.BadContainer
			if isRefused == isSound {
				t.Errorf("%s=%s gives %v", key, value, err)
			}
		}
	}
}
