// Package frame is what every command shares: how it is described, its flags, its
// streams and its exit code.
package frame

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

// Name is the program's name.
const Name = "odexa-evidence"

// Program is what a command line can run.
type Program struct {
	Version  string
	Commands []*cli.Command
}

// Run runs one command line of the program.
func Run(ctx context.Context, program Program, args []string, stdin io.Reader, stdout, stderr io.Writer) ExitCode {
	if m := newMeter(stderr); m != nil {
		defer m.stop()
		ctx, stdout, stderr = progress.With(ctx, m.report), m.beside(stdout), m.beside(stderr)
	}
	s := &session{Stdin: stdin, Stdout: &stickyWriter{w: stdout}, Stderr: stderr}
	app := &cli.App{
		Name:                      Name,
		Usage:                     "export, verify, measure and archive the evidence of Odexa agreements",
		Description:               "Exit codes: 0 checked and sound, 1 a fault in the evidence, 2 could not check,\n3 valid but flagged. Start with `" + Name + " demo`.",
		Version:                   program.Version,
		Commands:                  program.Commands,
		Action:                    needCommand,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // the library would exit by itself
		DisableSliceFlagSeparator: true,
		Writer:                    s.Stdout,
		ErrWriter:                 stderr,
	}
	args = flagsFirst(app.Commands, args)
	s.JSON = slices.ContainsFunc(beforeOperands(args), func(arg string) bool {
		return slices.Contains([]string{"--json", "-json", "--json=true"}, arg)
	})
	if err := app.RunContext(context.WithValue(ctx, sessionKey{}, s), append([]string{Name}, args...)); err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		if !errors.Is(err, s.Stdout.Err) {
			s.Fail(err)
		}
	}
	if s.Stdout.Err != nil {
		s.Warn("cannot write the result: %v", s.Stdout.Err)
		return ExitUnchecked
	}
	return s.exit
}
