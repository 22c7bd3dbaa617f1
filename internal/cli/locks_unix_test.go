//go:build unix

package cli

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

func TestAWaitForALockIsToldAndSIGTERMEndsIt(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	c.shell("echo text | custody store deal -" + acquiredNow)
	for _, path := range []string{filepath.Join(c.SiteDir, ".odexa.lock"), filepath.Join(c.dir, "deal/.lock"), filepath.Join(c.dir, "deal/custody/lock")} {
		lock := flock.New(path)
		c.must(lock.Lock())
		defer lock.Close()
	}
	db, err := sqlite.Open(c.Service.StorePath, sqlite.Options{Access: sqlite.ReadWrite})
	c.must(err)
	defer db.Close()
	writer, err := db.Begin()
	c.must(err)
	defer writer.Rollback()

	const identity = " --credential agent.json --key agent.pem --ca tls.pem"
	interrupts := []func(){
		c.startWaiting("the site", "origin", "renew", c.SiteDir),
		c.startWaiting("the agreement in deal", strings.Fields("agent status deal"+identity)...),
		c.startWaiting("the custody folder", strings.Fields("custody tick deal --wait 1h"+identity)...),
		c.startWaiting("the store", "service", "disable", "agent", "--store", c.Service.StorePath),
	}
	for _, interrupt := range interrupts {
		interrupt()
	}
}

// startWaiting returns a function that waits for the command to name a lock, and then ends it.
func (c *custodian) startWaiting(what string, args ...string) (interrupt func()) {
	command := exec.CommandContext(c.Context(), cmdutil.Name, args...)
	command.Dir = c.dir
	pipe, err := command.StderrPipe()
	c.must(err)
	c.must(command.Start())
	return func() {
		stderr := bufio.NewReader(pipe)
		told, _ := stderr.ReadString('\n')
		command.Process.Signal(syscall.SIGTERM)
		rest, _ := io.ReadAll(stderr)
		command.Wait()
		code := command.ProcessState.ExitCode()
		if !strings.Contains(told, "waiting for another process to finish with "+what) || !strings.Contains(string(rest), "interrupted") || code != 2 {
			c.Errorf("%v exited %d with %q and %q", args, code, told, rest)
		}
	}
}
