package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// The files of a state folder.
const (
	// headFile is as `archive check --head-file` reads it.
	headFile = "head.txt"
	// scriptHeadFile is where the nightly script of earlier releases kept that head.
	scriptHeadFile = "checked.txt"
	// progressFile only saves work, so it may be lost, or older than the head.
	progressFile = "progress.txt"
)

// state is what one night leaves for the next.
type state struct {
	folder string
	lock   *flock.Flock
	// head is "" on the first night, and otherwise came from headPath.
	head, headPath string
	// lastPart is the share of the old snapshots that was last found intact.
	lastPart int
	// stamped is a [stampedMark], or "".
	stamped string
}

// openState waits for its turn. Close the state to end it.
func openState(ctx context.Context, folder string) (_ *state, err error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the state's folder: %w", err)
	}
	s := &state{folder: folder}
	if s.lock, err = files.LockReplaced(ctx, filepath.Join(folder, headFile), "the state "+folder); err != nil {
		return nil, fmt.Errorf("cannot lock the state %s: %w", folder, err)
	}
	if err = s.readHead(); err == nil {
		err = s.readProgress()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *state) close() { s.lock.Close() }

func (s *state) readHead() (err error) {
	for _, name := range []string{headFile, scriptHeadFile} {
		s.headPath = filepath.Join(s.folder, name)
		if s.head, err = history.ReadHead(s.headPath); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// readProgress refuses a state that has lost its head, which would pass for a first night.
func (s *state) readProgress() error {
	path := filepath.Join(s.folder, progressFile)
	err := files.ReadLines(path, 4<<10, func(number int, line string) (err error) {
		line, _, _ = strings.Cut(line, "#")
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case len(words) == 2 && words[0] == "checked-part":
			s.lastPart, err = strconv.Atoi(words[1])
		case len(words) == 2 && words[0] == "all-stamped":
			s.stamped = words[1]
		default:
			err = strconv.ErrSyntax
		}
		if err != nil || s.lastPart < 0 {
			return fmt.Errorf("%s, line %d: %s is not as `audit` wrote it; delete that file, which only saves work",
				path, number, wire.Quote(line))
		}
		return nil
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && s.head == "":
		return fmt.Errorf("the state %s has %s but no %s; restore that, or empty the folder to start afresh",
			s.folder, progressFile, headFile)
	}
	return err
}

// partOf returns tonight's share of so many.
func (s *state) partOf(parts int) int { return s.lastPart%parts + 1 }

// save writes the head first, so that a crash leaves no progress without one.
func (s *state) save() error {
	if err := history.WriteHead(filepath.Join(s.folder, headFile), s.head); err != nil {
		return err
	}
	text := fmt.Appendf(nil, "# Written by odexa-evidence audit. Commit it with %s.\nchecked-part %d\n", headFile, s.lastPart)
	if s.stamped != "" {
		text = fmt.Appendf(text, "all-stamped %s\n", s.stamped)
	}
	return files.WriteBytes(filepath.Join(s.folder, progressFile), files.Mode{Replace: true}, text)
}

// stampedMark stands for "every import up to this head has a stamp that these roots trust".
// It no longer matches once the head is replaced, or the timestamp authorities change.
func stampedMark(head string, roots *trust.Roots) string {
	listing, text := roots.List(), []byte(head)
	for _, pinned := range listing.TimestampAuthorities {
		text = fmt.Appendf(text, "\npinned %s", pinned.Digest)
	}
	for _, stolen := range listing.CompromisedAuthorities {
		text = fmt.Appendf(text, "\ncompromised %s %d", stolen.Digest, stolen.Since.Unix())
	}
	return wire.DigestOf(text).String()
}
