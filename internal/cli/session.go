package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

type exitCode int

const (
	exitSound     exitCode = 0
	exitFault     exitCode = 1
	exitUnchecked exitCode = 2
	exitFlagged   exitCode = 3
)

var bySeverity = []exitCode{exitSound, exitFlagged, exitUnchecked, exitFault}

// session is the streams and the exit code of one command line.
type session struct {
	stdin  io.Reader
	stdout *stickyWriter
	stderr io.Writer
	json   bool
	exit   exitCode
}

type sessionKey struct{}

// call is a running command. An error that it returns is printed, and exits 1 if
// it holds faults, else 2. To go on after a bad result, it calls raise instead.
type call struct {
	*cli.Context
	*session
}

func (c *call) usageError(format string, args ...any) error {
	return usageError(c.Context, format, args...)
}

// raise makes code the exit code, unless that is already more severe.
func (s *session) raise(code exitCode) {
	if slices.Index(bySeverity, code) > slices.Index(bySeverity, s.exit) {
		s.exit = code
	}
}

// printf writes a result for people. Pass a sender's text through report.Plain.
func (s *session) printf(format string, args ...any) { fmt.Fprintf(s.stdout, format, args...) }

// result prints one result: value with --json, and otherwise whatever text writes.
func (s *session) result(value any, text func(io.Writer)) {
	if !s.json {
		text(report.Screen{Writer: s.stdout})
		return
	}
	// A file name need not be UTF-8.
	if err := json.MarshalWrite(s.stdout, value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); s.stdout.err == nil {
		s.stdout.err = err
	}
	s.printf("\n")
}

// resultf is result for one line of text, which it makes safe for a terminal.
func (s *session) resultf(value any, format string, args ...any) {
	s.result(value, func(w io.Writer) { fmt.Fprintln(w, report.Plain(fmt.Sprintf(format, args...))) })
}

// warn writes one line to standard error, made safe for a terminal.
func (s *session) warn(format string, args ...any) {
	fmt.Fprintf(s.stderr, "%s: %s\n", program, report.Plain(fmt.Sprintf(format, args...)))
}

// fail reports the error that ended a command.
func (s *session) fail(err error) {
	outcome := s.judge(err)
	if outcome.Error != nil {
		s.warn("%s", *outcome.Error)
	}
	s.result(outcome, func(w io.Writer) {
		if len(outcome.Faults) > 0 {
			fmt.Fprintf(w, "%s: %s\n", report.Paint(w, report.Bad, "FAIL"), report.Count(len(outcome.Faults), "fault"))
			report.Faults(w, outcome.Faults)
		}
	})
}

// failure is the two members in which every JSON result says what went wrong.
type failure struct {
	Faults wire.Faults `json:"faults"`
	Error  *string     `json:"error"`
}

// judge sorts an error into faults or a failure to check, and raises the exit
// code to match. A nil error gives an empty failure.
func (s *session) judge(err error) failure {
	if err == nil {
		return failure{}
	}
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		s.raise(exitFault)
		return failure{Faults: faults}
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; if the server has a private certificate authority, name it with --ca", err)
	}
	s.raise(exitUnchecked)
	return failure{Error: new(err.Error())}
}

// offerForce adds the way out to a refusal to replace a file.
func offerForce(err error) error {
	if _, ok := errors.AsType[*files.ExistsError](err); ok {
		return fmt.Errorf("%w; choose another name, or replace it with --force", err)
	}
	return err
}

// stickyWriter remembers a failed write, so that commands need not check each.
type stickyWriter struct {
	w   io.Writer
	err error
}

func (s *stickyWriter) Write(data []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.w.Write(data)
	}
	return n, s.err
}
