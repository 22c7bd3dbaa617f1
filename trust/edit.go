package trust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"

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
	target, err := files.Resolve(path)
	if err != nil {
		return fmt.Errorf("cannot edit trust file %s: %w", path, err)
	}
	lock := lockFor(target)
	if err := files.Lock(ctx, lock, "the trust file "+path); err != nil {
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
	return files.WriteBytes(target, files.Mode{Replace: true}, after)
}

func lockFor(target string) *flock.Flock {
	if runtime.GOOS == "windows" {
		return flock.New(target + ".lock")
	}
	// The file itself is replaced, so its folder carries the lock.
	return flock.New(filepath.Dir(target), flock.SetFlag(os.O_RDONLY))
}

// Roots returns the trust file as edited so far.
func (e *Editor) Roots() *Roots { return rootsOf(e.file) }
