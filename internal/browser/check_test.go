package browser

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/odexaevidence/odexa-evidence/fixtures"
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
	return File{path, choice, bytes.NewReader(data), int64(len(data))}
}

// gone is the content of a file that has changed since it was chosen.
type gone struct{}

func (gone) ReadAt([]byte, int64) (int, error) { return 0, errors.New("gone") }

// shown is what a check sent, by kind.
type shown struct {
	plan Plan
	Done
	results []Result
	packs   []Pack
	shares  []float64
}

func check(t *testing.T, chosen ...File) (s shown) {
	Check(t.Context(), Request{Version: "test", Files: chosen}, func(message Message) {
		switch message := message.(type) {
		case Plan:
			s.plan = message
		case Done:
			s.Done = message
		case Result:
			if message.Position == len(s.results) {
				s.results = append(s.results, message)
			}
			s.results[message.Position] = message
		case Pack:
			s.packs = append(s.packs, message)
		case Progress:
			s.shares = append(s.shares, message.Share)
		}
	})
	return s
}

// want looks for the phrases under the headline.
func (s shown) want(t *testing.T, tone report.Tone, headline string, phrases ...string) {
	t.Helper()
	text := s.Detail + strings.Join(s.Lines, " ")
	isAbsent := func(phrase string) bool { return !strings.Contains(text, phrase) }
	if s.Tone != tone || s.Headline != headline || slices.ContainsFunc(phrases, isAbsent) {
		t.Errorf("got %+v, want %s, %q and %q", s.Done, tone, headline, phrases)
	}
}

func TestWhichTrustFileABundleGets(t *testing.T) {
	// Each word is a file, and each bar begins another choice.
	for names, want := range map[string]string{
		"mine.json | p/b.zst p/trust.json p/index.html p/SHA256SUMS":            "mine.json",
		"b.zst a.json z.json | new.json":                                        "new.json",
		"f/b.zst f/trust.json f/other.json f/._trust.json":                      "f/trust.json",
		"f/trust.json f/a/b.zst f/a/trust.json | g/trust.json":                  "f/a/trust.json",
		"b.zst | f/trust.json":                                                  "f/trust.json",
		"b.zst | f/a/trust.json f/b/trust.json":                                 "",
		"b.zst | p/trust.json p/index.html p/SHA256SUMS":                        "",
		"q/bundles/b.zst q/index.html | p/trust.json p/index.html p/SHA256SUMS": "",
	} {
		var chosen []File
		for choice, group := range strings.Split(names, "|") {
			for name := range strings.FieldsSeq(group) {
				// Trailing spaces tell the files apart.
				text := append(fixture(t, "dated/stamped.trust.json"), strings.Repeat(" ", len(chosen))...)
				chosen = append(chosen, fileOf(name, choice, text))
			}
		}
		var got string
		for _, used := range check(t, chosen...).plan.Trust {
			got += used.Name
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", names, got, want)
		}
	}
}

func TestAStampGoesToItsOwnBundleOrIsNamed(t *testing.T) {
	for _, c := range []struct {
		names   string
		stamps  []int // of each bundle
		skipped int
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
		if !slices.Equal(stamps, c.stamps) || len(p.skipped) != c.skipped {
			t.Errorf("%s: got stamps %v, and passed over %q", c.names, stamps, p.skipped)
		}
	}
}

func TestOnlyContradictingSnapshotsAreMarked(t *testing.T) {
	chosen := []File{fileOf("trust.json", 0, fixture(t, "format1/history/trust.json"))}
	for _, name := range []string{"first", "rollback", "second"} {
		chosen = append(chosen, fileOf(name+".zst", 0, fixture(t, "format1/history/"+name+".odexa.tar.zst")))
	}
	s := check(t, chosen...)
	s.want(t, report.Bad, "Cannot tell.", "a fork or rollback", "2 contradicted")
	for i, result := range s.results {
		if marked := strings.Contains(result.Page, "history has 1 rollback"); marked != (i > 0) {
			t.Errorf("the report of %s has the rollback: %t", result.Name, marked)
		}
	}
	if !slices.IsSorted(s.shares) || s.shares[len(s.shares)-1] != 1 {
		t.Errorf("the progress went %v", s.shares)
	}
}

