package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const (
	maxBars        = 96
	maxProblems    = 72 // the other bars go to their ancestors first
	barsOfEachRank = 12
	barsPerChart   = 20 // a browser cannot break one drawing across printed pages

	// In the units of the template's viewBox.
	plotLeft, plotRight  = 200, 720
	axisHeight, barPitch = 30, 26
	indent               = 10
)

type timeline struct {
	From, To string
	Shown    int
	LeftOut  string
	Ticks    []tick
	Charts   []chart

	FarDeadlines bool
}

type tick struct {
	X     int
	Label string
}

type chart struct {
	Height int
	Bars   []bar
}

// bar is one copy. Its strings that end in Path are SVG path data, with the
// bar's middle at y = 0.
type bar struct {
	Y, LabelX    int
	Label, Title string
	Child        bool
	Unresolved   bool
	Tone         Tone
	Outcome      string

	Made, Deadline int
	FarDeadline    bool // it lies beyond the right edge

	LineagePath, HeldPath, BreachPath, SilencePath, MissedPath, CheckpointsPath string
}

// concern is how much a copy needs the reader's attention.
type concern struct {
	place   int32
	rank    int // 0 is the most
	seconds int64
}

const (
	rankExceeded = iota
	rankEndMissing
	rankUnresolved
	rankFinding
	rankNotEnded
	rankFine
)

func (y *custody) concern(place int32) (k concern, tone Tone, outcome string) {
	c := &y.Copies[place]
	var gravest metrics.Finding
	if findings := y.findingsOn(c); len(findings) > 0 {
		gravest = findings[0]
	}
	switch {
	case gravest.Kind == metrics.RetentionExceeded && !c.HasEnd:
		return concern{place, rankExceeded, gravest.Seconds}, Bad, text.Extent(text.WholeUnits(gravest.Seconds), true) +
			" too long"
	case gravest.Kind == metrics.RetentionExceeded:
		return concern{place, rankExceeded, gravest.Seconds}, Bad, y.extent(gravest)
	case gravest.Kind == metrics.EndMissing:
		overdue := y.SecondsOverdue(c)
		return concern{place, rankEndMissing, overdue}, Warning, "deletion " +
			text.Duration(text.WholeUnits(overdue)) + " overdue"
	case c.State() == claims.CopyUnresolved:
		return concern{place, rankUnresolved, 0}, Warning, "unresolved"
	case gravest.Kind != "":
		return concern{place, rankFinding, 0}, Warning, strings.ToLower(wordsFor(gravest.Kind).Title)
	case !c.HasEnd:
		return concern{place, rankNotEnded, 0}, Neutral, "not yet deleted"
	}
	return concern{place, rankFine, 0}, Good, "deleted in time"
}

func (k concern) compare(other concern) int {
	return cmp.Or(cmp.Compare(k.rank, other.rank), cmp.Compare(other.seconds, k.seconds),
		cmp.Compare(k.place, other.place))
}

// chooseBars takes the problems, then their ancestors, then the rest. It also
// counts the problems that did not fit.
func (y *custody) chooseBars() (s *selection, problemsLeft int) {
	var problems []concern // a few of each rank, so that no kind crowds out another
	var ofRank [rankFine + 1]int
	ranked := firstOf(func(yield func(concern) bool) {
		for place := range y.Copies {
			k, _, _ := y.concern(int32(place))
			ofRank[k.rank]++
			if k.rank <= rankFinding {
				problemsLeft++
				if k.rank != rankExceeded && ofRank[k.rank] <= barsOfEachRank {
					problems = append(problems, k)
				}
			}
			if !yield(k) {
				return
			}
		}
	}, maxBars, concern.compare)
	for _, k := range ranked {
		if k.rank <= rankFinding && len(problems) < maxProblems && !slices.Contains(problems, k) {
			problems = append(problems, k)
		}
	}
	slices.SortFunc(problems, concern.compare)

	s = newSelection(y.View)
	var rest []int32
	for _, k := range problems {
		s.add(k.place)
		rest = append(rest, s.ancestry(k.place)...)
	}
	for _, k := range ranked {
		rest = append(rest, k.place)
	}
	for _, place := range rest {
		if len(s.order) < maxBars {
			s.add(place)
		}
	}
	for _, place := range s.order {
		if k, _, _ := y.concern(place); k.rank <= rankFinding {
			problemsLeft--
		}
	}
	return s, problemsLeft
}

