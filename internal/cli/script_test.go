package cli

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// TestMain puts the real command on PATH, for scripts and for exec.Command.
func TestMain(m *testing.M) {
	testscript.Main(ownCache{m}, map[string]func(){cmdutil.Name: func() { os.Exit(Main()) }})
}

// ownCache keeps the tests out of the user's cache.
type ownCache struct{ *testing.M }

func (m ownCache) Run() int {
	folder, err := os.MkdirTemp("", "odexa-cache-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	os.Setenv(cache.Variable, folder)
	return m.M.Run()
}

// scriptParams gives scripts $REPO, $VECTORS and the command `exits CODE ARGS...`.
func scriptParams(t *testing.T, dir string) testscript.Params {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", repo)
			env.Setenv(cache.Variable, filepath.Join(os.Getenv(cache.Variable), filepath.Base(env.WorkDir)))
			env.Setenv("VECTORS", filepath.Join(repo, "fixtures", "format1"))
			env.Setenv("TODAY", time.Now().UTC().Format(time.DateOnly))
			// The race detector would otherwise wait a second at every exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	}
}

// exits runs the program and requires one exact exit code, which `! exec` cannot.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 {
		ts.Fatalf("usage: exits CODE ARGS...")
	}
	code := 0
	err := ts.Exec(cmdutil.Name, args[1:]...)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		code = failure.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func TestScripts(t *testing.T) { testscript.Run(t, scriptParams(t, "testdata/script")) }
