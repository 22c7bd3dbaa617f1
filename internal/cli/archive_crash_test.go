//go:build unix

package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
)

// crashRig has an archive, and one more snapshot to import.
type crashRig struct {
	archiveRig
	before []byte
	head   string
	random *rand.Rand

	incoming string
	// A check exits with checkExit, and says whenIn once the snapshot is in.
	checkExit cmdutil.ExitCode
	whenIn    string
}

func newCrashRig(t *testing.T) crashRig {
	t.Parallel()
	r := crashRig{archiveRig: newArchiveRig(t, 1, 1, 12), whenIn: "3 snapshots"}
	r.want(cmdutil.ExitSound, "imported", "import", r.bundles[0], r.bundles[1])
	return r.ready()
}

func (r crashRig) ready() crashRig {
	r.random = rand.New(rand.NewPCG(1, 2))
	r.incoming = r.bundles[len(r.bundles)-1]
	r.before = r.read(r.db)
	r.head = strings.TrimSpace(r.want(cmdutil.ExitSound, "", "archive", "head"))
	return r
}

// inBothFormats also runs a test on an import that upgrades the archive.
func inBothFormats(t *testing.T, test func(*testing.T, crashRig)) {
	t.Parallel()
	t.Run("format 2", func(t *testing.T) { test(t, newCrashRig(t)) })
	t.Run("upgrade", func(t *testing.T) {
		skipIfShort(t)
		t.Parallel()
		// The frozen archive holds a rollback.
		test(t, crashRig{archiveRig: newFormat1Rig(t), checkExit: cmdutil.ExitFlagged, whenIn: "5 snapshots"}.ready())
	})
}

func (r crashRig) size(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return -1
	}
	return int(info.Size())
}

func (r crashRig) await(what string, happened func() bool) {
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Microsecond) {
		if time.Now().After(deadline) {
			r.Fatalf("%s did not happen", what)
		}
	}
}

// The stages of an import at which it is stopped.
const (
	whileReading = iota
	whileCopying
	whileCommitting
	stages
)

// stop signals an import that is provably under way, and reports whether that
// ended it. The import reads a named pipe, and a reader's lock holds up its commit.
func (r crashRig) stop(stage int, signal syscall.Signal) (landed bool) {
	r.ok(os.WriteFile(r.db, r.before, 0o666))
	pipe, data := filepath.Join(r.TempDir(), "pipe"), r.read(r.incoming)
	r.ok(syscall.Mkfifo(pipe, 0o600))
	release := sync.OnceFunc(r.hold("BEGIN; SELECT count(*) FROM meta"))
	defer release()
	cmd := r.process("import", pipe)
	r.ok(cmd.Start())
	input, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	r.ok(err)
	input.Write(data)
	r.ok(input.Close())
	pause := 3 * time.Millisecond
	if stage > whileReading {
		r.await("the first write", func() bool { return r.size(r.db+"-journal") >= 0 })
		pause = time.Millisecond
	}
	if stage == whileCommitting {
		release()
		r.await("the commit", func() bool { return r.size(r.db) > len(r.before) })
		pause = max(time.Duration(r.random.IntN(4)-1)*300*time.Microsecond, 1)
	}
	time.Sleep(time.Duration(r.random.Int64N(int64(pause))))
	cmd.Process.Signal(signal)
	cmd.Wait()
	if signal == syscall.SIGINT {
		return cmd.ProcessState.ExitCode() == int(cmdutil.ExitUnchecked) && strings.Contains(fmt.Sprint(cmd.Stdout), "interrupted")
	}
	return !cmd.ProcessState.Exited()
}

// wantRecovery reports whether the snapshot was in.
func (r crashRig) wantRecovery() (in bool) {
	r.Helper()
	out := r.want(r.checkExit, "intact", "archive", "check", "--head", r.head)
	if in = strings.Contains(out, r.whenIn); in {
		r.want(cmdutil.ExitSound, "already in the archive; nothing changed", "import", r.incoming)
	} else if !bytes.Equal(r.read(r.db), r.before) {
		r.Fatalf("the snapshot is out, but the file has changed:\n%s", out)
	} else {
		r.want(cmdutil.ExitSound, "  imported\n", "import", r.incoming)
	}
	for _, name := range r.beside() {
		// A spool has a name for an instant, before anything is written to it. A
		// journal that was never completed is cleared by the next import.
		if path := filepath.Join(filepath.Dir(r.db), name); r.size(path) > 0 {
			r.Fatalf("%s was left behind", name)
		}
	}
	return in
}

