package s3

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// CacheVariable names the folder for indexes, in place of the user's cache folder.
const CacheVariable = "ODEXA_CACHE"

// cacheVersion changes whenever an earlier release's index would mislead this one.
const cacheVersion = "odexa-index-2"

// cacheFolder returns "" if there is none to be had.
func cacheFolder() string {
	folder := os.Getenv(CacheVariable)
	if folder == "" {
		users, err := os.UserCacheDir()
		if err != nil {
			return ""
		}
		folder = filepath.Join(users, "odexa-evidence")
	}
	if os.MkdirAll(folder, 0o700) != nil {
		return ""
	}
	return folder
}

// cacheFile is the place of one bucket's index, which one process has at a time.
// A checksum beside it shows that it was closed in good order and has not changed
// since. So the index needs no care in a crash, and its damage is never taken for
// the archive's. A nil one has no path.
type cacheFile struct {
	index string
	lock  *flock.Flock
}

// claimCache returns nil if the cache is in use, or cannot be written.
func claimCache(bucket *objects.Bucket) *cacheFile {
	folder := cacheFolder()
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
	if err == nil && found == string(recorded) {
		return c
	}
	if os.RemoveAll(c.index) != nil || os.RemoveAll(c.index+"-journal") != nil {
		c.release(false)
		return nil
	}
	return c
}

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
	defer c.lock.Unlock()
	if !keep {
		os.Remove(c.index)
		return
	}
	if sum, err := c.checksum(); err == nil {
		os.WriteFile(c.checksumPath(), []byte(sum), 0o600)
	}
}
