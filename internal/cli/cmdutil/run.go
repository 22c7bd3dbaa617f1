// Package cmdutil is what every command shares: how it is described, its flags, its
// streams and its exit code.
package cmdutil

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

// Name is the program's name.
const Name = "odexa-evidence"

// Run runs one command line of the program.
func Run(
	ctx context.Context, version string, commands []*cli.Command,
	args []string, stdin io.Reader, stdout, stderr io.Writer,
) ExitCode {
	if m := newMeter(stderr); m != nil {
		defer m.stop()
		ctx = progress.With(ctx, m.report)
		stdout = m.beside(stdout)
		stderr = m.beside(stderr)
	}
	s := &session{Stdin: stdin, Stdout: &stickyWriter{w: stdout}, Stderr: stderr, passwords: passwordsIn(args)}
	app := &cli.App{
		Name:  Name,
		Usage: "export, verify, measure and archive the evidence of Odexa agreements",
		Description: "Exit codes: 0 checked and sound, 1 a fault in the evidence, 2 could not check,\n" +
			"3 valid but flagged. Start with `" + Name + " demo`.",
		Version:                   version,
		Commands:                  commands,
		Action:                    needCommand,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // the library would exit by itself
		DisableSliceFlagSeparator: true,
		Writer:                    s.Stdout,
		ErrWriter:                 stderr,
	}
	s.line = sortArguments(app.Commands, args)
	s.JSON = s.line.wantsJSON()
	ctx = progress.WithWaiting(ctx, func(what string) { s.Warn("waiting for another process to finish with %s", what) })
	err := refuseSecrets(s.line, args)
	if err == nil {
		err = app.RunContext(context.WithValue(ctx, sessionKey{}, s), append([]string{Name}, s.line.flagsFirst()...))
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err != nil && !errors.Is(err, s.Stdout.Err) {
		s.Fail(err)
	}
	if s.Stdout.Err == nil {
		return s.exit
	}
	// A reader that has had enough, as `head` has, needs no telling.
	if !errors.Is(s.Stdout.Err, syscall.EPIPE) {
		s.Warn("cannot write the result: %v", s.Stdout.Err)
	}
	return ExitUnchecked
}
