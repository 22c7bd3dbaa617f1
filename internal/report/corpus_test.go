package report

import (
	"encoding/csv"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report/peek"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const corpus = "../../fixtures/format1"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openCase(t *testing.T, name string) *bundle.Reader {
	src := must(bundle.Open(filepath.Join(corpus, "cases", name+bundle.Extension)))
	t.Cleanup(func() { src.Close() })
	return src
}

func verifyCase(t *testing.T, name string) (*verify.Evidence, error) {
	roots := must(trust.Load(filepath.Join(corpus, "cases", name+".trust.json")))
	return verify.Bundle(t.Context(), openCase(t, name), roots, verify.Options{})
}

func measureCase(t *testing.T, name string) *metrics.Measurement {
	return must(metrics.Measure(must(verifyCase(t, name)), time.Time{}))
}

func render(t *testing.T, measured *metrics.Measurement) string {
	t.Helper()
	var html strings.Builder
	if err := Page(&html, Run{}, measured); err != nil {
		t.Fatal(err)
	}
	return html.String()
}

var harmlessElements = strings.Fields(`html head meta title style body main section article footer div p h1 h2 h3 dl dt dd ul li a b strong
	code pre table thead tbody tr th td svg g path circle text`)

// textOf returns what a reader sees, and fails if the page could run or fetch anything.
func textOf(t *testing.T, html string) string {
	t.Helper()
	decoder := xml.NewDecoder(strings.NewReader(html))
	decoder.Strict, decoder.AutoClose = false, xml.HTMLAutoClose
	var shown strings.Builder
	for {
		token, err := decoder.Token()
		if err == io.EOF {
			return shown.String()
		} else if err != nil {
			t.Fatal(err)
		}
		switch token := token.(type) {
		case xml.CharData:
			shown.Write(token)
		case xml.StartElement:
			if !slices.Contains(harmlessElements, token.Name.Local) {
				t.Fatalf("the page has a <%s>", token.Name.Local)
			}
			for _, a := range token.Attr {
				if name := a.Name.Local; strings.HasPrefix(name, "on") || name == "src" || name == "style" ||
					name == "href" && a.Value[0] != '#' || strings.Contains(a.Value, "ZgotmplZ") {
					t.Fatalf("the page has %s=%q", name, a.Value)
				}
			}
		}
	}
}

func wantInOrder(t *testing.T, shown string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		var found bool
		if _, shown, found = strings.Cut(shown, part); !found {
			t.Fatalf("%q is absent, or out of order", part)
		}
	}
}

func TestEveryVectorRenders(t *testing.T) {
	t.Parallel()
	var cases []struct {
		Bundle string    `json:"bundle"`
		AsOf   time.Time `json:"as_of"`
	}
	if err := json.Unmarshal(must(os.ReadFile(corpus+"/cases.json")), &cases); err != nil || len(cases) < 100 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		name := strings.TrimSuffix(filepath.Base(c.Bundle), bundle.Extension)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if found, err := peek.Read(t.Context(), openCase(t, name), peek.Query{Copies: true}); err == nil {
				checkUnverified(t, found)
			}
			evidence, err := verifyCase(t, name)
			if faults, invalid := errors.AsType[wire.Faults](err); invalid {
				var html strings.Builder
				if err := FaultsPage(&html, Run{}, faults); err != nil {
					t.Fatal(err)
				}
				wantInOrder(t, textOf(t, html.String()), "The bundle is not valid.", string(faults[0].Code), text.Plain(faults[0].Message), faults[0].Hint)
				return
			}
			checkTables(t, must(metrics.Measure(evidence, c.AsOf)))
			measured := must(metrics.Measure(evidence, time.Time{}))
			figures := measured.Figures
			shown := textOf(t, render(t, measured))
			wantInOrder(t, shown, "The bundle is valid", Question, evidence.SnapshotID(), "Trusted authority", "The accepted terms", "Findings", "does not show", "Check it yourself")
			for _, u := range figures.Unresolved {
				wantInOrder(t, shown, "Custody timeline", "Unresolved copies", "Copy "+*u.CopyID+" "+u.Reasons[0], Reasons[u.Reasons[0]])
			}
			for _, f := range figures.Findings {
				wantInOrder(t, shown, wordsFor(f.Kind).Meaning, f.Subject, custodyOf(measured).extent(f))
			}
		})
	}
}

func checkUnverified(t *testing.T, found *peek.Bundle) {
	in := Inspection{Agreement: GlanceAtUnverified(found)}
	if len(found.Copies.Copies) > 0 {
		in.Lineage = UnverifiedLineageOf(found, string(found.Copies.WriteRef(&found.Copies.Copies[0]).EventID))
		for _, r := range in.Lineage.Copies {
			if r.State != unverified || r.Deadline != nil || r.Reasons != nil {
				t.Errorf("an unverified copy is judged: %+v", r)
			}
		}
	}
	var shown strings.Builder
	in.WriteText(&shown)
	wantInOrder(t, shown.String(), "UNVERIFIED", "Snapshot (unverified)", "UNVERIFIED")
	if strings.Contains(shown.String(), Question) {
		t.Error("an unverified bundle gets an answer")
	}
}

