package text

import (
	"fmt"
	"strings"
)

// The units of time, in seconds.
const (
	Minute = 60
	Hour   = 60 * Minute
	Day    = 24 * Hour
)

// Unit is a unit of time.
type Unit struct {
	Seconds int64
	Name    string
}

// Units lists the units, largest first.
var Units = []Unit{{Day, "day"}, {Hour, "hour"}, {Minute, "minute"}, {1, "second"}}

// Duration gives seconds in their two largest units, and says "about" if that rounds them.
func Duration[N ~int64](seconds N) string {
	var parts []string
	rest := int64(seconds)
	for _, u := range Units {
		if rest >= u.Seconds && len(parts) < 2 {
			parts = append(parts, Count(rest/u.Seconds, u.Name))
			rest %= u.Seconds
		}
	}
	switch {
	case len(parts) == 0:
		return "0 seconds"
	case rest > 0:
		return "about " + strings.Join(parts, " ")
	}
	return strings.Join(parts, " ")
}

// Extent is [Duration] for a time that may still grow. It then says "at least", since rounding only lowers it.
func Extent(seconds int64, mayGrow bool) string {
	if mayGrow {
		return "at least " + strings.TrimPrefix(Duration(seconds), "about ")
	}
	return Duration(seconds)
}

// ShortExtent is [Extent] for a table, such as "1d2h+". Zero is a dash.
func ShortExtent(seconds int64, mayGrow bool) string {
	if seconds == 0 {
		return "-"
	}
	units := unitsFor(seconds)
	var short string
	for _, u := range units[:min(2, len(units))] {
		short += fmt.Sprintf("%d%c", seconds/u.Seconds, u.Name[0])
		seconds %= u.Seconds
	}
	if mayGrow {
		short += "+"
	}
	return short
}

// ShortAge gives an age in whole hours, and from three days on in whole days.
func ShortAge(seconds int64) string {
	if seconds < 3*Day {
		return fmt.Sprintf("%dh", seconds/Hour)
	}
	return fmt.Sprintf("%dd", seconds/Day)
}

// WholeUnits rounds seconds down to their largest unit.
func WholeUnits(seconds int64) int64 { return max(seconds-seconds%unitsFor(seconds)[0].Seconds, 0) }

// unitsFor returns the units from the largest that fits into seconds.
func unitsFor(seconds int64) []Unit {
	units := Units
	for len(units) > 1 && seconds < units[0].Seconds {
		units = units[1:]
	}
	return units
}
