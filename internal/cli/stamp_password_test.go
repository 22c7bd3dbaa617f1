package cli

import (
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// There is no trust file, so no request could follow even without the refusal.
func TestStampRefusesAPasswordOverPlainHTTP(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("ODEXA_TRUST", "absent.json")
	t.Setenv("ODEXA_TSA_PASSWORD", "hunter2")
	for _, command := range []string{"stamp inbox", "archive stamp --archive a.db"} {
		var out strings.Builder
		code := run(t.Context(), strings.Fields(command+" --tsa http://auditor@tsa.example"), nil, &out, &out)
		if code != cmdutil.ExitUnchecked || !strings.Contains(out.String(), "would go to tsa.example unencrypted") {
			t.Errorf("%s exits %d with %s", command, code, &out)
		}
	}
}