// checkTables holds the text and the two CSV tables against the figures.
func checkTables(t *testing.T, measured *metrics.Measurement) {
	figures := measured.Figures
	var shown, copies, findings strings.Builder
	Metrics(&shown, measured, metrics.Doubts{})
	if err := errors.Join(CopiesCSV(&copies, measured), FindingsCSV(&findings, figures)); err != nil {
		t.Fatal(err)
	}
	for _, u := range figures.Unresolved {
		wantInOrder(t, shown.String(), u.Reasons[0], Reasons[u.Reasons[0]])
	}
	for _, f := range figures.Findings {
		wantInOrder(t, shown.String(), string(f.Kind), wordsFor(f.Kind).Meaning)
	}
	if rows := must(csv.NewReader(strings.NewReader(findings.String())).ReadAll()); len(rows)-1 != len(figures.Findings) {
		t.Errorf("%d rows for %d findings", len(rows)-1, len(figures.Findings))
	}
	states := map[string]int{}
	for _, row := range must(csv.NewReader(strings.NewReader(copies.String())).ReadAll())[1:] {
		states[row[3]]++
		if (row[3] == "unresolved") != (row[14] == "") {
			t.Errorf("missing checkpoints are counted for resolved copies, and no others: %q", row)
		}
	}
	if s := figures.Storage; s != nil && [4]int{states["ended"], states["open"], states["unstarted"], states["unresolved"]} != [4]int{s.Ended, s.Open, s.Unstarted, s.Unresolved} {
		t.Errorf("the table has %v, and the figures %+v", states, s)
	}
}

func TestEveryReasonAndFindingIsExplained(t *testing.T) {
	for _, reason := range (^claims.Reasons(0)).Names() {
		if Reasons[reason] == "" {
			t.Errorf("no words for %s", reason)
		}
	}
	for _, kind := range metrics.FindingKinds() {
		if !slices.ContainsFunc(Findings, func(w FindingWords) bool { return w.Kind == kind }) {
			t.Errorf("no words for %s", kind)
		}
	}
	for _, kind := range metrics.GapKinds() {
		if Gaps[kind].Meaning == "" {
			t.Errorf("no words for %s", kind)
		}
	}
}

func TestTheAnswerSaysHowSureItIs(t *testing.T) {
	for name, want := range map[string]string{
		"kept-too-long": "Yes.", "gone-silent": "Cannot tell.", "two-ends": "Cannot tell.", "profile-storage-free": "No.",
		"no-reports": "Nothing reported.", "profile-free": "Not covered.", "pinned-parties": "",
	} {
		measured := measureCase(t, name)
		shown := textOf(t, render(t, measured))
		wantInOrder(t, shown, Question+" "+want)
		if warned := strings.Contains(shown, "The agent's key rests on the provider's word"); warned == (name == "pinned-parties") {
			t.Errorf("%s: the caveat about the agent's key is shown: %v", name, warned)
		}
	}
}

func TestATimelyDeletionDoesNotHideOtherFindings(t *testing.T) {
	measured := measureCase(t, "acquired-after-revocation")
	var glance strings.Builder
	GlanceAt(measured).write(&glance, true)
	html := render(t, measured)
	for _, shown := range []string{glance.String(), textOf(t, html)} {
		wantInOrder(t, shown, Question+" No report says so.", "Also found: acquired without access (1).", "can hide that content was kept")
	}
	measured = measureCase(t, "profile-storage-free")
	if !strings.Contains(html, `"verdict warning"`) || !strings.Contains(render(t, measured), `"verdict good"`) {
		t.Error("the answer must be green without findings, and only then")
	}
}

func TestContradictingClaimsStandSideBySide(t *testing.T) {
	for name, want := range map[string]string{
		"two-ends":                 "multiple_ends: Deleted | Deleted: Stated time",
		"two-starts":               "multiple_starts: Custody began | Custody began: Stated time",
		"two-sessions":             "multiple_sessions: Custody began | Deleted: Session",
		"shared-session":           "shared_session: Custody began | Custody began: Session",
		"duplicate-copy":           "duplicate_copy: Copy made | Copy made: Copy",
		"end-without-start":        "missing_start: Copy made | Deleted:",
		"copy-restarts-retention":  "lineage_mismatch: Copy made | Copy made: Acquired",
		"copy-after-parent-ended":  "outside_parent_custody: Copy made | Deleted | Copy made: Stated time",
		"write-differs-from-asset": "asset_mismatch: Copy made | Published asset: Size",

		"checkpoint-in-the-end-second": "out_of_order: Copy made | Custody began | Still held | Deleted: Stated time Acquired",
	} {
		all, _ := custodyOf(measureCase(t, name)).comparisons()
		got := all[0].Reason + ": " + strings.Join(all[0].Headings, " | ") + ":"
		for _, row := range all[0].Rows {
			if row.AtIssue {
				got += " " + row.Label
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
