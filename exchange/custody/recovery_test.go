package custody

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/fetch"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/loopback"
)

const victimArgument = "custody-victim"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == victimArgument {
		fmt.Println("ran to its end:", victim(os.Args[2:]))
		return
	}
	m.Run()
}

// victim stores, checkpoints and releases a copy. At one step it says where it
// is, and waits to be killed.
func victim(args []string) error {
	dir, deal, medium := args[0], args[1], Medium(args[5])
	credential, err1 := exchange.LoadCredential(args[2])
	key, err2 := keyfile.Private(args[3])
	https, err3 := fetch.NewClient(args[4])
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
		if remaining--; remaining < 0 {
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
			{"published", Active, "", Ended, 3}, {"acknowledged", Active, "", Ended, 3},
			{"checkpoint", Active, "", Ended, 4},
			{"deleting", Uncertain, DeleteUnfinished, Ended, 4},
			{"file removed", Uncertain, DeleteUnfinished, Settled, 3},
			{"removal synced", Uncertain, DeleteUnfinished, Settled, 3},
			{"ended", Ended, "", Ended, 4},
			{"published", Ended, "", Ended, 4}, {"acknowledged", Ended, "", Ended, 4},
			{"published", Ended, "", Ended, 4}, {"acknowledged", Ended, "", Ended, 4},
			{"ran to its end: <nil>", Ended, "", Ended, 4},
		},
		Memory: {
			0: {"writing", Uncertain, WriteUnfinished, Settled, 0},
			1: {"written", Uncertain, MemoryLost, Settled, 2},
			7: {"deleting", Uncertain, MemoryLost, Settled, 3},
			8: {"ended", Ended, "", Ended, 4},
		},
	} {
		late := false
		for step, want := range deaths {
			if late = late || want.step == "checkpoint" || want.step == "deleting"; want.step == "" || testing.Short() && step%3 != 0 {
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
	child := exec.CommandContext(w.t.Context(), os.Args[0], victimArgument, w.dir, w.dealDir, party.CredentialFile, party.KeyFile, w.TLS.CA, string(medium), strconv.Itoa(step))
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

type tampering struct {
	name   string
	doubt  Doubt
	tamper func(path, elsewhere string) error
}

var tamperings = []tampering{
	{"lost", FileLost, func(path, _ string) error { return os.Remove(path) }},
	{"altered", FileAltered, func(path, _ string) error {
		return os.WriteFile(path, []byte(strings.ToUpper(loopback.Content)), 0o600)
	}},
	{"cut", FileAltered, func(path, _ string) error { return os.Truncate(path, 3) }},
	{"extended", FileAltered, func(path, _ string) error { return os.Truncate(path, 1<<20) }},
	{"hard link", FileExposed, os.Link},
	{"symbolic link", FileExposed, func(path, elsewhere string) error {
		return errors.Join(os.Rename(path, elsewhere), os.Symlink(elsewhere, path))
	}},
}

func TestATamperedFileIsUncertain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	looks := map[string]func(Copy){
		"restart": func(Copy) { w.restart() },
		"read":    func(c Copy) { is(t, errorOf(w.Read(c.ID)), ErrUncertain) },
		"copy":    func(c Copy) { is(t, errorOf(w.Copy(c.ID, Disk)), ErrUncertain) },
		"release": func(c Copy) { is(t, errorOf(w.Release(c.ID)), ErrUncertain) },
	}
	for _, tampering := range tamperings {
		for look, notice := range looks {
			c, sound, elsewhere := w.store(Disk), w.store(Disk), filepath.Join(t.TempDir(), "elsewhere")
			w.must(tampering.tamper(w.file(c), elsewhere))
			notice(c)
			equal(t, "the doubt of "+tampering.name+" after "+look, w.current(c).Doubt, tampering.doubt)
			w.blockedBy("uncertain_custody")
			is(t, errorOf(w.Copy(sound.ID, Disk)), ErrBlocked)
			equal(t, "the sound copy", w.got(w.Release(sound.ID)).State, Ended)
			equal(t, "the settled copy", w.got(w.Settle(c.ID)).State, Settled)
			equal(t, "the files", len(w.copyFiles()), 0)
			if tampering.doubt == FileExposed {
				w.must(errorOf(os.Stat(elsewhere)))
			}
		}
	}
	equal(t, "the reports", w.status().Reports, Reports{Pending: len(tamperings) * len(looks) * 5})
}

func TestNothingIsClaimedOfAnUncertainCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: day + time.Hour})
	altered, restored := w.store(Disk), w.store(Disk)
	w.flush()
	w.must(errors.Join(os.Truncate(w.file(altered), 3), os.Remove(w.file(restored))))
	w.at(day)
	is(t, errorOf(w.Tick()), ErrUncertain)
	w.must(os.WriteFile(w.file(restored), article, 0o600))
	w.restart()
	equal(t, "the checkpoints", w.flush(), 0)
	equal(t, "a restored file's state", w.current(restored).State, Uncertain)

	// The deadline still removes both, and only the whole one has an end.
	w.at(day + time.Hour)
	equal(t, "the ends", w.flush(), 1)
	equal(t, "the files", len(w.copyFiles()), 0)
	equal(t, "the restored copy", w.current(restored).State, Ended)
	equal(t, "the altered copy", w.current(altered).State, Uncertain)
	w.at(day + 3*time.Hour)
	size := w.journal.size
	w.flush()
	equal(t, "the journal after another tick", w.journal.size, size)
	equal(t, "overdue", w.got(w.Settle(altered.ID)).RetentionOverdue, false)
	w.flush()
	findings := w.auditFinds("unaccounted", "end_missing").Findings
	equal(t, "the finding's subject", findings[0].Subject, altered.WriteEventID)
	equal(t, "what blocks", len(w.status().Blocked), 0)
}
