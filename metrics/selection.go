package metrics

import (
	"fmt"
	"slices"
	"strings"
)

// The names that stand for a whole class.
const (
	anyUnresolved = "unresolved"
	anyFinding    = "findings"
	anyGap        = "gaps"
)

// Selection names the trouble that is to raise an alarm: "unresolved",
// "findings", "gaps", or single kinds of finding and gap. The zero value names none.
type Selection []string

// SelectionNames lists all that a [Selection] may hold.
func SelectionNames() []string {
	names := []string{anyUnresolved, anyFinding, anyGap}
	for _, kind := range FindingKinds() {
		names = append(names, string(kind))
	}
	for _, kind := range GapKinds() {
		names = append(names, string(kind))
	}
	return names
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

// Unresolved reports whether an unresolved copy is selected.
func (s Selection) Unresolved() bool { return slices.Contains(s, anyUnresolved) }

// Finding reports whether a finding of this kind is selected.
func (s Selection) Finding(kind FindingKind) bool {
	return slices.Contains(s, anyFinding) || slices.Contains(s, string(kind))
}

// Gap reports whether a gap of this kind is selected.
func (s Selection) Gap(kind GapKind) bool {
	return slices.Contains(s, anyGap) || slices.Contains(s, string(kind))
}