// moments is how often a test stops an import.
func moments() int {
	if testing.Short() {
		return stages
	}
	return rounds.Of(2*stages, 100)
}

func TestKilledImportIsWhollyInOrOut(t *testing.T) { inBothFormats(t, killImports) }

func killImports(t *testing.T, r crashRig) {
	kills := moments()
	var landed, torn, in int
	for attempt := 0; landed < kills || torn == 0 && !testing.Short(); attempt++ {
		if attempt > 1000 {
			t.Fatalf("only %d kills landed, %d of them inside the commit", landed, torn)
		}
		if r.stop(attempt%stages, syscall.SIGKILL) {
			landed++
		}
		if r.size(r.db+"-journal") > 0 && !bytes.Equal(r.read(r.db), r.before) {
			torn++
		}
		if r.wantRecovery() {
			in++
		}
	}
	t.Logf("%d kills landed, and %d left the file half committed; the snapshot was in %d times", landed, torn, in)
}

func TestInterruptedImportIsWhollyInOrOut(t *testing.T) {
	r := newCrashRig(t)
	for attempt := range moments() {
		// Until the commit is let through, an import can only end by the signal.
		if stage := attempt % stages; !r.stop(stage, syscall.SIGINT) && stage != whileCommitting {
			t.Errorf("at stage %d it did not end as interrupted", stage)
		}
		if left := r.beside(); len(left) > 0 {
			t.Errorf("it left %q", left)
		}
		r.wantRecovery()
	}
}

func TestInterruptEndsAWaitForALock(t *testing.T) {
	skipIfShort(t)
	r := newCrashRig(t)
	// Each import has an archive of its own, so that all wait at the same time.
	var interrupts []func()
	for _, lock := range []string{"BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN; SELECT count(*) FROM meta"} {
		r.db = filepath.Join(t.TempDir(), "a.db")
		r.ok(os.WriteFile(r.db, r.before, 0o666))
		defer r.hold(lock)()
		cmd := r.process("import", r.incoming)
		awaitLockWait := r.watchForLockWait(cmd)
		r.ok(cmd.Start())
		interrupts = append(interrupts, func() {
			awaitLockWait()
			r.ok(cmd.Process.Signal(os.Interrupt))
			stuck := time.AfterFunc(10*time.Second, func() { cmd.Process.Kill() })
			if cmd.Wait(); !stuck.Stop() || !strings.Contains(fmt.Sprint(cmd.Stdout), "interrupted") {
				t.Errorf("behind %s: %v\n%s", lock, cmd.ProcessState, cmd.Stdout)
			}
		})
	}
	for _, interrupt := range interrupts {
		interrupt()
	}
}

// limited runs a command that can write no file past a size.
func limited(cmd *exec.Cmd, size int) error {
	shell, err := exec.LookPath("sh")
	if err != nil {
		return err
	}
	cmd.Path, cmd.Args = shell, append([]string{"sh", "-c", fmt.Sprintf(`ulimit -f %d && exec "$@"`, size/512), "sh"}, cmd.Args...)
	return cmd.Run()
}

func TestFailedWriteLeavesTheArchiveAsItWas(t *testing.T) {
	skipIfShort(t)
	inBothFormats(t, failWrites)
}

func failWrites(t *testing.T, r crashRig) {
	// These fail in the journal, amid the file's pages and at its end.
	sizes := []int{0, 2048, 20_000, len(r.before) - 8192, len(r.before), len(r.before) + 4096}
	for len(sizes) < moments() {
		sizes = append(sizes, r.random.IntN(len(r.before)+4096))
	}
	for _, size := range sizes {
		r.ok(os.WriteFile(r.db, r.before, 0o666))
		cmd := r.process("import", r.incoming)
		if limited(cmd, size); cmd.ProcessState.ExitCode() != int(cmdutil.ExitUnchecked) || !strings.Contains(fmt.Sprint(cmd.Stdout), "free space") {
			t.Errorf("with a limit of %d: %v\n%s", size, cmd.ProcessState, cmd.Stdout)
		}
		if r.wantRecovery() {
			t.Errorf("with a limit of %d the snapshot is in", size)
		}
	}
}

