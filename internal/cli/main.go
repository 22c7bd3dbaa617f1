// Package cli is the command line. It lists the commands, which live in the
// packages below it. A command parses flags, calls a package and prints; no
// rule lives here.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Main runs the process's command line, and returns its exit code.
func Main() int {
	if len(os.Args) > 1 && slices.Contains(batchCommands, os.Args[1]) {
		setCollector()
	} else {
		serving.SpareCollector()
	}
	// A closed pipe then fails the write, and the exit code can say so.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	files.EndWaitsWith(ctx)
	return int(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// batchCommands go through much evidence, and then exit.
var batchCommands = []string{
	"archive", "audit", "build", "import", "inspect", "metrics", "report", "ship", "stamp", "verify",
}

// setCollector has the garbage collector run seldom while the heap is small, and often near
// the size that a million reports take. Setting GOGC or GOMEMLIMIT turns it off.
func setCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(200)
		debug.SetMemoryLimit(272 << 20)
	}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) cmdutil.ExitCode {
	return cmdutil.Run(ctx, version(), append(commands(), completeCommand()), args, stdin, stdout, stderr)
}

// release is set by scripts/release.
var release string

func version() string {
	if release != "" {
		return release
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	// Go derives the version from the commit, when it is allowed to ask git.
	if info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel (built without version control information; build with -buildvcs=true to record the commit)"
}
