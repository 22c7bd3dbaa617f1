package cmdutil

import (
	"strings"
	"time"
)

// Span is the month, the day or the second that a typed time names.
type Span struct{ Start, Next time.Time }

// The layouts are those that this program prints, and RFC 3339 as date, git and psql vary it.
// One without a zone is in UTC, as it was printed. Any may have a fraction after its seconds.
var (
	monthLayouts  = []string{"2006-01", "January 2006", "Jan 2006"}
	dayLayouts    = []string{time.DateOnly, "2 Jan 2006"}
	secondLayouts = append(withZones("2006-01-02T15:04:05", time.DateTime, "2 Jan 2006 15:04:05", "20060102T150405"),
		time.DateTime)
)

// withZones names UTC and GMT letter for letter, since Go would read an unknown name such as EST as UTC.
func withZones(clocks ...string) (layouts []string) {
	for _, clock := range clocks {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", "UTC", "GMT", "-0700 UTC"} {
			layouts = append(layouts, clock+zone, clock+" "+zone)
		}
	}
	return layouts
}

func parseSpan(text string) (Span, bool) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if t, ok := parseTime(monthLayouts, text); ok {
		return Span{t, t.AddDate(0, 1, 0)}, true
	}
	if t, ok := parseTime(dayLayouts, text); ok {
		return Span{t, t.AddDate(0, 0, 1)}, true
	}
	t, ok := parseTime(secondLayouts, text)
	return Span{t, t.Truncate(time.Second).Add(time.Second)}, ok
}

func parseTime(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil && t.Unix() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

// IsTime reports whether a TIME flag would take text.
func IsTime(text string) bool {
	_, ok := parseSpan(text)
	return ok
}

// SpanValue reads a TIME flag, and returns the zero Span if it is not given.
func (c *Call) SpanValue(name string) (Span, error) {
	if !c.IsSet(name) {
		return Span{}, nil
	}
	span, ok := parseSpan(c.String(name))
	if !ok {
		return Span{}, c.UsageError("--%s %q is not a time from 1970 to 9999; write a day such as 2026-03-01, or give "+
			"the seconds and a zone, as in 2026-03-01T12:00:00Z or 2026-03-01T13:00:00+01:00", name, c.String(name))
	}
	return span, nil
}

// TimeValue is the start of [Call.SpanValue].
func (c *Call) TimeValue(name string) (time.Time, error) {
	span, err := c.SpanValue(name)
	return span.Start, err
}
