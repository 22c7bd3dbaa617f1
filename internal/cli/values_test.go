package cli

import (
	"strings"
	"testing"
)

// The message is for a time that was understood, and --since may also name a file.
func TestChangesTakesEveryPrintedTimeForATime(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, text := range []string{"1 Mar 2999 12:00:00 UTC", "2999-03-01 12:00:00", "29990301T120000Z", "March 2999"} {
		var out strings.Builder
		run(t.Context(), []string{"archive", "changes", "--archive", "a.db", "--since", text}, nil, &out, &out)
		if !strings.Contains(out.String(), "is in the future") {
			t.Errorf("%s gets %s", text, &out)
		}
	}
}
