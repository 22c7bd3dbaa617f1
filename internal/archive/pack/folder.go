package pack

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// summedFolder notes the digest of each file written. It is safe for concurrent use.
type summedFolder struct {
	files   *files.Folder
	mu      sync.Mutex
	digests map[string]wire.Digest
}

func (f *summedFolder) write(name string, fill func(io.Writer) error) error {
	hash := sha256.New()
	err := f.files.Write(name, func(w io.Writer) error {
		buffered := bufio.NewWriter(io.MultiWriter(w, hash))
		if err := fill(buffered); err != nil {
			return err
		}
		return buffered.Flush()
	})
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.digests[name] = wire.Digest(hash.Sum(nil))
	return nil
}

func (f *summedFolder) writeBytes(name string, data []byte) error {
	return f.write(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// digest returns nil if there is no such file.
func (f *summedFolder) digest(name string) *wire.Digest {
	f.mu.Lock()
	defer f.mu.Unlock()
	if digest, written := f.digests[name]; written {
		return &digest
	}
	return nil
}

// sums returns what `sha256sum -c` reads.
func (f *summedFolder) sums() (text []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.digests)) {
		digest := f.digests[name]
		text = fmt.Appendf(text, "%x  %s\n", digest[:], name)
	}
	return text
}
