package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// story gives a vector's agreement other reports, without the cost of signing
// them. Its times count from the receipt, and retention is seven days.
type story struct {
	facts   claims.Facts
	start   wire.Time
	segment *claims.Builder
	count   int
	// received is when the next report arrives.
	received wire.Time
}

func newStory(t *testing.T, reports int) *story {
	s := &story{facts: *sealed.Open(must(verifyCase(t, "no-reports"))), segment: claims.NewBuilder(wire.SegmentLines)}
	s.facts.Reports = claims.NewIndex(reports)
	s.start = s.facts.Agreement.Receipt.Body.IssuedAt
	return s
}

func (s *story) add(event string, at wire.Time, r wire.Report) *wire.Ref {
	offer := &s.facts.Agreement.Offer.Body
	r.EventID = wire.ID(event)
	r.OccurredAt = s.start + at
	r.Action = wire.Store
	r.Purposes = offer.Purposes
	report := &wire.Signed[wire.Report]{Body: &r}
	s.segment.Add(report, &wire.Signed[wire.Intake]{Body: &wire.Intake{ReceivedAt: s.start + s.received}}, s.facts.Agreement)
	s.count++
	if s.segment.Len() == wire.SegmentLines {
		s.facts.Reports.Append(s.segment.Finish(), nil)
		s.segment = claims.NewBuilder(wire.SegmentLines)
	}
	return new(wire.RefTo(report))
}

func (s *story) open(id string, at wire.Time, parent *wire.Ref) *wire.Ref {
	made := &wire.CopyContext{CopyID: wire.ID(id), ParentWrite: parent, AcquiredAt: s.start, Bytes: 1000}
	write := s.add(id, at, wire.Report{EventType: wire.ActionCompleted, CopyContext: made})
	s.say(wire.StorageStarted, at, write)
	return write
}

func (s *story) say(kind wire.EventType, at wire.Time, write *wire.Ref) {
	event := fmt.Sprint(s.count, "-", write.EventID)
	s.add(event[:min(len(event), 256)], at, wire.Report{EventType: kind, Session: &wire.Session{SessionID: write.EventID, Write: *write}})
}

func (s *story) end(at wire.Time) *metrics.Measurement {
	s.facts.Reports.Append(s.segment.Finish(), nil)
	s.facts.Manifest.SnapshotAt = s.start + at
	evidence := new(verify.Evidence)
	sealed.Fill(evidence, &s.facts)
	return must(metrics.Measure(evidence, time.Time{}))
}

