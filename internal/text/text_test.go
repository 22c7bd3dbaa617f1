package text

import (
	"encoding/csv"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestValuesInWords(t *testing.T) {
	for _, c := range [][2]string{
		{Duration(int64(0)), "0 seconds"},
		{Duration(int64(1)), "1 second"},
		{Duration(int64(93600)), "1 day 2 hours"},
		{Duration(int64(86401)), "1 day 1 second"},
		{Duration(int64(93601)), "about 1 day 2 hours"},
		{Duration(int64(3_155_760_000)), "36,525 days"},
		{Plain("é\x1b[2J\n\u202e\xff\u009b"), `é\x1b[2J\n\u202e\xff\u009b`},
		{PlainLines("a\tb\r\nc\rd\x07"), "a\tb\nc\\rd\\a"},
		{Extent(93601, true), "at least 1 day 2 hours"},
		{ShortExtent(0, true), "-"},
		{ShortExtent(59, false), "59s"},
		{ShortExtent(3659, false), "1h0m"},
		{ShortExtent(93601, true), "1d2h+"},
		{ShortAge(3*Day - 1), "71h"},
		{ShortAge(3 * Day), "3d"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestOneDefinitionGivesTextAndCSV(t *testing.T) {
	columns := []Column[*int]{
		Field("n", func(n *int) any { return n }).Under("N"),
		Field("id", func(*int) any { return "=x" }),
		Shown("NOTE", func(*int) any { return "a\tb" }),
	}
	for asCSV, want := range map[bool]string{
		true:  "n,id\r\n100,'=x\r\n,'=x\r\n7,'=x\r\n",
		false: "N    NOTE\n100  a\\tb\n-    a\\tb\nN  NOTE\n7  a\\tb\n",
	} {
		var got strings.Builder
		table := NewTable(&got, columns, asCSV)
		table.PageRows = 2
		for _, n := range []*int{new(100), nil, new(7)} {
			table.Add(n)
		}
		if err := table.Flush(); err != nil || got.String() != want {
			t.Errorf("got %q (%v), want %q", &got, err, want)
		}
	}
}

func TestCSVCellsAreNeverFormulas(t *testing.T) {
	for _, c := range []struct {
		value any
		want  string
	}{
		{"=1+1", "'=1+1"}, {wire.ID("+1"), "'+1"}, {new("-1"), "'-1"}, {"@SUM(A1)", "'@SUM(A1)"},
		{" =1", "' =1"}, {"\t=1", `\t=1`}, {"a\r\n=1", `a\r\n=1`}, {"a;=1;+2", "a;'=1;'+2"}, {`a;"=1`, `a;'"=1`},
		{`a,"b"`, `a,"b"`}, {"copy-1", "copy-1"}, {-5, "-5"}, {nil, ""}, {(*wire.Time)(nil), ""},
		{new(wire.Time(86400)), "1970-01-02 00:00:00"}, {time.Unix(0, 0).In(time.FixedZone("", 3600)), "1970-01-01 00:00:00"},
	} {
		var text strings.Builder
		table := NewCSV(&text, "value", "next")
		table.Row(c.value, 1)
		if err := table.Flush(); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
		if err != nil || len(rows) != 2 || !slices.Equal(rows[1], []string{c.want, "1"}) {
			t.Errorf("%#v gave %q (%v), want %q", c.value, rows, err, c.want)
		}
	}
}

func TestCSVReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := NewCSV(writer, "a").Flush(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestJUnitCountsCasesAndKeepsTextAsText(t *testing.T) {
	var text strings.Builder
	err := JUnit(&text, "suite", []Case{
		{Name: "fine", Output: "OK"},
		{Name: `"/><testcase name="x`, Failure: "first\n]]></failure><script>\x1b[0m\x00"},
		{Name: "absent", Error: "no such file"},
	})
	var file junitFile
	if err = errors.Join(err, xml.Unmarshal([]byte(text.String()), &file)); err != nil {
		t.Fatal(err)
	}
	cases := file.Suite.Cases
	if want := (junitCounts{"suite", 3, 1, 1}); file.junitCounts != want || file.Suite.junitCounts != want || len(cases) != 3 {
		t.Fatalf("wrong counts in %s", &text)
	}
	if want := (junitProblem{"first", "first\n]]></failure><script>\\x1b[0m\\x00"}); cases[1].Name != `"/><testcase name="x` || *cases[1].Failure != want {
		t.Errorf("got %q with %q", cases[1].Name, cases[1].Failure)
	}
	if cases[0].Failure != nil || cases[0].Error != nil || cases[2].Error == nil {
		t.Errorf("wrong outcomes in %s", &text)
	}
}
