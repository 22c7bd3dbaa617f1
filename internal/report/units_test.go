package report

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

func TestHumanUnits(t *testing.T) {
	for _, c := range [][2]string{
		{duration(int64(0)), "0 seconds"},
		{duration(int64(1)), "1 second"},
		{duration(int64(93600)), "1 day 2 hours"},
		{duration(int64(86401)), "1 day 1 second"},
		{duration(int64(93601)), "about 1 day 2 hours"},
		{duration(int64(3_155_760_000)), "36,525 days"},
		{size(exact("48000")), "48 kB"},
		{size(exact("36893488147419103232")), "37 EB"},
		{sizeOverTime(exact("0")), "none"},
		{sizeOverTime(exact("500")), "as much as 500 B held for one second"},
		{sizeOverTime(exact("7200000")), "as much as 2.0 kB held for one hour"},
		{sizeOverTime(exact("4147200000")), "as much as 48 kB held for one day"},
		{price(250, "EUR"), "EUR 2.50 (250 minor units)"},
		{price(1, "KWD"), "KWD 0.001 (1 minor unit)"},
		{price(250, "JPY"), "250 minor units of JPY"},
		{price(250, "QQQ"), "250 minor units of QQQ"},
		{series(strings.Fields("a b c d e f g h i j")), "a, b, c, d, e, f, g, h and 2 more"},
		{Plain("é\x1b[2J\n\u202e\xff\u009b"), `é\x1b[2J\n\u202e\xff\u009b`},
		{plainLines("a\tb\r\nc\rd\x07"), "a\tb\nc\\rd\\a"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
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
