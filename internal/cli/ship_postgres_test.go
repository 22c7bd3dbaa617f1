//go:build unix

package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

func TestTwoNightsShipFromPostgreSQLAndAreImported(t *testing.T) {
	for name, newStore := range map[string]func(*testing.T) string{
		"directly":          func(t *testing.T) string { return pgtest.Schema(t) },
		"through PgBouncer": func(t *testing.T) string { return pgtest.Pooled(t, pgtest.Schema(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t)
			t.Parallel()
			l := startLiveTestIn(t, func() string { return store })
			s, in := l.Service, func(name string) string { return filepath.Join(l.Dir, name) }
			l.run("trust", "fetch", l.Origin.URL, "--ca", l.TLS.CA, "--trust", in("trust.json"))
			archive := []string{"--archive", in("archive.db"), "--trust", in("trust.json")}
			var agreements []*agent.Agreement
			// Each night has one more agreement, and one more report on each.
			for night := 1; night <= 2; night++ {
				agreement, err := s.Agree(t.Context(), in(fmt.Sprint("deal-", night)))
				l.check(err)
				agreements = append(agreements, agreement)
				importing := append([]string{"import", in("outbox")}, archive...)
				for _, a := range agreements {
					_, err := a.Report(t.Context(), agent.Event{Action: "retrieve"})
					l.check(err)
					importing = append(importing, "--kept", a.KeptPath())
				}
				l.exits(cmdutil.ExitSound, fmt.Sprintf("number %d, with %[1]d snapshot", night),
					"ship", "--store", store, "--key", s.KeyFile, "--state", in("state"), "--out", in("outbox"))
				l.run(importing...)
			}
			l.run(append([]string{"archive", "check"}, archive...)...)
			listed := l.run(append([]string{"archive", "list", "--json"}, archive...)...)
			if strings.Count(listed, `"reports":1,`) != 2 || strings.Count(listed, `"reports":2,`) != 1 {
				t.Errorf("want two snapshots of one report, and one of two:\n%s", listed)
			}
		})
	}
}
