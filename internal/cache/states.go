package cache

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// unusedFor is how long the states of an archive or a chain are kept after its last run.
const unusedFor = 45 * 24 * time.Hour

// States has the verifier's state of each agreement that still changes, a file each. Nothing is
// locked or synced, since a checksum shows a file that is torn. A nil one holds nothing. It is
// safe for concurrent use.
type States struct{ folder string }

// OpenStates returns the states that belong to an archive or a chain, by its path or URL. Each
// has its own, since two of them may stand at different nights.
func OpenStates(owner string) (*States, error) {
	if err := CheckVariable(); err != nil || folderName() == "" {
		return nil, err
	}
	if absolute, err := filepath.Abs(owner); err == nil && !files.IsURL(owner) {
		owner = absolute
	}
	all := filepath.Join(folderName(), "verified")
	s := &States{filepath.Join(all, wire.DigestOf([]byte(owner)).Hex()[:32])}
	os.Chtimes(s.folder, time.Time{}, time.Now())
	removeUnused(all)
	return s, nil
}

// removeUnused frees the room that was taken for archives and chains which are gone.
func removeUnused(all string) {
	entries, _ := os.ReadDir(all)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unusedFor {
			os.RemoveAll(filepath.Join(all, entry.Name()))
		}
	}
}

func (s *States) path(binding wire.Binding, agreement wire.ID) string {
	name := wire.DigestOf(fmt.Appendln(nil, binding.Origin, binding.ServiceID, agreement)).Hex()
	return filepath.Join(s.folder, name[:2], name[2:32])
}

// release tells apart the builds whose states could differ.
var release = sync.OnceValue(func() []byte {
	name := fmt.Appendln(nil, verifier.StateVersion, runtime.GOARCH, runtime.Version())
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			name = fmt.Appendln(name, module.Path, module.Version)
		}
	}
	digest := wire.DigestOf(name)
	return digest[:]
})

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// A file is the release, the state's length and checksum, and the state.
const headerBytes = len(wire.Digest{}) + 8 + crc32.Size

func header(length int64, checksum uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(bytes.Clone(release()), uint64(length)), checksum)
}

var contents = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Load returns nil if there is no sound state of the agreement.
func (s *States) Load(binding wire.Binding, agreement wire.ID) *verifier.State {
	if s == nil {
		return nil
	}
	file, err := os.Open(s.path(binding, agreement))
	if err != nil {
		return nil
	}
	defer file.Close()
	content := contents.Get().(*bytes.Buffer)
	defer contents.Put(content)
	content.Reset()
	if _, err := content.ReadFrom(file); err != nil || content.Len() < headerBytes {
		return nil
	}
	data := content.Bytes()
	encoded, checksum := data[headerBytes:], newChecksum()
	checksum.Write(encoded)
	if !bytes.Equal(data[:headerBytes], header(int64(len(encoded)), checksum.Sum32())) {
		return nil
	}
	state, _ := verifier.DecodeState(encoded)
	return state
}

// Save keeps a snapshot's state in the place of loaded, which is what Load gave. It forgets
// an agreement that needs no further snapshot.
func (s *States) Save(facts *claims.Facts, loaded *verifier.State) {
	state := verifier.StateOf(facts)
	if s == nil {
		return
	}
	path := s.path(facts.Manifest.Binding, facts.Manifest.AgreementID)
	switch {
	case facts.Settled():
		os.Remove(path)
	case state.Supersedes(loaded):
		write(path, state)
	}
}

// Forget removes an agreement's state.
func (s *States) Forget(binding wire.Binding, agreement wire.ID) {
	if s != nil {
		os.Remove(s.path(binding, agreement))
	}
}

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

// write overwrites in place, which is several times as quick as making a file. A failure leaves a wrong checksum.
func write(path string, state *verifier.State) {
	const flags = os.O_WRONLY | os.O_CREATE
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		file, err = os.OpenFile(path, flags, 0o600)
	}
	if err != nil {
		return
	}
	defer file.Close()
	body, checksum := io.NewOffsetWriter(file, int64(headerBytes)), newChecksum()
	buffer := buffers.Get().(*bufio.Writer)
	defer buffers.Put(buffer)
	buffer.Reset(io.MultiWriter(body, checksum))
	if state.Encode(buffer) != nil || buffer.Flush() != nil {
		os.Remove(path) // the disk may be full, and is needed for evidence
		return
	}
	length, _ := body.Seek(0, io.SeekCurrent)
	file.WriteAt(header(length, checksum.Sum32()), 0)
	if info, err := file.Stat(); err == nil && info.Size() > int64(headerBytes)+length {
		file.Truncate(int64(headerBytes) + length)
	}
}