// timeline needs every copy's write to be in view, as it is at a snapshot's own time.
func (y *custody) timeline() *timeline {
	if len(y.Copies) == 0 {
		return nil
	}
	s, problemsLeft := y.chooseBars()
	axis := y.scaleFor(s.order)
	t := &timeline{From: when(axis.from), To: when(axis.to), Shown: len(s.order), Ticks: axis.ticks()}
	if left := len(y.Copies) - t.Shown; left > 0 {
		t.LeftOut = fmt.Sprintf(
			"This shows %d of %s, problems first. Of the %s left out, %s %s unresolved or %s a finding.",
			t.Shown, text.Count(len(y.Copies), "copy"), text.Number(left), text.Number(problemsLeft),
			verb(problemsLeft, "is", "are"), verb(problemsLeft, "has", "have"))
	}
	for i, b := range s.tree() {
		row := i % barsPerChart
		if row == 0 {
			t.Charts = append(t.Charts, chart{})
		}
		next := y.bar(b, axis)
		next.Y = axisHeight + row*barPitch + barPitch/2
		if next.Child { // up to its parent's bar, or to the top if that is in an earlier chart
			next.LineagePath = fmt.Sprintf("M%d 0v-%d", next.Made,
				min((i-b.parent)*barPitch-5, row*barPitch+barPitch/2))
		}
		t.FarDeadlines = t.FarDeadlines || next.FarDeadline
		last := &t.Charts[len(t.Charts)-1]
		last.Bars = append(last.Bars, next)
		last.Height = next.Y + barPitch/2
	}
	return t
}

func (y *custody) bar(b branch, axis scale) bar {
	c := &y.Copies[b.place]
	write := y.Reports.At(int(c.Write))
	depth := min(len(b.last), 6)
	next := bar{
		LabelX: depth * indent, Label: shorten(string(write.Key()), 24-depth*3/2), Child: b.parent >= 0,
		Unresolved: c.State() == claims.CopyUnresolved,
		Title: fmt.Sprintf("%s: made %s, last reported %s, deadline %s", write.Key(),
			when(write.OccurredAt), when(c.Last), when(c.Deadline)),
		Made: axis.x(write.OccurredAt), Deadline: axis.x(c.Deadline), FarDeadline: c.Deadline > axis.to,
	}
	var k concern
	k, next.Tone, next.Outcome = y.concern(b.place)
	from := write.OccurredAt
	if c.HasCustody() {
		from = c.Start
	}
	if c.HasStart || next.Unresolved {
		next.HeldPath = axis.stretch(from, c.Last)
	}
	if k.rank == rankExceeded {
		next.BreachPath = axis.stretch(c.Deadline, c.Last)
	}
	if !c.HasEnd && c.Last < y.AsOf {
		next.SilencePath = axis.stretch(c.Last, y.AsOf)
	}

	// Marks that fall on one spot are drawn once, which bounds a bar's size.
	const grain = 3
	var missed, checkpoints strings.Builder
	reached := 0
	for _, run := range y.MissedDays(c) {
		if end := rules.CheckpointDayBegins(run.From, run.Days); axis.x(end) >= reached+grain {
			missed.WriteString(axis.stretch(run.From, end))
			reached = axis.x(end)
		}
	}
	marked := map[int]bool{}
	for _, position := range y.Lifecycle(c) {
		report := y.Reports.At(int(position))
		if x := axis.x(report.OccurredAt); report.Kind == claims.Checkpoint && !marked[x/grain] {
			marked[x/grain] = true
			fmt.Fprintf(&checkpoints, "M%d -3v6", x)
		}
	}
	next.MissedPath = missed.String()
	next.CheckpointsPath = checkpoints.String()
	return next
}

// shorten keeps both ends of an id, since ids in a series differ at either.
func shorten(id string, maxLength int) string {
	if len(id) <= maxLength {
		return id
	}
	return id[:maxLength/2] + "…" + id[len(id)-(maxLength-1)/2:]
}

// scale maps times to the plot.
type scale struct{ from, to wire.Time }

// scaleFor spans the copies, and their deadlines unless those are so far off
// that the bars would shrink to nothing.
func (y *custody) scaleFor(places []int32) scale {
	s := scale{math.MaxInt64, 0}
	for _, place := range places {
		c := &y.Copies[place]
		s.from = min(s.from, y.Reports.At(int(c.Write)).OccurredAt, c.Deadline)
		s.to = max(s.to, c.Last)
		if !c.HasEnd {
			s.to = max(s.to, y.AsOf)
		}
	}
	s.to = max(s.to, s.from+1)
	horizon := s.from + 4*(s.to-s.from)
	for _, place := range places {
		if deadline := y.Copies[place].Deadline; deadline <= horizon {
			s.to = max(s.to, deadline)
		}
	}
	return s
}

func (s scale) x(t wire.Time) int {
	return plotLeft + int((min(max(t, s.from), s.to)-s.from)*(plotRight-plotLeft)/(s.to-s.from))
}

// stretch is a horizontal line, long enough to be seen.
func (s scale) stretch(from, to wire.Time) string {
	return fmt.Sprintf("M%d 0h%d", s.x(from), max(s.x(to)-s.x(from), 3))
}

func (s scale) ticks() (ticks []tick) {
	const maxTicks = 6
	var step wire.Time
	for _, step = range []wire.Time{
		1, 2, 5, 15, 30, minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute,
		hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 4 * day, 7 * day,
	} {
		if step*maxTicks > s.to-s.from {
			break
		}
	}
	for step*maxTicks <= s.to-s.from {
		step *= 2
	}
	layout := "2 Jan 2006"
	if step < minute {
		layout = "15:04:05"
	} else if step < day {
		layout = "2 Jan 15:04"
	}
	for t := (s.from + step - 1) / step * step; t <= s.to; t += step {
		ticks = append(ticks, tick{s.x(t), t.Std().Format(layout)})
	}
	return ticks
}
