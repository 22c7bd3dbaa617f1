package metrics

import (
	"fmt"
	"slices"
	"strings"
)

// The names that mean a whole class.
const (
	anyUnresolved = "unresolved"
	anyFinding    = "findings"
	anyGap        = "gaps"
	anyDivergence = "forks"
)

var divergenceKinds = []string{"fork", "rollback"}

// Selection names the problems that raise an alarm: "unresolved", "findings", "gaps",
// "forks", or single kinds. The zero value names none.
type Selection []string

// SelectionNames lists all that a [Selection] may hold.
func SelectionNames() []string {
	known := append([]string{anyUnresolved, anyFinding, anyGap, anyDivergence}, divergenceKinds...)
	for _, kind := range FindingKinds() {
		known = append(known, string(kind))
	}
	for _, kind := range GapKinds() {
		known = append(known, string(kind))
	}
	return known
}

// ParseSelection joins comma-separated lists of names.
func ParseSelection(lists ...string) (Selection, error) {
	known := SelectionNames()
	var selection Selection
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			name = strings.TrimSpace(name)
			if !slices.Contains(known, name) {
				return nil, fmt.Errorf("no kind %q; the kinds are %s", name, strings.Join(known, ", "))
			}
			selection = append(selection, name)
		}
	}
	return selection, nil
}

// Selects reports whether a problem of a kind raises an alarm. The kind is that of a finding or
// a gap, or "unresolved", "fork" or "rollback". Any selection takes the last two, since they
// can hide anything.
func (s Selection) Selects(kind string) bool {
	switch {
	case slices.Contains(divergenceKinds, kind):
		return len(s) > 0
	case slices.Contains(s, kind):
		return true
	case slices.Contains(GapKinds(), GapKind(kind)):
		return slices.Contains(s, anyGap)
	}
	return kind != anyUnresolved && slices.Contains(s, anyFinding)
}

// Counts counts the problems of each kind some figures have.
type Counts struct {
	Unresolved int                 `json:"unresolved"`
	Findings   map[FindingKind]int `json:"findings"`
	Gaps       map[GapKind]int     `json:"gaps"`
}

// Counts counts the unresolved copies, findings and gaps.
func (f *Figures) Counts() Counts {
	counts := Counts{len(f.Unresolved), map[FindingKind]int{}, map[GapKind]int{}}
	for _, finding := range f.Findings {
		counts.Findings[finding.Kind]++
	}
	for _, gap := range f.Gaps {
		counts.Gaps[gap.Kind]++
	}
	return counts
}

// Alarm is the selected problems of one kind, such as 2 of the Kind "end_missing" and the Class "finding".
type Alarm struct {
	Kind, Class string
	Count       int
}

// Among returns what the selection names of some counts.
func (s Selection) Among(counts Counts) (alarms []Alarm) {
	add := func(kind, class string, count int) {
		if count > 0 && s.Selects(kind) {
			alarms = append(alarms, Alarm{kind, class, count})
		}
	}
	add(anyUnresolved, "copy", counts.Unresolved)
	for _, kind := range FindingKinds() {
		add(string(kind), "finding", counts.Findings[kind])
	}
	for _, kind := range GapKinds() {
		add(string(kind), "gap", counts.Gaps[kind])
	}
	return alarms
}
