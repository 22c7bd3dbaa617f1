//go:build unix

package cli

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

// inBackground starts a call, and returns where its result will come.
func inBackground[T any](call func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- call() }()
	return result
}

func TestNothingIsAcknowledgedOrOmittedWhilePostgreSQLWaitsForItsStandby(t *testing.T) {
	l, control := startOnSpareServer(t)
	s, ctx := l.Service, t.Context()
	agreement, err := s.Agree(ctx, filepath.Join(l.Dir, "deal"))
	l.check(err)
	newReport := func() (send func() error) {
		report, err := agreement.Sign(agent.Event{Action: "retrieve"})
		l.check(err)
		return func() error {
			_, err := agreement.Publish(ctx, report.JWS)
			return err
		}
	}
	db := pgtest.Open(t, s.StorePath)
	defer db.Close()
	anySession := func(value, where string) (found bool) {
		l.check(db.QueryRow(`SELECT count(` + value + `) > 0 FROM pg_stat_activity
			WHERE pid <> pg_backend_pid() AND ` + where).Scan(&found))
		time.Sleep(5 * time.Millisecond)
		return found
	}
	const waitsForStandby = `wait_event = 'SyncRep'`
	// A wait that is given up leaves its rows visible on the primary.
	givingUp := func(call func() error) error {
		result := inBackground(call)
		for len(result) == 0 {
			anySession(`pg_cancel_backend(pid)`, waitsForStandby)
		}
		return <-result
	}
	alter := func(change string) {
		pgtest.Exec(t, s.StorePath, "ALTER SYSTEM "+change)
		control("reload")
	}
	alter("SET synchronous_standby_names = 'away'")
	defer alter("RESET synchronous_standby_names")

	for deadline := time.Now().Add(time.Minute); err == nil && time.Now().Before(deadline); {
		err = givingUp(func() error { return s.Handler.Ready(ctx) })
	}
	if err == nil || !strings.Contains(err.Error(), "synchronous standby") {
		t.Fatalf("readiness gave %v", err)
	}
	first := newReport()
	for _, request := range []string{"a report", "its retry"} {
		if err := givingUp(first); !api.ServiceUnavailable.Matches(err) {
			t.Fatalf("%s gave %v, though the standby lacks it", request, err)
		}
	}

	// A report that still waits is unseen, and will be acknowledged under the date that it has now.
	second := inBackground(newReport())
	for len(second) == 0 && !anySession(`pid`, waitsForStandby) {
	}
	export := inBackground(func() string {
		var output strings.Builder
		runHere(ctx, []string{"build", "--store", s.StorePath, "--key", s.KeyFile, "--all", "--dry-run"}, nil, &output, &output)
		return output.String()
	})
	for len(export) == 0 && !anySession(`pid`, `query LIKE '%virtualtransaction%'`) {
	}
	alter("RESET synchronous_standby_names")
	if got := <-export; !strings.Contains(got, "2 reports") {
		t.Errorf("the export should have waited for the second report:\n%s", got)
	}
	l.check(<-second)
	l.check(first())
}

func TestNothingIsExportedFromPostgreSQLWhileAWriteDoesNotEnd(t *testing.T) {
	pgtest.Need(t)
	t.Parallel()
	l := startLiveTestIn(t, func() string { return pgtest.Schema(t) })
	s := l.Service
	_, err := s.Agree(t.Context(), filepath.Join(l.Dir, "deal"))
	l.check(err)
	db := pgtest.Open(t, s.StorePath)
	defer db.Close()
	write, err := db.Begin()
	l.check(err)
	defer write.Rollback()
	_, err = write.Exec(`UPDATE ledgers SET summary = summary`)
	l.check(err)
	ship := []string{"ship", "--store", s.StorePath, "--key", s.KeyFile, "--state", filepath.Join(l.Dir, "state"), "--dry-run"}
	l.exits(cmdutil.ExitUnchecked, "a write has not ended", ship...)
	l.check(write.Rollback())
	l.exits(cmdutil.ExitSound, "1 snapshot", ship...)
}
