package cmdutil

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
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

type ExitCode int

const (
	ExitSound     ExitCode = 0
	ExitFault     ExitCode = 1
	ExitUnchecked ExitCode = 2
	ExitFlagged   ExitCode = 3
)

var bySeverity = []ExitCode{ExitSound, ExitFlagged, ExitUnchecked, ExitFault}

// session is the streams and the exit code of one command line.
type session struct {
	Stdin  io.Reader
	Stdout *stickyWriter
	Stderr io.Writer
	JSON   bool
	exit   ExitCode
	line   commandLine
	// paths are the values that should name a file or a folder, but may be secrets.
	paths []typedPath
	// passwords are those that the command line has in URLs.
	passwords []string
}

type sessionKey struct{}

// Call is a running command. An error that it returns is printed, and exits 1 if
// it holds faults, else 2. To go on after a bad result, it calls Raise instead.
type Call struct {
	*cli.Context
	*session
}

func (c *Call) UsageError(format string, args ...any) error {
	return usageError(c.Context, format, args...)
}

// Raise makes code the exit code, unless that is already more severe.
func (s *session) Raise(code ExitCode) {
	if slices.Index(bySeverity, code) > slices.Index(bySeverity, s.exit) {
		s.exit = code
	}
}

// Raised returns the exit code so far.
func (s *session) Raised() ExitCode { return s.exit }

// Printf writes a result for people. Pass a sender's text through text.Plain.
func (s *session) Printf(format string, args ...any) { fmt.Fprintf(s.Stdout, format, args...) }

// Result prints one result: value with --json, and otherwise whatever write writes.
func (s *session) Result(value any, write func(io.Writer)) {
	if !s.JSON {
		write(report.Screen{Writer: s.Stdout})
		return
	}
	// A file name need not be UTF-8.
	line, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		s.Stdout.Err = err
		return
	}
	s.Stdout.Write(append(line, '\n'))
}

// Resultf is Result for one line of text, which it makes safe for a terminal.
func (s *session) Resultf(value any, format string, args ...any) {
	s.Result(value, func(w io.Writer) { fmt.Fprintln(w, text.Plain(fmt.Sprintf(format, args...))) })
}

// Warn writes one line to standard error, made safe for a terminal.
func (s *session) Warn(format string, args ...any) {
	fmt.Fprintf(s.Stderr, "%s: %s\n", Name, text.Plain(s.hideSecrets(fmt.Sprintf(format, args...))))
}

// WarnLines is Warn for each line, after a prefix.
func (s *session) WarnLines(prefix string, lines []string) {
	for _, line := range lines {
		s.Warn("%s%s", prefix, line)
	}
}

// Fail reports the error that ended a command.
func (s *session) Fail(err error) {
	outcome := s.Judge(err)
	if outcome.Error != nil {
		s.Warn("%s", *outcome.Error)
	}
	s.Result(outcome, func(w io.Writer) {
		if len(outcome.Faults) > 0 {
			fmt.Fprintf(w, "%s: %s\n", report.Paint(w, report.Bad, "FAIL"), text.Count(len(outcome.Faults), "fault"))
			report.Faults(w, outcome.Faults)
		}
	})
}

// Failure is the two members in which every JSON result says what went wrong.
type Failure struct {
	Faults wire.Faults `json:"faults"`
	Error  *string     `json:"error"`
}

// Judge sorts an error into faults or a failure to check, and raises the exit
// code to match. A nil error gives an empty failure.
func (s *session) Judge(err error) Failure {
	if err == nil {
		return Failure{}
	}
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		s.Raise(ExitFault)
		return Failure{Faults: faults}
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; if the server has a private certificate authority, name it with --ca", err)
	}
	s.Raise(ExitUnchecked)
	return Failure{Error: new(s.hideSecrets(explainPattern(err).Error()))}
}

// OfferForce adds the way out to a refusal to replace a file.
func OfferForce(err error) error {
	if _, ok := errors.AsType[*files.ExistsError](err); ok {
		return fmt.Errorf("%w; choose another name, or replace it with --force", err)
	}
	return err
}

// stickyWriter remembers a failed write, so that commands need not check each.
type stickyWriter struct {
	w   io.Writer
	Err error
}

func (s *stickyWriter) Write(data []byte) (n int, _ error) {
	if s.Err == nil {
		n, s.Err = s.w.Write(data)
	}
	return n, s.Err
}
