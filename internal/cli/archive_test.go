package cli

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// skipIfShort leaves a test out of -short runs, where the race detector makes SQLite many times slower.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("not in a short run")
	}
}

// archiveRig is a provider's bundles, and a place for an archive.
type archiveRig struct {
	*testing.T
	provider string // its folder
	bundles  []string
	db       string
}

func (r archiveRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// newArchiveRig exports one growing agreement, after each count of further reports.
func newArchiveRig(t *testing.T, counts ...int) archiveRig {
	r := archiveRig{T: t, provider: t.TempDir(), db: filepath.Join(t.TempDir(), "a.db")}
	p, err := fixtures.NewProvider(t.Context(), r.provider, "storage-free", time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC))
	r.ok(err)
	a := p.Agree("one", fixtures.Terms{})
	for i, count := range counts {
		for range count {
			a.Send(a.Write("", nil))
		}
		p.Wait(time.Hour)
		r.bundles = append(r.bundles, filepath.Join(r.provider, fmt.Sprint(i, bundle.Extension)))
		r.ok(p.Export("one", r.bundles[i]))
	}
	r.ok(p.Close())
	return r
}

func (r archiveRig) flags(args []string) []string {
	if slices.Contains([]string{"import", "metrics"}, args[0]) || slices.Contains([]string{"check", "summary", "list", "copy"}, args[1]) {
		args = append(args, "--trust", filepath.Join(r.provider, "trust.json"))
	}
	return append(args, "--archive", r.db)
}

// process is a command on the rig's archive, whose output goes to Stdout.
func (r archiveRig) process(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), cmdutil.Name, r.flags(args)...)
	cmd.Env, cmd.Stdout = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), new(bytes.Buffer)
	cmd.Stderr = cmd.Stdout
	return cmd
}

// want runs a command in this process, and requires its exit code and a part of its output.
func (r archiveRig) want(code cmdutil.ExitCode, part string, args ...string) string {
	r.Helper()
	var out bytes.Buffer
	if got := runHere(r.Context(), r.flags(args), nil, &out, &out); got != code || !strings.Contains(out.String(), part) {
		r.Fatalf("%q exits %d with\n%s\nwant %d with %q", args, got, &out, code, part)
	}
	return out.String()
}

func (r archiveRig) read(path string) []byte {
	data, err := os.ReadFile(path)
	r.ok(err)
	return data
}

// beside lists the other files in the archive's folder.
func (r archiveRig) beside() (names []string) {
	entries, err := os.ReadDir(filepath.Dir(r.db))
	r.ok(err)
	for _, entry := range entries {
		if entry.Name() != filepath.Base(r.db) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// hold takes a lock on the archive with statement, until release.
func (r archiveRig) hold(statement string) (release func()) {
	db, err := sqlite.Open(r.db, sqlite.Options{Access: sqlite.ReadWrite})
	r.ok(err)
	conn, err := db.Conn(r.Context())
	r.ok(err)
	_, err = conn.ExecContext(r.Context(), statement)
	r.ok(err)
	return func() {
		_, err := conn.ExecContext(context.Background(), "ROLLBACK")
		r.ok(errors.Join(err, conn.Close(), db.Close()))
	}
}

// watchForLockWait returns a function that waits until a command says that it waits for a lock.
func (r archiveRig) watchForLockWait(cmd *exec.Cmd) (await func()) {
	watcher := &lockWatcher{Writer: cmd.Stdout, seen: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = watcher, watcher
	return func() {
		select {
		case <-watcher.seen:
		case <-time.After(time.Minute):
			r.Fatal("the command never said that it waits")
		}
	}
}

type lockWatcher struct {
	io.Writer
	seen chan struct{}
	once sync.Once
}

func (w *lockWatcher) String() string { return fmt.Sprint(w.Writer) }

func (w *lockWatcher) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte("waiting for")) {
		w.once.Do(func() { close(w.seen) })
	}
	return w.Writer.Write(text)
}

// newFormat1Rig has the frozen archive of format 1, whose one bundle it lacks.
func newFormat1Rig(t *testing.T) archiveRig {
	const frozen = "../../fixtures/archive"
	r := archiveRig{T: t, provider: frozen, db: filepath.Join(t.TempDir(), "a.db"), bundles: []string{frozen + "/next" + bundle.Extension}}
	r.ok(os.WriteFile(r.db, r.read(frozen+"/format1.db"), 0o666))
	return r
}

func TestRivalImportersUpgradeOnce(t *testing.T) {
	t.Parallel()
	r := newFormat1Rig(t)
	head := strings.TrimSpace(r.want(cmdutil.ExitSound, "", "archive", "head"))
	var importers errgroup.Group
	var all []*exec.Cmd
	for range 8 {
		all = append(all, r.process("import", r.bundles[0]))
		importers.Go(all[len(all)-1].Run)
	}
	err := importers.Wait()
	var output string
	for _, cmd := range all {
		output += fmt.Sprint(cmd.Stdout)
	}
	if err != nil || strings.Count(output, "upgraded the archive") != 1 || strings.Count(output, "  imported\n") != 1 || strings.Contains(output, "repaired") {
		t.Fatalf("%v:\n%s", err, output)
	}
	r.want(cmdutil.ExitFlagged, "intact; 5 snapshots", "archive", "check", "--head", head)
}

func TestEightImportersAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	r := newArchiveRig(t, slices.Repeat([]int{2}, 12)...)
	// First into a new archive, then into that one, with some snapshots sent twice.
	for round, picks := range [][]int{{0, 1, 2, 3, 4, 5, 6, 7}, {8, 9, 10, 11, 8, 9, 0, 1}} {
		var importers errgroup.Group
		var all []*exec.Cmd
		for _, pick := range picks {
			all = append(all, r.process("import", r.bundles[pick]))
			importers.Go(all[len(all)-1].Run)
		}
		if round == 1 {
			r.want(cmdutil.ExitSound, "intact", "archive", "check")
		}
		err, output := importers.Wait(), ""
		for _, cmd := range all {
			output += fmt.Sprint(cmd.Stdout)
		}
		if err != nil || strings.Count(output, "created the archive") != 1-round ||
			strings.Count(output, "  imported\n") != 8-4*round || strings.Contains(output, "repaired") {
			t.Fatalf("%v:\n%s", err, output)
		}
		r.want(cmdutil.ExitSound, fmt.Sprintf("intact; %d snapshots", 8+4*round), "archive", "check")
	}
}

func TestSlowImportHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newArchiveRig(t, 1, 1, 1)
	r.want(cmdutil.ExitSound, "imported", "import", r.bundles[0])
	slow, data := r.process("import", "-"), r.read(r.bundles[1])
	awaitLockWait := r.watchForLockWait(slow)
	input, err := slow.StdinPipe()
	r.ok(err)
	r.ok(slow.Start())
	input.Write(data[:len(data)/2])
	r.want(cmdutil.ExitSound, "imported", "import", r.bundles[2])

	// While another has the write lock it waits, and does not fail.
	release := r.hold("BEGIN EXCLUSIVE")
	input.Write(data[len(data)/2:])
	r.ok(input.Close())
	awaitLockWait()
	release()
	r.ok(slow.Wait())
	r.want(cmdutil.ExitSound, "intact; 3 snapshots", "archive", "check")
}

func TestArchivePathsWithOddCharacters(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newArchiveRig(t, 1)
	for _, name := range []string{"two words", "a#b", "a?mode=memory", "100%41", "größe-証拠"} {
		if runtime.GOOS == "windows" && strings.Contains(name, "?") {
			continue
		}
		dir := filepath.Join(t.TempDir(), name)
		r.ok(os.Mkdir(dir, 0o777))
		r.db = filepath.Join(dir, name+".db")
		r.ok(r.process("import", r.bundles[0]).Run())
		id, out := r.want(cmdutil.ExitSound, "", "archive", "list", "--json")[len(`{"snapshot_id":"`):][:20], filepath.Join(dir, name+bundle.Extension)
		r.want(cmdutil.ExitSound, "intact; 1 snapshot", "archive", "check")
		r.want(cmdutil.ExitSound, "exported", "archive", "export", id, "--out", out)
		if !bytes.Equal(r.read(out), r.read(r.bundles[0])) || len(r.read(r.db)) == 0 || len(r.beside()) != 1 {
			t.Errorf("%s: the export differs, or the folder has %q", name, r.beside())
		}
	}
}

func TestKnownFileAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	r := archiveRig{T: t, provider: "../../fixtures/format1/history", db: filepath.Join(t.TempDir(), "a.db")}
	r.want(cmdutil.ExitFlagged, "fork", "import", r.provider+"/second"+bundle.Extension, r.provider+"/fork"+bundle.Extension)
	text := "# größer\nsha256:3ab82b8dc6c7413992348315da72474ea2c60132bc374ecc0bfddde3a0f2e8b2\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	known := filepath.Join(t.TempDir(), "known.txt")
	for _, saved := range []string{
		"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
		strings.TrimSpace(text), string(wide),
	} {
		r.ok(os.WriteFile(known, []byte(saved), 0o666))
		r.want(cmdutil.ExitSound, "1 known", "archive", "check", "--known", known)
	}
}

func TestDamageShowsInEveryReadCommand(t *testing.T) {
	t.Parallel()
	r := newArchiveRig(t, 1, 1)
	r.want(cmdutil.ExitSound, "imported", "import", r.provider)
	db, err := sqlite.Open(r.db, sqlite.Options{Access: sqlite.ReadWrite})
	r.ok(err)
	_, err = db.Exec("DROP TRIGGER summaries_no_update; UPDATE summaries SET retention = 'within' WHERE number = 2")
	r.ok(errors.Join(err, db.Close()))

	for _, command := range []string{"list", "summary", "conflicts", "head", "check"} {
		if out := r.want(cmdutil.ExitFault, "archive_damaged", "archive", command); strings.Contains(out, "within") {
			t.Errorf("%s shows the changed row:\n%s", command, out)
		}
		r.want(cmdutil.ExitFault, `"code":"archive_damaged"`, "archive", command, "--json")
	}
	var table, messages bytes.Buffer
	code := runHere(t.Context(), r.flags([]string{"archive", "summary", "--csv"}), nil, &table, &messages)
	rows, err := csv.NewReader(&table).ReadAll()
	if code != cmdutil.ExitFault || err != nil || len(rows) != 2 || !strings.Contains(messages.String(), "incomplete") {
		t.Errorf("exit %d with %q, %v and %s", code, rows, err, &messages)
	}
	r.want(cmdutil.ExitFault, "DAMAGED sha256:", "archive", "check")
	r.want(cmdutil.ExitFault, `"stored":{"added":false,"repaired":true,"uncompared":1,"stamps":0}`, "import", r.bundles[0], "--json")
	r.want(cmdutil.ExitSound, "repaired what it could", "import", r.bundles[1])
	r.want(cmdutil.ExitSound, "repairs have set aside 1 damaged row", "archive", "check")
}
