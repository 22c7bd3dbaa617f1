package blobs

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Snapshot is a stored manifest, and through it the snapshot's files. Where the
// archive has lost one, a method's error is a fault.
type Snapshot struct {
	*wire.Signed[wire.Manifest]
	// Tokens has the manifest under each stored signature, the first imported first.
	Tokens []string
	store  *Store
}

// Tokens returns a snapshot's manifest under each stored signature.
func (s *Store) Tokens(id wire.Digest) (tokens []string, err error) {
	c, err := s.resolve(storage.ManifestBlob.Key(id))
	if err != nil {
		return nil, err
	}
	if c == nil {
		return nil, storage.Lost(wire.ManifestPath)
	}
	for _, row := range c.rows {
		tokens = append(tokens, storage.Attach(c.data, row.Envelope))
	}
	return tokens, nil
}

// Snapshot returns a snapshot under the signature that it first came with.
func (s *Store) Snapshot(id wire.Digest) (*Snapshot, error) {
	tokens, err := s.Tokens(id)
	if err != nil {
		return nil, err
	}
	c, _ := s.cache.Peek(storage.ManifestBlob.Key(id))
	snapshot, err := (&Snapshot{Signed: c.manifest, Tokens: tokens, store: s}).Under(tokens[0])
	if err == nil {
		c.manifest = snapshot.Signed
	}
	return snapshot, err
}

// Adopt takes over the manifests that another store has just read for a snapshot, so that they are not read again.
func (s *Writer) Adopt(snapshot *Snapshot) {
	for _, k := range snapshot.store.cache.Keys() {
		if c, _ := snapshot.store.cache.Peek(k); k.Kind == storage.ManifestBlob && !s.cache.Contains(k) {
			s.remember(k, new(*c))
		}
	}
}

// Under returns the snapshot under one of its Tokens.
func (s *Snapshot) Under(token string) (*Snapshot, error) {
	if s.Signed != nil && s.Token == token {
		return s, nil
	}
	manifest, err := wire.ParseSigned[wire.Manifest](token)
	if err != nil {
		return nil, storage.Lost(wire.ManifestPath)
	}
	return &Snapshot{Signed: manifest, Tokens: s.Tokens, store: s.store}, nil
}

// Member returns a listed file.
func (s *Snapshot) Member(listed wire.Listed) ([]byte, error) {
	c, err := s.store.resolveSized(storage.FileBlob.Key(listed.Digest), int64(listed.Bytes))
	if err != nil {
		return nil, err
	}
	if c == nil || len(c.data) != int(listed.Bytes) {
		return nil, storage.Lost(listed.Path)
	}
	s.store.intact[listed.Digest] = true
	return slices.Clip(c.data), nil
}

// Listed returns the manifest's entry for a path.
func (s *Snapshot) Listed(path string) (wire.Listed, bool) {
	for _, listed := range s.Body.Members {
		if listed.Path == path {
			return listed, true
		}
	}
	return wire.Listed{}, false
}

// File is Member by path.
func (s *Snapshot) File(path string) ([]byte, error) {
	listed, ok := s.Listed(path)
	if !ok {
		return nil, storage.Lost(path)
	}
	return s.Member(listed)
}

// StartsWith reports whether one of the snapshot's files starts with another, stored or not.
func (s *Snapshot) StartsWith(listed, start wire.Listed) (bool, error) {
	if start.Bytes >= listed.Bytes {
		return start.Digest == listed.Digest && start.Bytes == listed.Bytes, nil
	}
	if s.store.extends[listed.Digest] == start {
		return true, nil
	}
	data, err := s.Member(listed)
	return err == nil && s.store.startsWith(data, start), err
}

func (s *Store) startsWith(data []byte, start wire.Listed) bool {
	if int(start.Bytes) > len(data) {
		return false
	}
	if known, ok := s.cache.Peek(storage.FileBlob.Key(start.Digest)); ok {
		return bytes.Equal(data[:start.Bytes], known.data)
	}
	return wire.DigestOf(data[:start.Bytes]) == start.Digest
}

