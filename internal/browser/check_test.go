package browser

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func fixture(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../../fixtures/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func fileOf(path string, choice int, data []byte) File {
	return File{path, choice, func() io.Reader { return bytes.NewReader(data) }}
}

// shown is what a check sent, by kind.
type shown struct {
	plan Plan
	Done
	results   []Result
	conflicts []Conflict
	shares    []float64
}

func check(t *testing.T, chosen ...File) (s shown) {
	Check(t.Context(), Request{Version: "test", Files: chosen}, func(message Message) {
		switch message := message.(type) {
		case Plan:
			s.plan = message
		case Done:
			s.Done = message
		case Result:
			s.results = append(s.results, message)
		case Conflict:
			s.conflicts = append(s.conflicts, message)
		case Progress:
			s.shares = append(s.shares, message.Share)
		}
	})
	return s
}

func TestTheReadersOwnTrustFileOutranksAFolders(t *testing.T) {
	for want, chosen := range map[string][]File{
		"mine.json":       {{Path: "mine.json"}, {Path: "pack/trust.json", Choice: 1}},
		"new.json":        {{Path: "a.json"}, {Path: "new.json", Choice: 1}, {Path: "z.json"}},
		"pack/trust.json": {{Path: "pack/trust.json"}, {Path: "pack/other.json"}, {Path: "pack/._trust.json"}},
		"":                {{Path: "packs/a/trust.json"}, {Path: "packs/b/trust.json"}},
	} {
		p := sortFiles(chosen)
		got, err := p.trustFile()
		if got.Path != want || (err == nil) != (want != "") {
			t.Errorf("got %q and %v, want %q", got.Path, err, want)
		}
		if err == nil && len(p.passedOver) != len(chosen)-1 {
			t.Errorf("beside %s, only %q was named", want, p.passedOver)
		}
	}
}

func TestAStampGoesToItsOwnBundleOrIsNamed(t *testing.T) {
	for _, c := range []struct {
		names      string
		stamps     []int // of each bundle
		passedOver int
	}{
		{"p/a/b.zst p/c/b.zst p/c/b.zst.ers", []int{0, 1}, 0},
		{"p/a.zst p/b.zst p/b.zst.ers p/b.zst.2.ers p/a.zst.TSR", []int{1, 2}, 0},
		{"p/a.zst p/a.zst.d/b.ers", []int{0}, 1},
		{"p/a.zst p/b.zst b.zst.ers", []int{0, 1}, 0},
		{"p/a/b.zst p/c/b.zst b.zst.ers", []int{0, 0}, 1},
		{"b.zst reply.tsr renamed.ers", []int{2}, 0},
		{"p/b.zst p/other.zst.ers", []int{0}, 1},
		{"a.zst b.zst reply.tsr", []int{0, 0}, 1},
	} {
		var chosen []File
		for name := range strings.FieldsSeq(c.names) {
			chosen = append(chosen, File{Path: name})
		}
		p := sortFiles(chosen)
		var stamps []int
		for _, b := range p.bundles {
			stamps = append(stamps, len(b.stamps))
		}
		if !slices.Equal(stamps, c.stamps) || len(p.passedOver) != c.passedOver {
			t.Errorf("%s: got stamps %v, and passed over %q", c.names, stamps, p.passedOver)
		}
	}
}

func TestOnlyContradictingSnapshotsAreMarked(t *testing.T) {
	chosen := []File{fileOf("trust.json", 0, fixture(t, "format1/history/trust.json"))}
	for _, name := range []string{"first", "rollback", "second"} {
		chosen = append(chosen, fileOf(name+".zst", 0, fixture(t, "format1/history/"+name+".odexa.tar.zst")))
	}
	s := check(t, chosen...)
	if len(s.conflicts) != 2 || s.conflicts[0].Position+s.conflicts[1].Position != 1+2 || s.Tone != report.Bad {
		t.Errorf("got %+v and %+v", s.conflicts, s.Done)
	}
	if !slices.IsSorted(s.shares) || s.shares[len(s.shares)-1] != 1 {
		t.Errorf("the progress went %v", s.shares)
	}
}

func TestAnUnreadableFileIsNeitherValidNorInvalid(t *testing.T) {
	trustFile := fileOf("trust.json", 0, fixture(t, "dated/stamped.trust.json"))
	sound := fileOf("b.zst", 0, fixture(t, "dated/stamped.odexa.tar.zst"))
	gone := func() io.Reader { return iotest.ErrReader(errors.New("gone")) }
	for _, s := range []shown{check(t, trustFile, File{Path: "b.zst", Open: gone}), check(t, trustFile, sound, File{Path: "b.zst.ers", Open: gone})} {
		if s.Headline != "1 bundle: 1 not checked." || s.Tone != report.Warning || !strings.Contains(strings.ToLower(s.results[0].Reply), "gone") {
			t.Errorf("got %+v and %+v", s.Done, s.results)
		}
	}
}

func TestAStampThatCountsForNothingIsADoubt(t *testing.T) {
	chosen := []File{fileOf("trust.json", 0, fixture(t, "dated/stranger.trust.json")), fileOf("b.zst", 0, fixture(t, "dated/stranger.odexa.tar.zst"))}
	if s := check(t, chosen...); s.Tone != report.Good {
		t.Errorf("with no stamp, got %+v", s.Done)
	}
	chosen = append(chosen, fileOf("b.zst.ers", 0, fixture(t, "dated/stranger.odexa.tar.zst.ers")))
	if s := check(t, chosen...); s.Tone != report.Warning {
		t.Errorf("got %+v", s.Done)
	}
}

func TestTrustFilesAsPeopleHaveThem(t *testing.T) {
	sound := fileOf("b.zst", 0, fixture(t, "dated/no-authority-pinned.odexa.tar.zst"))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(fixture(t, "dated/no-authority-pinned.trust.json"))
	if err != nil {
		t.Fatal(err)
	}
	s := check(t, sound, fileOf("Trust (1).JSON", 0, wide), fileOf("b.zst.ers", 0, []byte("not read")))
	if s.Headline != "1 bundle: 1 valid." || !strings.Contains(strings.Join(s.results[0].Lines, ""), "stamp was not read") {
		t.Errorf("got %+v", s.Done)
	}
	s = check(t, sound, fileOf("other.json", 0, []byte("{}")))
	if len(s.results) > 0 || s.plan.Trust != nil || !strings.HasPrefix(s.Detail, "Cannot use other.json as the trust file, ") {
		t.Errorf("got %+v", s.Done)
	}
}