func TestTimelineDrawsEachThingWhereItHappened(t *testing.T) {
	s := newStory(t, 20)
	root := s.open("root", 0, nil)
	s.say(wire.StorageCheckpoint, 1*day, root)
	s.say(wire.StorageCheckpoint, 4*day, root)
	s.say(wire.StorageEnded, 5*day, root)
	s.open("silent", 1*day, root)
	s.say(wire.StorageEnded, 10*day, s.open("late", 2*day, root))
	bars := custodyOf(s.end(10 * day)).timeline().Charts[0].Bars

	// Ten days span the plot from 200 to 720, so a day is 52 wide.
	for i, want := range []string{
		"root made 200, held M200 0h260, breach , silence , gaps M304 0h104, checkpoints M252 -3v6M408 -3v6, deadline 564, lineage : daily checkpoints missed",
		"late made 304, held M304 0h416, breach M564 0h156, silence , gaps M356 0h364, checkpoints , deadline 564, lineage M304 0v-21: 3 days too long",
		"silent made 252, held M252 0h3, breach , silence M252 0h468, gaps M304 0h364, checkpoints , deadline 564, lineage M252 0v-47: deletion 3 days overdue",
	} {
		b := bars[i]
		got := fmt.Sprintf("%s made %d, held %s, breach %s, silence %s, gaps %s, checkpoints %s, deadline %d, lineage %s: %s",
			b.Label, b.Made, b.HeldPath, b.BreachPath, b.SilencePath, b.MissedPath, b.CheckpointsPath, b.Deadline, b.LineagePath, b.Outcome)
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnOpenCopyIsPendingAndItsFarDeadlineIsMarked(t *testing.T) {
	s := newStory(t, 2)
	s.open("fresh", 0, nil)
	measured := s.end(60)
	wantInOrder(t, textOf(t, render(t, measured)), "Not so far.", "1 of 1 copy is not yet", "not yet deleted", "beyond the right edge")
}

func TestALateDeletionReportCountsAgainstItsCopy(t *testing.T) {
	s := newStory(t, 3)
	write := s.open("backdated", 0, nil)
	s.received = 50 * day
	s.say(wire.StorageEnded, hour, write)
	measured := s.end(50 * day)
	var table strings.Builder
	if err := CopiesCSV(&table, measured); err != nil {
		t.Fatal(err)
	}
	if outcome := custodyOf(measured).timeline().Charts[0].Bars[0].Outcome; outcome != "reported late" || !strings.Contains(table.String(), "report_late") {
		t.Errorf("its bar says %q, and its row %s", outcome, &table)
	}
}

func TestOfManyDeletionsTheLatestIsShown(t *testing.T) {
	s := newStory(t, 7)
	write := s.open("doubtful", 0, nil)
	for _, at := range []wire.Time{1, 20 * day, 2, 3, 4} {
		s.say(wire.StorageEnded, at, write)
	}
	measured := s.end(20 * day)
	first, last, deadline := when(s.start+1), when(s.start+20*day), when(s.start+7*day)
	var tree strings.Builder
	LineageOf(measured, "doubtful").write(&tree)
	wantInOrder(t, tree.String(), "first said to be deleted "+first+", but last reported "+last)
	wantInOrder(t, textOf(t, render(t, measured)), "Stated time", first, last, "1 more claim", "Kept too long", "deadline "+deadline+"; last reported "+last)
}

// wantEverywhere requires the parts in the text of `metrics`, of `inspect` and of the page.
func wantEverywhere(t *testing.T, measured *metrics.Measurement, parts ...string) {
	t.Helper()
	var text, glance strings.Builder
	Metrics(&text, measured, metrics.Doubts{})
	GlanceAt(measured).write(&glance, true)
	for _, shown := range []string{text.String(), glance.String(), textOf(t, render(t, measured))} {
		wantInOrder(t, shown, parts...)
	}
}

func TestFreshAcquisitionsGetNoCleanAnswer(t *testing.T) {
	s := newStory(t, 36)
	for i := range wire.Time(12) {
		at := 6 * day * i
		made := &wire.CopyContext{CopyID: wire.ID(fmt.Sprint("fresh-", int(i))), AcquiredAt: s.start + at, Bytes: 1000}
		write := s.add(string(made.CopyID), at, wire.Report{EventType: wire.ActionCompleted, CopyContext: made})
		s.say(wire.StorageStarted, at, write)
		s.say(wire.StorageEnded, at+7*day, write)
	}
	s.facts.Agreement.Receipt.Body.UseExpiresAt = s.start + 100*day
	measured := s.end(80 * day)
	if measured.Figures.Storage.Retention != metrics.Within {
		t.Fatalf("retention is %s", measured.Figures.Storage.Retention)
	}
	wantEverywhere(t, measured, Question+" Cannot tell.", "still held 73 days after it was first acquired; the terms allow 7 days")
	wantInOrder(t, render(t, measured), `"verdict warning"`, "Gaps <b>1</b>", "retention_restarted")
}

func TestACopyWithNoEndWasKeptAtLeastThatLong(t *testing.T) {
	s := newStory(t, 5)
	s.say(wire.StorageCheckpoint, 9*day, s.open("silent", 0, nil))
	measured := s.end(116 * day)
	wantEverywhere(t, measured, "past the deadline, by at least 2 days.", "The deletion of 1 copy is 109 days overdue")
	var text, tree strings.Builder
	Metrics(&text, measured, metrics.Doubts{})
	LineageOf(measured, "silent").write(&tree)
	for _, shown := range []string{text.String(), tree.String(), textOf(t, render(t, measured))} {
		wantInOrder(t, shown, "at least 2 days too long", "109 days overdue")
	}
	var table strings.Builder
	must(0, CopiesCSV(&table, measured))
	wantInOrder(t, table.String(), ",seconds_overdue\r\n", fmt.Sprintf(",%d\r\n", 109*day))
}

const pageLimit = 2_000_000

func TestAHundredThousandCopiesStaySmallWithProblemsFirst(t *testing.T) {
	t.Parallel()
	copies := 100_000
	if testing.Short() {
		copies = 2_000
	}
	s := newStory(t, 3*copies+1)
	for i := range copies - 3 {
		s.say(wire.StorageEnded, hour, s.open(fmt.Sprint("fine-", i), 0, nil))
	}
	doubtful, parent := s.open("doubtful", 0, nil), s.open("parent", 0, nil)
	s.say(wire.StorageEnded, 1, doubtful)
	s.say(wire.StorageEnded, 2, doubtful)
	s.say(wire.StorageEnded, hour, parent)
	s.say(wire.StorageEnded, 8*day, s.open("overdue", 0, parent))
	measured := s.end(9 * day)
	html := render(t, measured)
	if len(html) > pageLimit {
		t.Errorf("the page has %d bytes", len(html))
	}
	wantInOrder(t, textOf(t, html), "1 of "+text.Number(copies)+" copies was kept past the deadline, by 1 day.",
		fmt.Sprintf("This shows 96 of %s copies, problems first. Of the %s left out, 0 are unresolved", text.Number(copies), text.Number(copies-96)),
		"parent: made", "overdue: made", "doubtful: made", "fine-0: made")
}

func TestTheWorstBundleStaysSmallAndStaysText(t *testing.T) {
	t.Parallel()
	const copies = 150
	s := newStory(t, 400*copies)
	id := func(i int) string { return fmt.Sprintf("%03d<script>%s", i, strings.Repeat(`"`, 245)) }
	for i := range 2 * copies {
		write := s.open(id(i), 0, nil)
		if i >= copies {
			for range 6 {
				s.say(wire.StorageStarted, 5, write)
				s.say(wire.StorageEnded, 1, write)
			}
			continue
		}
		for n := range wire.Time(300) {
			s.say(wire.StorageCheckpoint, 3*n*day+wire.Time(i), write)
		}
	}
	s.facts.TermsText = bytes.Repeat([]byte("</pre>\"\x1b"), wire.MaxFileBytes/8)
	measured := s.end(900 * day)
	html := render(t, measured)
	t.Logf("%d bytes", len(html))
	if len(html) > pageLimit || strings.Contains(html, "\x1b") {
		t.Error("the page is too large, or has an escape code")
	}
	// The worst breach leads, and the many breaches leave room for other kinds.
	wantInOrder(t, textOf(t, html), "The text is cut short", "Of the 204 left out, 204 are unresolved", id(copies-1)+": made", id(copies)+": made",
		"Left out below: 143 more unresolved copies", "Left out: 2 more claims", "Left out: 135 more of this kind")
}

func TestAPageOfEnormousFaultsStaysSmall(t *testing.T) {
	long := strings.Repeat(`"`, 1<<20)
	var html strings.Builder
	err := FaultsPage(&html, Run{}, slices.Repeat(wire.Faults{{Code: wire.InventoryMismatch, Member: long, Message: long, Hint: long}}, 100))
	if err != nil || html.Len() > pageLimit {
		t.Fatalf("%d bytes, %v", html.Len(), err)
	}
	wantInOrder(t, html.String(), "at least 100 faults", "…")
}

func TestALargeFamilyKeepsThePathToTheCopyAskedFor(t *testing.T) {
	s := newStory(t, 2000)
	root := s.open("root", 0, nil)
	for i := range 500 {
		s.open(fmt.Sprint("sibling-", i), 0, root)
	}
	s.open("child", 0, s.open("wanted", 0, root))
	s.open("stranger", 0, nil)
	measured := s.end(1)
	lineage := LineageOf(measured, "wanted")
	var text strings.Builder
	lineage.write(&text)
	wantInOrder(t, text.String(), "\n\"root\"", "\n├─ \"wanted\" *", "\n│  └─ \"child\"", "\n├─ \"sibling-0\"", "\n└─ \"sibling-196\"", "and 303 more copies")
	if LineageOf(measured, "absent") != nil {
		t.Error("an absent copy has a lineage")
	}
}