// Export writes the snapshot as a bundle, and tells of each file written.
func (s *Snapshot) Export(w io.Writer, written func(wire.Listed)) error {
	bundle, err := container.NewWriter(w)
	if err != nil {
		return err
	}
	if err := bundle.Add(wire.ManifestPath, []byte(s.Token)); err != nil {
		return err
	}
	for _, listed := range s.Body.Members {
		data, err := s.Member(listed)
		if err != nil {
			return err
		}
		if err := bundle.Add(listed.Path, data); err != nil {
			return err
		}
		written(listed)
	}
	return bundle.Close()
}

// Source yields a snapshot's files to the verifier. It reads a file only when
// asked for its bytes, so what an earlier snapshot had costs nothing.
type Source struct {
	snapshot *Snapshot
	position int // of the current file, counting the manifest as 1
	skipped  wire.Int
	current  io.Reader
}

// Source returns the snapshot's files for the verifier.
func (s *Snapshot) Source() *Source { return &Source{snapshot: s, current: bytes.NewReader(nil)} }

func (s *Source) listed() wire.Listed { return s.snapshot.Body.Members[s.position-2] }

// isFullSegment says that the log goes on in the next file, so no later snapshot extends this one.
func (s *Source) isFullSegment() bool {
	rest := s.snapshot.Body.Members[s.position-1:]
	section := wire.PlaceOf(s.listed().Path).Section
	return section.IsLog() && len(rest) > 0 && wire.PlaceOf(rest[0].Path).Section == section
}

func (s *Source) Next() (path string, size int64, err error) {
	if s.position > len(s.snapshot.Body.Members) {
		return "", 0, io.EOF
	}
	s.position++
	if s.position == 1 {
		s.current = strings.NewReader(s.snapshot.Token)
		return wire.ManifestPath, int64(len(s.snapshot.Token)), nil
	}
	s.current = nil
	s.skipped = 0
	return s.listed().Path, int64(s.listed().Bytes), nil
}

// SkipPrefix skips what the verifier knows of the current file, once the archive is seen to
// hold the file. Read returns any error.
func (s *Source) SkipPrefix(known wire.Listed) bool {
	listed, store := s.listed(), s.snapshot.store
	if !store.intact[listed.Digest] {
		if start, added := store.readAdded(listed); start == known {
			s.current = bytes.NewReader(added)
			return true
		}
	}
	if !store.intact[listed.Digest] {
		if _, err := s.snapshot.Member(listed); err != nil {
			return false
		}
	}
	starts, _ := s.snapshot.StartsWith(listed, known)
	if starts {
		s.skipped = known.Bytes
	}
	return starts
}

func (s *Source) Read(buffer []byte) (int, error) {
	if s.current != nil {
		return s.current.Read(buffer)
	}
	if s.skipped > 0 && s.skipped == s.listed().Bytes {
		return 0, io.EOF
	}
	data, err := s.snapshot.Member(s.listed())
	if err != nil {
		return 0, err
	}
	if s.isFullSegment() {
		s.snapshot.store.cache.Remove(storage.FileBlob.Key(s.listed().Digest))
	}
	s.current = bytes.NewReader(data[s.skipped:])
	return s.current.Read(buffer)
}

// Authority returns the revisions that the snapshot bundles.
func (s *Snapshot) Authority() (revisions []*wire.Revision, err error) {
	for _, listed := range s.Body.Members {
		if wire.PlaceOf(listed.Path).Section != wire.AuthoritySection {
			continue
		}
		document, err := s.Member(listed)
		if err != nil {
			return nil, err
		}
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			return nil, storage.Lost(listed.Path)
		}
		revisions = append(revisions, revision)
	}
	return revisions, nil
}

// Size returns the number of bytes in a manifest's members.
func Size(manifest *wire.Manifest) (total int64) {
	for _, listed := range manifest.Members {
		total += int64(listed.Bytes)
	}
	return total
}

// KeyID returns the id of the key that signed a manifest.
func KeyID(token string) wire.ID {
	envelope, _ := wire.ParseEnvelope(token)
	return envelope.Kid
}
