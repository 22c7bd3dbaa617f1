//go:build unix

package cli

import (
	"database/sql"
	"os/exec"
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

// anySession reports whether the server has such a session, and computes value for each. It is for a loop, and pauses.
func (l liveTest) anySession(db *sql.DB, value, where string) (found bool) {
	l.check(db.QueryRow(`SELECT count(` + value + `) > 0 FROM pg_stat_activity WHERE ` + where).Scan(&found))
	time.Sleep(5 * time.Millisecond)
	return found
}

func TestNothingIsAcknowledgedOrExportedWhilePostgreSQLWaitsForItsStandby(t *testing.T) {
	l, control := startOnSpareServer(t)
	s, ctx := l.Service, t.Context()
	agreement, err := s.Agree(ctx, filepath.Join(l.Dir, "deal"))
	l.check(err)
	report, err := agreement.Sign(agent.Event{Action: "retrieve"})
	l.check(err)
	send := func() error {
		_, err := agreement.Publish(ctx, report.JWS)
		return err
	}
	db := pgtest.Open(t, s.StorePath)
	defer db.Close()
	// A wait that is given up leaves its rows visible on the primary.
	givingUp := func(call func() error) error {
		result := inBackground(call)
		for len(result) == 0 {
			l.anySession(db, `pg_cancel_backend(pid)`, `wait_event = 'SyncRep'`)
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
	for _, request := range []string{"a report", "its retry"} {
		if err := givingUp(send); !api.ServiceUnavailable.Matches(err) {
			t.Fatalf("%s gave %v, though the standby lacks it", request, err)
		}
	}

	l.exits(cmdutil.ExitUnchecked, "no synchronous standby follows it",
		"build", "--store", s.StorePath, "--key", s.KeyFile, "--all", "--dry-run")

	alter("RESET synchronous_standby_names")
	l.check(send())
}

func TestAnExportFromPostgreSQLWaitsForAWriteAndIsRefusedIfThatDoesNotEnd(t *testing.T) {
	pgtest.Need(t)
	t.Parallel()
	l := startLiveTestIn(t, func() string { return pgtest.Schema(t) })
	s := l.Service
	agreement, err := s.Agree(t.Context(), filepath.Join(l.Dir, "deal"))
	l.check(err)
	_, err = agreement.Report(t.Context(), agent.Event{Action: "retrieve"})
	l.check(err)
	// The report is written again, by a transaction that has yet to commit.
	pgtest.Exec(t, s.StorePath, `CREATE TABLE written AS TABLE intakes; DELETE FROM intakes`)
	db := pgtest.Open(t, s.StorePath)
	defer db.Close()
	write, err := db.Begin()
	l.check(err)
	defer write.Rollback()
	_, err = write.Exec(`UPDATE ledgers SET summary = summary; INSERT INTO intakes TABLE written`)
	l.check(err)
	// This is a process of its own, so that the other tests' commands do not wait with it.
	refusal, err := exec.CommandContext(t.Context(), cmdutil.Name, "ship", "--store", s.StorePath, "--key", s.KeyFile,
		"--state", filepath.Join(l.Dir, "state"), "--dry-run").CombinedOutput()
	if err == nil || !strings.Contains(string(refusal), "a write has not ended") {
		t.Errorf("the shipment should have been refused:\n%s", refusal)
	}

	export := inBackground(func() string {
		var output strings.Builder
		store := s.StorePath + "&application_name=waiting"
		runHere(t.Context(), []string{"build", "--store", store, "--key", s.KeyFile, "--all", "--dry-run"},
			nil, &output, &output)
		return output.String()
	})
	for len(export) == 0 && !l.anySession(db, `pid`, `application_name = 'waiting' AND query LIKE '%RowExclusive%'`) {
	}
	l.check(write.Commit())
	if got := <-export; !strings.Contains(got, "1 report") {
		t.Errorf("the export should have waited for the report:\n%s", got)
	}
}