func TestKilledBuildOrExportLeavesNoPartialFile(t *testing.T) {
	skipIfShort(t)
	r := newCrashRig(t)
	r.want(cmdutil.ExitSound, "imported", "import", r.incoming)
	id := r.want(cmdutil.ExitSound, "", "import", r.incoming, "--json")
	id = id[strings.Index(id, "sha256:"):][:20]
	for name, command := range map[string]func(out string) *exec.Cmd{
		"export": func(out string) *exec.Cmd { return r.process("archive", "export", id, "--out", out) },
		"build": func(out string) *exec.Cmd {
			return exec.Command(cmdutil.Name, "build", "--store", filepath.Join(r.provider, "store.db"),
				"--key", filepath.Join(r.provider, "service.pem"), "--agreement", "one", "--out", out)
		},
	} {
		for attempt, cutShort := 0, 0; cutShort < 3; attempt++ {
			dir := t.TempDir()
			out := filepath.Join(dir, "out"+bundle.Extension)
			cmd := command(out)
			r.ok(cmd.Start())
			r.await("the first file", func() bool { entries, _ := os.ReadDir(dir); return len(entries) > 0 })
			time.Sleep(time.Duration(r.random.Int64N(int64(time.Millisecond))))
			cmd.Process.Kill()
			if cmd.Wait(); r.size(out) < 0 {
				cutShort++
				continue
			}
			verify := []string{"verify", out, "--trust", filepath.Join(r.provider, "trust.json")}
			if runHere(t.Context(), verify, nil, io.Discard, io.Discard) != cmdutil.ExitSound || attempt > 500 {
				t.Fatalf("%s left a partial file, or could not be killed in %d attempts", name, attempt)
			}
		}
	}
}

func TestReadCommandsNeedNoWriteAccess(t *testing.T) {
	skipIfShort(t)
	r := newCrashRig(t)
	// Permissions do not bind root, so the commands then run as nobody, from a
	// folder that nobody can enter.
	dir, err := os.MkdirTemp("", "read-only")
	r.ok(err)
	t.Cleanup(func() { r.ok(errors.Join(os.Chmod(dir, 0o700), os.RemoveAll(dir))) })
	self, err := exec.LookPath(cmdutil.Name)
	r.ok(err)
	for name, from := range map[string]string{cmdutil.Name: self, "a.db": r.db, "trust.json": filepath.Join(r.provider, "trust.json"), "bundle": r.incoming} {
		r.ok(os.WriteFile(filepath.Join(dir, name), r.read(from), 0o555))
	}
	r.ok(os.Chmod(dir, 0o555))
	id := r.want(cmdutil.ExitSound, "", "archive", "list", "--json")[len(`{"snapshot_id":"`):][:20]
	r.db, r.provider = filepath.Join(dir, "a.db"), dir
	names := r.beside()
	for _, args := range [][]string{
		{"archive", "list"}, {"archive", "summary"}, {"archive", "conflicts"}, {"archive", "head"}, {"archive", "check"},
		{"metrics", "--snapshot", id}, {"import", filepath.Join(dir, "bundle")},
	} {
		cmd, want := r.process(args...), cmdutil.ExitSound
		cmd.Path = filepath.Join(dir, cmdutil.Name)
		if os.Getuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		if args[0] == "import" {
			want = cmdutil.ExitUnchecked
		}
		// Another test's fork may still hold the new program open for writing.
		r.await("the start", func() bool {
			attempt := *cmd
			err = attempt.Run()
			cmd.ProcessState = attempt.ProcessState
			return !errors.Is(err, syscall.ETXTBSY)
		})
		if errors.Is(err, fs.ErrPermission) {
			t.Skipf("cannot run a program as another user here: %v", err)
		}
		if cmd.ProcessState.ExitCode() != int(want) {
			t.Errorf("%q: %v\n%s", args, err, cmd.Stdout)
		}
	}
	if !bytes.Equal(r.read(r.db), r.before) || !slices.Equal(r.beside(), names) {
		t.Error("the folder has changed")
	}
}
