package custody

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

const victimArgument = "custody-victim"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == victimArgument {
		fmt.Println("ran to its end:", victim(os.Args[2:]))
		return
	}
	m.Run()
}

// victim stores, checkpoints and releases a copy. At one step it says where it is, and waits to be killed.
func victim(args []string) error {
	dir, deal, medium := args[0], args[1], Medium(args[5])
	credential, err1 := exchange.LoadCredential(args[2])
	key, err2 := keyfile.Private(args[3])
	https, err3 := authority.NewClient(args[4])
	remaining, err4 := strconv.Atoi(args[6])
	clock := new(loopback.Clock)
	client, err := agent.New(agent.Config{Credential: credential, Key: key, HTTP: https, Clock: clock.Now})
	if err := errors.Join(err1, err2, err3, err4, err); err != nil {
		return err
	}
	agreement, err := client.Open(deal)
	if err != nil {
		return err
	}
	e, err := Open(dir, agreement, Options{Clock: clock.Now})
	if err != nil {
		return err
	}
	e.reached = func(step string) {
		remaining--
		if remaining < 0 {
			fmt.Println(step)
			io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}
	}
	c, err := e.Store(article, clock.Now(), medium)
	err = errors.Join(err, errorOf(e.Flush(context.Background())))
	clock.Advance(day)
	err = errors.Join(err, errorOf(e.Tick()), errorOf(e.Release(c.ID)))
	clock.Advance(time.Second)
	return errors.Join(err, errorOf(e.Flush(context.Background())))
}

// death is what must be found after a kill at one step.
type death struct {
	step    string
	state   State
	doubt   Doubt
	settled State // after Release or Settle, whichever applies
	reports int   // that the auditor then sees
}

func TestProcessDeathAtEveryStep(t *testing.T) {
	t.Parallel()
	for medium, deaths := range map[Medium][]death{
		Disk: {
			{"writing", Uncertain, WriteUnfinished, Settled, 0},
			{"file created", Uncertain, WriteUnfinished, Settled, 0},
			{"file synced", Uncertain, WriteUnfinished, Settled, 0},
			{"written", Active, "", Ended, 3},
			{"published", Active, "", Ended, 3}, {"acknowledged", Active, "", Ended, 3},
			{"acknowledged", Active, "", Ended, 3},
			{"checkpoint", Active, "", Ended, 4},
			{"deleting", Uncertain, DeleteUnfinished, Ended, 4},
			{"file removed", Uncertain, DeleteUnfinished, Settled, 3},
			{"removal synced", Uncertain, DeleteUnfinished, Settled, 3},
			{"ended", Ended, "", Ended, 4},
			{"published", Ended, "", Ended, 4}, {"acknowledged", Ended, "", Ended, 4},
			{"acknowledged", Ended, "", Ended, 4},
			{"ran to its end: <nil>", Ended, "", Ended, 4},
		},
		Memory: {
			0: {"writing", Uncertain, WriteUnfinished, Settled, 0},
			1: {"written", Uncertain, MemoryLost, Settled, 2},
			6: {"deleting", Uncertain, MemoryLost, Settled, 3},
			7: {"ended", Ended, "", Ended, 4},
		},
	} {
		late := false
		for step, want := range deaths {
			late = late || want.step == "checkpoint" || want.step == "deleting"
			if want.step == "" || testing.Short() && step%3 != 0 {
				continue
			}
			afterADay := late
			t.Run(fmt.Sprintf("%s/%d %s", medium, step, want.step), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, loopback.Options{ReportDeadline: 2 * day})
				w.stop()
				// The service's clock is ahead, so that it takes whatever the victim dates.
				w.at(day + time.Second)
				w.kill(medium, step, want.step)
				if !afterADay {
					w.at(time.Minute)
				}
				w.recover(want)
			})
		}
	}
}

func (w *world) kill(medium Medium, step int, name string) {
	party := w.service.Agent
	child := exec.CommandContext(w.t.Context(), os.Args[0], victimArgument, w.dir, w.dealDir, party.CredentialFile,
		party.KeyFile, w.TLS.CA, string(medium), strconv.Itoa(step))
	child.Env, child.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), os.Stderr
	_, err := child.StdinPipe()
	w.must(err)
	output, err := child.StdoutPipe()
	w.must(errors.Join(err, child.Start()))
	reached, _ := bufio.NewReader(output).ReadString('\n')
	equal(w.t, "the step", strings.TrimSpace(reached), name)
	if !strings.HasPrefix(name, "ran") {
		is(w.t, errorOf(w.tryOpen(Options{})), ErrBusy)
		w.must(child.Process.Kill())
	}
	child.Wait()
}

func (w *world) recover(want death) {
	w.Executor = w.another(Options{})
	c := w.status().Copies[0]
	equal(w.t, "the state", c.State, want.state)
	equal(w.t, "the doubt", c.Doubt, want.doubt)
	if c.State == Uncertain {
		w.blockedBy("uncertain_custody")
		c = w.got(w.Settle(c.ID))
	} else {
		c = w.got(w.Release(c.ID))
	}
	equal(w.t, "the final state", c.State, want.settled)
	equal(w.t, "that its end is missing", c.EndMissing, c.State == Settled && want.reports > 0)
	equal(w.t, "the files", len(w.copyFiles()), 0)
	w.flush()
	equal(w.t, "the outbox", w.status().Reports, Reports{Acknowledged: want.reports})
	equal(w.t, "what blocks", len(w.status().Blocked), 0)
	w.at(day + time.Minute)
	retention := "within"
	if want.settled == Settled {
		retention = []string{"nothing_reported", "pending"}[min(want.reports, 1)]
	}
	equal(w.t, "the reports collected", w.auditFinds(retention).Reports.Client, want.reports)
}
