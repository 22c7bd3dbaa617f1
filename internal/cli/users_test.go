package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// The library's help flag and help command are globals, which each run changes.
var oneRunAtATime sync.Mutex

// runHere runs a command line in the test's own process.
func runHere(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) cmdutil.ExitCode {
	oneRunAtATime.Lock()
	defer oneRunAtATime.Unlock()
	return run(ctx, args, stdin, stdout, stderr)
}

// desk is a scratch folder in which a test runs the real program.
type desk struct {
	*testing.T
	dir string
	env []string
}

func newDesk(t *testing.T, tools ...string) *desk {
	t.Parallel()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s", tool)
		}
	}
	return &desk{T: t, dir: t.TempDir(), env: []string{"GORACE=atexit_sleep_ms=0", "ODEXA_TRUST="}}
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) put(name, text string) {
	d.must(os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o666))
}

func (d *desk) get(name string) string {
	data, err := os.ReadFile(filepath.Join(d.dir, name))
	d.must(err)
	return string(data)
}

// putCase lays out a conformance vector as b.zst and trust.json.
func (d *desk) putCase(name string) {
	d.put("b.zst", readPage(d.T, "fixtures/format1/cases/"+name+".odexa.tar.zst"))
	d.put("trust.json", readPage(d.T, "fixtures/format1/cases/"+name+".trust.json"))
}

func (d *desk) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), name, args...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), d.env...)
	return cmd
}

// expect requires an exit code, and a pattern in the two streams, which it returns.
func (d *desk) expect(cmd *exec.Cmd, code int, pattern string) string {
	d.Helper()
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || !regexp.MustCompile(pattern).Match(output) {
		d.Errorf("%s\nexited %d, want %d and %#q, with:\n%s", strings.Join(cmd.Args, " "), got, code, pattern, output)
	}
	return string(output)
}

func (d *desk) run(code int, pattern string, args ...string) string {
	d.Helper()
	return d.expect(d.command(cmdutil.Name, args...), code, pattern)
}

func (d *desk) shell(code int, pattern, script string) string {
	d.Helper()
	return d.expect(d.command("bash", "-eo", "pipefail", "-c", script), code, pattern)
}
