package trust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Editor changes a trust file during [Edit]. Each method reports whether it
// changed anything.
type Editor struct {
	file *trustfile.File
}

// Edit calls change on the trust file at path, which need not exist yet. If
// change succeeds and has changed something, the file is replaced whole;
// otherwise it is not touched. Edits from several processes take turns, by
// whatever symbolic link each reaches the file.
func Edit(path string, change func(*Editor) error) error {
	return EditContext(context.Background(), path, change)
}

// EditContext is [Edit] with a wait for its turn that ctx can end.
func EditContext(ctx context.Context, path string, change func(*Editor) error) error {
	lock, err := files.LockReplaced(ctx, path, "the trust file "+path)
	if err != nil {
		return fmt.Errorf("cannot edit trust file %s: %w", path, err)
	}
	defer lock.Close()

	file, err := trustfile.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		file = new(trustfile.File)
	} else if err != nil {
		return err
	}
	before := file.Text()
	if err := change(&Editor{file: file}); err != nil {
		return err
	}
	after := file.Text()
	if bytes.Equal(before, after) {
		return nil
	}
	return files.WriteBytes(path, files.Mode{Replace: true}, after)
}

// Roots returns the trust file as edited so far.
func (e *Editor) Roots() *Roots { return rootsOf(e.file) }
