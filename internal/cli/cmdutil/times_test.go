package cmdutil

import (
	"testing"
	"time"
)

func TestATimeIsReadAsItIsPrintedOrTyped(t *testing.T) {
	for want, texts := range map[string][]string{
		"2026-03-01T00:00:00Z to 2026-04-01T00:00:00Z": {"2026-03", "March 2026", "Mar 2026"},
		"2026-03-01T00:00:00Z to 2026-03-02T00:00:00Z": {"2026-03-01", "1 Mar 2026", "2026-03-01\r"},
		"2026-03-01T12:00:00Z to 2026-03-01T12:00:01Z": {
			"2026-03-01T12:00:00Z", "2026-03-01t12:00:00z", "2026-03-01 12:00:00", "1 Mar 2026 12:00:00 UTC",
			"20260301T120000Z", "2026-03-01T12:00:00+0000", "2026-03-01 12:00:00+00", "2026-03-01 12:00:00 UTC",
			"2026-03-01 12:00:00 +0000 UTC", "2026-03-01T13:00:00+01:00", "2026-03-01 17:30:00 +0530",
			"2026-03-01 07:00:00-05", "2026-03-01T12:00:00UTC", "2026-03-01 12:00:00 GMT",
		},
		"2026-03-01T12:00:00.25Z to 2026-03-01T12:00:01Z": {"2026-03-01T12:00:00.250Z", "2026-03-01 12:00:00.25+00"},
	} {
		for _, text := range texts {
			span, ok := parseSpan(text)
			got := span.Start.Format(time.RFC3339Nano) + " to " + span.Next.Format(time.RFC3339Nano)
			if !ok || got != want {
				t.Errorf("%q is read as %s, want %s", text, got, want)
			}
		}
	}
}

func TestAnUnclearTimeIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "01/02/2026", "2026-03-01T12:00:00", "2026-03-01 12:00", "2026-03-01 12:00:00 EST", "1969-12-31",
		"2026-03-01 12:00:00 UTC+1", "2026-03-01 12:00:00 GMT+01", "2026-02-30", "9999-12-31T23:59:59-01:00",
	} {
		if IsTime(text) {
			t.Errorf("%q is taken", text)
		}
	}
}
