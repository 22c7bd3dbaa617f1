package cmdutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// StdinName stands for standard input.
const StdinName = "-"

// IsPattern says that a name has a wildcard, which shells on Windows pass on.
func IsPattern(name string) bool { return strings.ContainsAny(name, "*?") }

// Matches returns the files that a pattern stands for. It returns none for a
// name that a file really has.
func Matches(name string) []string {
	if !IsPattern(name) || !isMissing(name) {
		return nil
	}
	matches, _ := filepath.Glob(name) // a bad pattern matches nothing
	return matches
}

// Expand replaces each pattern with the files that it matches, if there are any.
func Expand(names []string) (paths []string) {
	for _, name := range names {
		if matches := Matches(name); len(matches) > 0 {
			paths = append(paths, matches...)
		} else {
			paths = append(paths, name)
		}
	}
	return paths
}

// Paths reads a [PathListFlag].
func (c *Call) Paths(flag string) []string { return Expand(c.StringSlice(flag)) }

// PatternHint follows the complaint that no file has a name with a wildcard.
const PatternHint = "the wildcard matches no file, or the shell did not expand it where one name is needed"

func explainPattern(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && IsPattern(failure.Path) &&
		errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; %s", err, PatternHint)
	}
	return err
}

// CheckOutput refuses an output flag that names one of the command's own
// inputs, which --force would otherwise destroy.
func (c *Call) CheckOutput(flag string, inputs ...string) error {
	if c.String(flag) == StdinName {
		return c.UsageError("--%s must name a file, since only a file can appear whole or not at all", flag)
	}
	output, err := os.Stat(c.String(flag))
	if err != nil {
		return nil
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, output) {
			return c.UsageError("--%s names %s, which this command reads", flag, input)
		}
	}
	return nil
}

// CheckNewOutput refuses before the work an output that would be refused after it.
func (c *Call) CheckNewOutput(flag string, inputs ...string) error {
	read := slices.Concat(inputs, []string{c.TrustPath()}, c.Paths("kept"), c.Paths("stamp"))
	if err := c.CheckOutput(flag, read...); err != nil {
		return err
	}
	if !isMissing(c.String(flag)) && !c.Bool("force") {
		return OfferForce(&files.ExistsError{Path: c.String(flag)})
	}
	return nil
}
