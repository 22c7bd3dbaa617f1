//go:build unix

package cli

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// sharedDesk has a provider's store, its key and the program where any user can read them.
func sharedDesk(t *testing.T) *desk {
	d := newDesk(t)
	dir, err := os.MkdirTemp("", "shared") // t.TempDir's parent admits only its owner
	d.must(err)
	t.Cleanup(func() { d.must(errors.Join(os.Chmod(filepath.Join(dir, "live"), 0o700), os.RemoveAll(dir))) })
	d.dir = dir
	d.must(os.Mkdir(filepath.Join(dir, "live"), 0o700))
	d.put("live/store.db", readPage(t, "fixtures/format1/stores/free.db"))
	d.put("key.pem", readPage(t, "fixtures/format1/stores/service-test-key.pem"))
	self, err := exec.LookPath(cmdutil.Name)
	d.must(err)
	program, err := os.ReadFile(self)
	d.must(err)
	// A fork meanwhile would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	d.put(cmdutil.Name, string(program))
	syscall.ForkLock.RUnlock()
	for _, name := range []string{".", "live", "live/store.db", "key.pem", cmdutil.Name} {
		d.must(os.Chmod(filepath.Join(dir, name), 0o755))
	}
	return d
}

func (d *desk) buildAsVisitor(exit int, store, pattern string) {
	d.Helper()
	d.runAsVisitor(exit, pattern, "build", "--store", store, "--key", "key.pem", "--agreement", "plain", "--at", "2026-03-02", "--dry-run")
}

// runAsVisitor runs as nobody if the test is root, whom permissions do not bind.
func (d *desk) runAsVisitor(exit int, pattern string, args ...string) {
	d.Helper()
	command := func(args ...string) *exec.Cmd {
		cmd := d.command(filepath.Join(d.dir, cmdutil.Name), args...)
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return cmd
	}
	if err := command("--version").Run(); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
		d.Skipf("cannot run a program as another user here: %v", err)
	}
	d.expect(command(args...), exit, pattern)
}

func TestAnotherUsersCommandLeavesNothingBesideADatabase(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs a second user")
	}
	d := sharedDesk(t)
	d.writeStore(`PRAGMA user_version = 0`)()
	d.must(os.Chmod(filepath.Join(d.dir, "live"), 0o777))
	d.runAsVisitor(2, "run this as its owner", "service", "clients", "--store", "live/store.db")
	d.runAsVisitor(2, "cannot read", "gateway", "journal", "live/store.db")
	if sqlite.HasLog(filepath.Join(d.dir, "live/store.db")) {
		t.Error("a -wal file was left")
	}
}

// writeStore leaves its statement in the -wal file until the writer is closed.
func (d *desk) writeStore(statement string) (closeWriter func()) {
	writer, err := sqlite.Open(filepath.Join(d.dir, "live/store.db"), sqlite.Options{Access: sqlite.ReadWrite, WAL: true})
	d.must(err)
	_, err = writer.Exec(statement)
	d.must(err)
	return func() { d.must(writer.Close()) }
}

const (
	setSecondReportAside = `CREATE TABLE later AS SELECT * FROM intakes WHERE sequence = 2; DELETE FROM intakes WHERE sequence = 2`
	putSecondReportBack  = `INSERT INTO intakes SELECT * FROM later`
)

func TestBuildThroughALinkFindsTheRowsInTheWAL(t *testing.T) {
	d := sharedDesk(t)
	d.writeStore(setSecondReportAside)()
	d.must(os.Symlink("live/store.db", filepath.Join(d.dir, "link.db")))
	live := filepath.Join(d.dir, "live")
	d.must(os.Chmod(live, 0o555))
	d.buildAsVisitor(0, "link.db", " 1 report,")

	d.must(os.Chmod(live, 0o755))
	closeWriter := d.writeStore(putSecondReportBack)
	defer closeWriter()
	d.must(os.Chmod(live, 0o555))
	d.buildAsVisitor(0, "link.db", " 2 reports,")
}

func TestBuildThroughALinkRefusesAWALThatItCannotRead(t *testing.T) {
	d := sharedDesk(t)
	d.writeStore(setSecondReportAside)()
	closeWriter := d.writeStore(putSecondReportBack)
	// A copy of a live store has the -wal file, and often no -shm file.
	store, log := d.get("live/store.db"), d.get("live/store.db-wal")
	closeWriter()
	d.put("live/store.db", store)
	d.put("live/store.db-wal", log)
	d.must(os.Chmod(filepath.Join(d.dir, "live/store.db-wal"), 0o644))
	d.must(os.Chmod(filepath.Join(d.dir, "live"), 0o555))
	d.must(os.Symlink("live/store.db", filepath.Join(d.dir, "link.db")))

	d.buildAsVisitor(2, "link.db", "a -wal file and no -shm file")
}

func TestBuildAsAnotherUserLeavesNothingBesideTheStore(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	d := sharedDesk(t)
	d.writeStore(`CREATE TABLE own (a)`)()
	d.must(os.Chmod(filepath.Join(d.dir, "live"), 0o777))
	d.buildAsVisitor(0, "live/store.db", " 2 reports,")
	if left, _ := filepath.Glob(filepath.Join(d.dir, "live/store.db-*")); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}
