package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Folder is a history in files named by revision, as an origin keeps its own.
type Folder struct {
	Dir string
	// Public has new files be readable by everyone, whatever the umask.
	Public bool

	mu     sync.Mutex
	parsed *rules.Chain
}

func (f *Folder) path(revision int) string {
	return filepath.Join(f.Dir, fmt.Sprintf("%06d.json", revision))
}

func (f *Folder) Load(context.Context) (*rules.Chain, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.parsed == nil {
		f.parsed = rules.NewChain(nil)
	}
	revisions := slices.Clip(f.parsed.Revisions())
	for {
		path := f.path(len(revisions) + 1)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			break
		}
		body, err := files.Read(path, wire.MaxFileBytes)
		if err != nil {
			return nil, err
		}
		revision, err := wire.ParseDoc[wire.Authority](body)
		if err == nil && len(revisions) > 0 {
			err = rules.CheckLink(revisions[len(revisions)-1], revision)
		}
		if err != nil {
			return nil, fmt.Errorf(
				"%s or the revision before it was changed, perhaps by re-saving; restore it from a copy: %w", path, err)
		}
		revisions = append(revisions, revision)
	}
	if len(revisions) > len(f.parsed.Revisions()) {
		f.parsed = rules.NewChain(revisions)
	}
	return f.parsed, nil
}

func (f *Folder) Append(_ context.Context, revisions []*wire.Revision) error {
	if err := f.makeDir(); err != nil {
		return err
	}
	for _, revision := range revisions {
		path := f.path(int(revision.Body.Revision))
		err := files.WriteBytes(path, files.Mode{Public: f.Public}, revision.Bytes)
		if errors.Is(err, fs.ErrExist) {
			err = requireSame(path, revision)
		}
		if err != nil {
			return err
		}
	}
	return files.SyncDir(filepath.Dir(f.Dir))
}

func requireSame(path string, revision *wire.Revision) error {
	kept, err := files.Read(path, wire.MaxFileBytes)
	if err == nil && !bytes.Equal(kept, revision.Bytes) {
		return fmt.Errorf("%w: another revision %d is already known", authority.ErrFork, revision.Body.Revision)
	}
	return err
}

func (f *Folder) makeDir() error {
	if f.Public {
		return files.MkdirPublic(f.Dir)
	}
	return os.MkdirAll(f.Dir, 0o777)
}

// Memory is a history for one short command. The zero value is empty.
type Memory struct{ revisions []*wire.Revision }

func (m *Memory) Load(context.Context) (*rules.Chain, error) { return rules.NewChain(m.revisions), nil }

func (m *Memory) Append(_ context.Context, revisions []*wire.Revision) error {
	m.revisions = append(m.revisions, revisions...)
	return nil
}
