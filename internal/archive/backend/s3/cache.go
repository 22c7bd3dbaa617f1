package s3

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// cacheVersion changes whenever an earlier release's index would mislead this one, or has other tables.
const cacheVersion = "odexa-index-2"

// cacheFile is the place of one bucket's index, which one process has at a time.
// A checksum beside it shows that it was closed in good order and has not changed
// since. So the index needs no care in a crash, and its damage is never taken for
// the archive's. A nil one has no path.
type cacheFile struct {
	index string
	lock  *flock.Flock // nil for a scratch file
	// checkpoint is the id of the one that the index started from, if any. It is kept beside the checksum, where
	// no checkpoint has a say.
	checkpoint string
}

// newScratch returns a place for an index that is not kept. SQLite needs it to have a name, so a process that is
// killed leaves it behind, and a later one removes it.
func newScratch() (*cacheFile, error) {
	const prefix, abandonedAfter = "odexa-checkpoint-", 48 * time.Hour
	folder := spoolFolder()
	others, _ := os.ReadDir(folder)
	for _, other := range others {
		if !strings.HasPrefix(other.Name(), prefix) {
			continue
		}
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			os.Remove(filepath.Join(folder, other.Name()))
		}
	}
	file, err := os.CreateTemp(folder, prefix)
	if err != nil {
		return nil, explainTemporary(err)
	}
	file.Close()
	return &cacheFile{index: file.Name()}, nil
}

// explainTemporary adds a next step to the failure of a file in the spool folder.
func explainTemporary(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write a temporary file: %w; check the folder's free space, or name another in %s",
		err, cache.Variable)
}

// claimCache returns nil if the cache is in use, or cannot be written.
func claimCache(bucket *objects.Bucket) *cacheFile {
	folder := cache.Folder()
	if folder == "" {
		return nil
	}
	name := filepath.Join(folder, wire.DigestOf([]byte(bucket.Server() + " " + bucket.Name())).Hex()[:32])
	c := &cacheFile{index: name + ".index", lock: flock.New(name + ".lock")}
	if locked, _ := c.lock.TryLock(); !locked {
		return nil
	}
	recorded, _ := os.ReadFile(c.checksumPath())
	found, err := c.checksum()
	if rest, fits := strings.CutPrefix(string(recorded), found); err == nil && fits && strings.HasSuffix(rest, "\n") {
		c.checkpoint = strings.TrimSuffix(rest, "\n")
		return c
	}
	return c.emptied()
}

// emptied removes the index, and returns nil if it cannot.
func (c *cacheFile) emptied() *cacheFile {
	if c != nil && c.remove() != nil {
		c.release(false)
		return nil
	}
	return c
}

func (c *cacheFile) remove() error {
	c.checkpoint = ""
	return errors.Join(os.RemoveAll(c.checksumPath()), os.RemoveAll(c.index), os.RemoveAll(c.index+"-journal"))
}

func (c *cacheFile) restsOnCheckpoint() bool { return c != nil && c.checkpoint != "" }

func (c *cacheFile) path() string {
	if c == nil {
		return ""
	}
	return c.index
}

func (c *cacheFile) checksumPath() string { return c.index + ".sum" }

func (c *cacheFile) checksum() (string, error) {
	file, err := os.Open(c.index)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(sum, file)
	return fmt.Sprintf("%s %d %08x\n", cacheVersion, size, sum.Sum32()), err
}

// release unlocks the cache file, and keeps or removes it. It ignores failures, which only cost the next
// run its cache.
func (c *cacheFile) release(keep bool) {
	if c == nil {
		return
	}
	if c.lock != nil {
		defer c.lock.Unlock()
	}
	if !keep || c.lock == nil {
		c.remove()
		return
	}
	if sum, err := c.checksum(); err == nil {
		os.WriteFile(c.checksumPath(), []byte(sum+c.checkpoint+"\n"), 0o600)
	}
}