func TestAnAgreementCountsOnceByItsNewestBundle(t *testing.T) {
	dir := t.TempDir()
	p := must(fixtures.NewProvider(t.Context(), dir, "storage-free", time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)))
	defer p.Close()
	read := func(name string) []byte { return must(os.ReadFile(filepath.Join(dir, name))) }
	export := func(name string) []byte {
		must(0, p.Export("one", filepath.Join(dir, name)))
		return read(name)
	}
	a := p.Agree("one", fixtures.Terms{})
	write := a.Write("", nil)
	a.Send(write, a.Start(write))
	held := export("held")
	a.Send(a.End(write))
	ended := export("ended")
	p.Wait(time.Hour)
	later := export("later")

	for _, pair := range [][2][]byte{{held, ended}, {ended, held}, {held, later}, {later, held}} {
		s := check(t, fileOf("trust.json", 0, read("trust.json")), fileOf("a.zst", 0, pair[0]), fileOf("b.zst", 0, pair[1]))
		s.want(t, report.Good, "No.", "1 in all", "2 bundles: 2 valid.", "covers 1 agreement")
	}
}

func TestAnUnreadableFileIsNeitherValidNorInvalid(t *testing.T) {
	trustFile := fileOf("trust.json", 0, fixture(t, "dated/stamped.trust.json"))
	sound := fileOf("b.zst", 0, fixture(t, "dated/stamped.odexa.tar.zst"))
	for want, s := range map[string]shown{
		"1 bundle: 1 not checked.":           check(t, trustFile, File{"b.zst", 0, gone{}, 1}),
		"1 with a stamp that cannot be used": check(t, trustFile, sound, File{"b.zst.ers", 0, gone{}, 1}),
	} {
		verdict := s.results[0].Verdict
		if s.Headline != "Cannot tell." || !strings.Contains(s.Lines[0], want) || verdict.Error == nil || verdict.Faults != nil {
			t.Errorf("got %+v and %+v", s.Done, verdict)
		}
	}
}

func TestADamagedStampLeavesTheSoundOne(t *testing.T) {
	const name = "dated/agent-key-lost-after-stamp"
	stamp := fixture(t, name+".odexa.tar.zst.ers")
	s := check(t, fileOf("trust.json", 0, fixture(t, name+".trust.json")), fileOf("b.zst", 0, fixture(t, name+".odexa.tar.zst")),
		fileOf("b.zst.2.ers", 0, stamp[:100]), fileOf("b.zst.ers", 0, stamp))
	s.want(t, report.Bad, "Cannot tell.", "1 with a stamp that cannot be used")
	if lines := strings.Join(s.results[0].Lines, " "); !strings.Contains(lines, "bad_stamp") || !strings.Contains(lines, "The stamp is older") {
		t.Errorf("got %s", lines)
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

func TestACardSaysWhoRenewedAStamp(t *testing.T) {
	const name = "rules/renewed-in-time"
	s := check(t, fileOf("trust.json", 0, fixture(t, name+".trust.json")), fileOf("b.zst", 0, fixture(t, name+".odexa.tar.zst")),
		fileOf("b.zst.ers", 0, fixture(t, name+".odexa.tar.zst.ers")))
	if lines := strings.Join(s.results[0].Lines, " "); !strings.Contains(lines, "renewed on 1 Mar 2026 12:50:00 UTC by ") {
		t.Errorf("got %s", lines)
	}
}

func TestTrustFilesAsPeopleHaveThem(t *testing.T) {
	sound := fileOf("b.zst", 0, fixture(t, "dated/no-authority-pinned.odexa.tar.zst"))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(fixture(t, "dated/no-authority-pinned.trust.json"))
	if err != nil {
		t.Fatal(err)
	}
	s := check(t, sound, fileOf("Trust (1).JSON", 0, wide), fileOf("b.zst.ers", 0, []byte("not read")))
	if s.Lines[0] != "1 bundle: 1 valid." || !strings.Contains(strings.Join(s.results[0].Lines, ""), "stamp was not read") {
		t.Errorf("got %+v", s.Done)
	}
}
