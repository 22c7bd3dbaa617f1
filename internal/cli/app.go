// Package cli is the command line. Each command has a file that parses flags,
// calls a package and prints; no rule of the format lives here.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

const program = "odexa-evidence"

// Main runs the process's command line, and returns its exit code.
func Main() int {
	// The heap is mostly one index without pointers, which is cheap to mark, so
	// collecting early costs little time and saves much memory.
	if os.Getenv("GOGC") == "" {
		tuneCollector()
	}
	// A closed pipe then fails the write, and the exit code can say so.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	return int(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) exitCode {
	if m := newMeter(stderr); m != nil {
		defer m.stop()
		ctx, stdout, stderr = progress.With(ctx, m.report), m.beside(stdout), m.beside(stderr)
	}
	s := &session{stdin: stdin, stdout: &stickyWriter{w: stdout}, stderr: stderr}
	app := &cli.App{
		Name:                      program,
		Usage:                     "export, verify, measure and archive the evidence of Odexa agreements",
		Description:               "Exit codes: 0 checked and sound, 1 a fault in the evidence, 2 could not check,\n3 valid but flagged. Start with `" + program + " demo`.",
		Version:                   version(),
		Commands:                  append(commands(), completeCommand()),
		Action:                    needCommand,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // the library would exit by itself
		DisableSliceFlagSeparator: true,
		Writer:                    s.stdout,
		ErrWriter:                 stderr,
	}
	args = flagsFirst(app.Commands, args)
	s.json = slices.ContainsFunc(beforeOperands(args), func(arg string) bool {
		return slices.Contains([]string{"--json", "-json", "--json=true"}, arg)
	})
	if err := app.RunContext(context.WithValue(ctx, sessionKey{}, s), append([]string{program}, args...)); err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		if !errors.Is(err, s.stdout.err) {
			s.fail(err)
		}
	}
	if s.stdout.err != nil {
		s.warn("cannot write the result: %v", s.stdout.err)
		return exitUnchecked
	}
	return s.exit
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

// command describes a command that does something.
type command struct {
	name     string
	usage    string   // one line, for lists of commands
	operands string   // such as "ORIGIN KEY", "[DIR]" or "BUNDLE..."; their number is checked
	about    string   // a paragraph for the command's own help
	examples []string // without the program's name
	flags    []cli.Flag
	required []string // the flags that must be given
	run      func(*call) error
}

const exampleHeading = "Example:\n  "

// build adds --json, and closes the library's traps: its help subcommand would
// swallow an operand named "help", and its own checks print to standard output.
func (spec command) build() *cli.Command {
	description := exampleHeading + program + " " + strings.Join(spec.examples, "\n  "+program+" ")
	if spec.about != "" {
		description = spec.about + "\n\n" + description
	}
	return &cli.Command{
		Name:            spec.name,
		Usage:           spec.usage,
		ArgsUsage:       spec.operands,
		Description:     description,
		Flags:           append(slices.Clip(spec.flags), switchFlag("json", "print JSON Lines, and nothing else, on standard output")),
		HideHelpCommand: true,
		OnUsageError:    onUsageError,
		Action: func(ctx *cli.Context) error {
			c := &call{ctx, ctx.Context.Value(sessionKey{}).(*session)}
			if err := spec.checkUsage(c); err != nil {
				return err
			}
			return spec.run(c)
		},
	}
}

func (spec command) checkUsage(c *call) error {
	names := strings.Fields(spec.operands)
	if c.NArg() < len(names) && !strings.HasPrefix(names[c.NArg()], "[") {
		return c.usageError("%s is missing", strings.TrimSuffix(names[c.NArg()], "..."))
	}
	if c.NArg() > len(names) && !strings.Contains(spec.operands, "...") {
		return c.usageError("unexpected argument %q", c.Args().Get(len(names)))
	}
	// An unset variable in a script must not switch a check off.
	for _, flag := range spec.flags {
		if text, ok := flag.(*cli.StringFlag); ok && !slices.ContainsFunc(text.EnvVars, isSetButEmpty) && c.IsSet(text.Name) && c.String(text.Name) == "" {
			return c.usageError("--%s is empty", text.Name)
		}
	}
	return c.require(spec.required...)
}

func isSetButEmpty(variable string) bool {
	value, set := os.LookupEnv(variable)
	return set && value == ""
}

// group describes a command that only holds others.
func group(name, usage string, members ...*cli.Command) *cli.Command {
	first := members[0].Description
	return &cli.Command{Name: name, Usage: usage, Description: first[strings.Index(first, exampleHeading):], Subcommands: members, Action: needCommand, OnUsageError: onUsageError}
}

func needCommand(ctx *cli.Context) error {
	names, typed := commandNames(ctx.Command), ctx.Args().First()
	if !ctx.Args().Present() {
		return usageError(ctx, "name a command: %s", strings.Join(names, ", "))
	}
	suggestion := nearest(typed, names)
	for _, member := range slices.Backward(ctx.Command.VisibleCommands()) {
		if member.Command(typed) != nil {
			suggestion = member.Name + " " + typed
		}
	}
	return usageError(ctx, "there is no command %q%s", typed, didYouMean(suggestion))
}

func onUsageError(ctx *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		return usageError(ctx, "there is no flag --%s%s", name, didYouMean(nearest("--"+name, flagNames(ctx.Command))))
	}
	return usageError(ctx, "%s", strings.Replace(err.Error(), " -", " --", 1))
}

// nearest returns the name that typed is likely a slip for, or "". The library
// would suggest its best match however poor.
func nearest(typed string, names []string) (best string) {
	least := 0.85
	for _, name := range names {
		if score := smetrics.JaroWinkler(strings.ToLower(strings.TrimLeft(typed, "-")), strings.TrimLeft(name, "-"), 0.7, 4); score > least {
			best, least = name, score
		}
	}
	return best
}

func didYouMean(suggestion string) string {
	if suggestion == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", suggestion)
}

func usageError(ctx *cli.Context, format string, args ...any) error {
	return fmt.Errorf("%s (see `%s --help`)", fmt.Sprintf(format, args...), ctx.Command.HelpName)
}
