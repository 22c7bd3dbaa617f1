package decisions

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
)

const caseID = "case-0123456789abcdef01234567"

func TestAnyTextStaysOnItsLine(t *testing.T) {
	seeded.Check(t, 300, func(r *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a #\"\\=\n\u00a0\u202e“'"))))
		d := types.Decision{
			As: types.Settled, CaseID: caseID, Line: 1, At: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
			AgreementID: text.Draw(r, "agreement"), By: text.Draw(r, "by"), Note: text.Draw(r, "note"),
			Extent: types.Extent{Seconds: rapid.Int64Min(0).Draw(r, "seconds")},
		}
		read, err := parseAll("known.txt", []byte(Format(d)))
		if err != nil || !reflect.DeepEqual(read, []types.Decision{d}) {
			r.Fatalf("%s reads as %+v, %v", Format(d), read, err)
		}
	})
}

func TestLinesAsPeopleTypeThem(t *testing.T) {
	want := types.Decision{
		As: types.Waived, CaseID: caseID, Line: 1, By: "Legal team", Note: "see #4",
		Until: time.Date(2026, 3, 31, 23, 59, 59, 0, time.UTC),
	}
	for _, line := range []string{
		`waived ` + caseID + ` by="Legal team" until=2026-03-31 note="see #4" # a comment`,
		"Waived\t" + strings.ToUpper(caseID) + "\tNote=\"see #4\"  Until=2026-04-01T01:59:59+02:00\u00a0by=\"Legal team\"",
	} {
		if read, err := parseAll("known.txt", []byte(line)); err != nil || !reflect.DeepEqual(read[0], want) {
			t.Errorf("%s reads as %+v, %v", line, read, err)
		}
	}
	for line, cause := range map[string]string{
		"open " + caseID:                            "not a whole snapshot id, or a decision",
		"waived case-012345":                        "not a whole case id",
		"waived " + caseID + " untill=2026-03-31":   `"untill" is unknown`,
		"waived " + caseID + " by=a by=b":           "given twice",
		"waived " + caseID + " until=31/03/2026":    "not a time",
		"waived " + caseID + " seconds=1,000":       "not a whole number",
		"waived " + caseID + " by=“Legal team”":     "straight quotes",
		"waived " + caseID + " by=Legal team":       "straight quotes",
		"waived " + caseID + ` note="C:\path"`:      "write it twice",
		"outage service=main from=2026-03-01":       "an outage needs",
		"<<<<<<< HEAD":                              "line 1",
		"sha256:" + strings.Repeat("ab", 32) + " x": "start any comment with #",
	} {
		if _, err := parseAll("known.txt", []byte(line)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v, want %q", line, err, cause)
		}
	}
}

func TestAppendingKeepsWhatIsThere(t *testing.T) {
	saved := "# reviewed\r\n" + strings.Repeat("AB", 32) + "  # restored"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(saved)
	if err != nil {
		t.Fatal(err)
	}
	const writers = 8
	for _, text := range []string{saved, utf16} {
		path := filepath.Join(t.TempDir(), "known.txt")
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		var all sync.WaitGroup
		for range writers {
			all.Go(func() {
				if err := Append(t.Context(), path, []types.Decision{{As: types.Waived, CaseID: caseID}}); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if after, _ := os.ReadFile(path); string(after) != saved+"\r\n"+strings.Repeat("waived "+caseID+"\r\n", writers) {
			t.Errorf("the file became %q", after)
		}
	}
}
