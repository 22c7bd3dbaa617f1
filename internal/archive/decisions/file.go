// Package decisions reads and appends to a file of decisions, the one that --known names. It is
// text that people review and edit, with one decision a line. docs/cases.md gives the format.
package decisions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxBytes = 1 << 30

// Read returns a file's decisions in order. One line that it cannot read is an error.
func Read(path string) ([]types.Decision, error) {
	text, err := files.ReadText(path, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the known snapshots and decisions: %w", err)
	}
	return parseAll(path, text)
}

func parseAll(path string, text []byte) (all []types.Decision, err error) {
	err = files.Lines(bytes.NewReader(text), path, maxBytes, func(number int, line string) error {
		if strings.HasPrefix(line, "#") {
			return nil
		}
		d, err := parse(line)
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, number, err)
		}
		d.Line = number
		all = append(all, d)
		return nil
	})
	return all, err
}

// Append adds all the decisions to a file, or none. It creates the file if need be, and leaves
// it in UTF-8. Several processes take turns.
func Append(ctx context.Context, path string, decisions []types.Decision) error {
	lock, err := files.LockReplaced(ctx, path, "the file of decisions "+path)
	if err != nil {
		return fmt.Errorf("cannot add to %s: %w", path, err)
	}
	defer lock.Close()
	text, err := files.ReadText(path, maxBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot add to %s: %w", path, err)
	}
	lineEnd := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		lineEnd = "\r\n"
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, lineEnd...)
	}
	for _, d := range decisions {
		text = append(text, Format(d)+lineEnd...)
	}
	// A file that cannot be read back would stop every command, and may not be the one that was meant.
	if _, err := parseAll(path, text); err != nil {
		return fmt.Errorf("nothing was added: %w", err)
	}
	return files.WriteBytes(path, files.Mode{Replace: true}, text)
}
