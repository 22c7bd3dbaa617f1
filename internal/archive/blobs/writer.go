package blobs

import (
	"bytes"
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Writer adds to a store, within one transaction.
type Writer struct {
	*Store
	w storage.Writer
	// held has the contents whose rows, and those of their bases, match their checksums.
	held map[storage.BlobKey]bool
	// Added counts the blobs appended.
	Added int
}

// NewWriter returns a writer for one transaction.
func NewWriter(w storage.Writer) *Writer {
	return &Writer{Store: New(w), w: w, held: map[storage.BlobKey]bool{}}
}

// Files is a snapshot's members, by their place in its manifest.
type Files interface {
	// Skipped is the start of a member that Content leaves out, which the archive has. It is zero
	// if Content is the whole member. Of a start that is the whole member, only File is set.
	Skipped(index int) verifier.End
	Content(index int) ([]byte, error)
	// Frame returns the whole member under zstd, or nil if that is not at hand.
	Frame(index int) ([]byte, error)
}

// holds reports whether sound rows give some content. It decompresses nothing, so it is quick, and misses
// only a row forged with its checksum.
func (s *Writer) holds(k storage.BlobKey) (bool, error) {
	if held, known := s.held[k]; known {
		return held, nil
	}
	s.held[k] = false // ends a cycle
	rows, err := heads(s.w, k)
	for _, row := range rows {
		held := row.Base.IsZero()
		if !held && err == nil {
			held, err = s.holds(k.Kind.Key(wire.Digest(row.Base)))
		}
		if held {
			s.held[k] = true
			return true, nil
		}
	}
	delete(s.held, k)
	return false, err
}

// Has reports whether the archive has some content. With verifying, a stored copy
// counts only if it gives the right bytes.
func (s *Writer) Has(kind storage.BlobKind, digest wire.Digest, verifying bool) (bool, error) {
	k := kind.Key(digest)
	if !verifying {
		return s.holds(k)
	}
	c, err := s.resolve(k)
	return c != nil, err
}

// PutFiles stores the members that the archive lacks. A log's segment is stored
// as its difference from that of a neighbour in time.
func (s *Writer) PutFiles(members []wire.Listed, files Files, neighbours []*Snapshot, verifying bool) error {
	for index, listed := range members {
		if skipped := files.Skipped(index); skipped.File.Bytes > 0 {
			if err := s.putRest(listed, skipped, files, index); err != nil {
				return err
			}
			continue
		}
		has, err := s.Has(storage.FileBlob, listed.Digest, verifying)
		if err != nil {
			return err
		}
		if has {
			continue
		}
		if err := s.putFile(listed, files, index, samePathIn(listed, neighbours), verifying); err != nil {
			return err
		}
	}
	return nil
}

func samePathIn(listed wire.Listed, neighbours []*Snapshot) (found []wire.Listed) {
	if !wire.PlaceOf(listed.Path).Section.IsLog() {
		return nil
	}
	for _, neighbour := range neighbours {
		if other, ok := neighbour.Listed(listed.Path); ok && other.Digest != listed.Digest {
			found = append(found, other)
		}
	}
	return found
}

func (s *Writer) putFile(listed wire.Listed, files Files, index int, others []wire.Listed, verifying bool) error {
	blob := &storage.Blob{Kind: storage.FileBlob, Digest: listed.Digest}
	var err error
	if len(others) == 0 {
		blob.Frame, err = files.Frame(index)
		if err != nil {
			return err
		}
		if blob.Frame != nil {
			return s.append(blob, nil)
		}
	}
	data, err := files.Content(index)
	if err != nil {
		return err
	}
	for _, other := range others {
		shared, err := s.sharedLines(data, other, verifying)
		if err != nil {
			return err
		}
		if shared > blob.Keep {
			blob.Base, blob.Keep = storage.Optional(other.Digest), shared
		}
	}
	if err := s.shortenChain(blob, len(data)); err != nil {
		return err
	}
	blob.Frame, err = compress(data[blob.Keep:], dictionary(data[:blob.Keep], blob.Keep))
	if err != nil {
		return err
	}
	return s.append(blob, data)
}

// sharedLines returns how many bytes of whole lines data and a stored file both start with.
func (s *Writer) sharedLines(data []byte, other wire.Listed, verifying bool) (int64, error) {
	k := storage.FileBlob.Key(other.Digest)
	if s.startsWith(data, other) {
		if has, err := s.Has(k.Kind, k.Digest, verifying); !has {
			return 0, err
		}
		return int64(other.Bytes), nil
	}
	stored, err := s.resolve(k)
	if stored == nil {
		return 0, err
	}
	shared := 0
	for line := range bytes.Lines(data) {
		if !bytes.HasPrefix(stored.data[shared:], line) {
			break
		}
		shared += len(line)
	}
	return int64(shared), nil
}

// shortenChain rests a blob on its base's base where it can. That lets snapshots that arrive newest first
// all rest on the newest.
func (s *Writer) shortenChain(blob *storage.Blob, size int) error {
	if blob.Base.IsZero() || blob.Keep != int64(size) {
		return nil
	}
	rows, err := s.w.Blobs(blob.Kind, wire.Digest(blob.Base))
	if len(rows) == 1 && rows[0].Frame == nil && rows[0].Keep >= blob.Keep {
		blob.Base = rows[0].Base
	}
	return err
}

// smallFrame is about what a night changes in a manifest.
const smallFrame = 384

// Put stores trust inputs or a part of a stamp, unless the archive has it intact.
// like may name similar content.
func (s *Writer) Put(kind storage.BlobKind, digest wire.Digest, data []byte, like wire.Digest) error {
	has, err := s.Has(kind, digest, true)
	if err != nil || has {
		return err
	}
	return s.putLike(&storage.Blob{Kind: kind, Digest: digest}, data, like)
}

// PutManifest stores a manifest under one more signature.
func (s *Writer) PutManifest(token string, like wire.Digest) error {
	payload, envelope, ok := storage.Detach(token)
	if !ok {
		return errors.New("the manifest is not in the compact form of a JWS")
	}
	return s.putLike(&storage.Blob{
		Kind: storage.ManifestBlob, Digest: wire.DigestOf(payload), Envelope: envelope,
	}, payload, like)
}

// DropSignature sets aside the rows of a manifest that have a forged signature.
func (s *Writer) DropSignature(id wire.Digest, token string) error {
	_, envelope, _ := storage.Detach(token)
	rows, err := s.w.Blobs(storage.ManifestBlob, id)
	for _, row := range rows {
		if err == nil && row.Envelope == envelope {
			err = s.w.Replace(row)
		}
	}
	// Other manifests may have rested on it, and must not now become its base.
	s.cache.Purge()
	clear(s.held)
	return err
}

// putLike stores data as its difference from similar content. It prefers the base of the similar content,
// so that chains stay short.
func (s *Writer) putLike(blob *storage.Blob, data []byte, like wire.Digest) error {
	bases, err := s.basesLike(blob.Kind, like)
	if err != nil {
		return err
	}
	for _, digest := range bases {
		base, _, err := s.Get(blob.Kind, digest)
		if err != nil {
			return err
		}
		blob.Base = storage.Optional{}
		if len(base) > 0 {
			blob.Base = storage.Optional(digest)
		}
		blob.Frame, err = compress(data, dictionary(base, 0))
		if err != nil {
			return err
		}
		if len(blob.Frame) <= smallFrame && len(base) > 0 {
			break
		}
	}
	return s.append(blob, data)
}

// basesLike returns at least one digest. The zero one means no base.
func (s *Writer) basesLike(kind storage.BlobKind, like wire.Digest) ([]wire.Digest, error) {
	if like == (wire.Digest{}) {
		s.lost[kind.Key(like)] = true
		return []wire.Digest{like}, nil
	}
	similar, err := s.resolve(kind.Key(like))
	if similar == nil || similar.rows[0].Base.IsZero() {
		return []wire.Digest{like}, err
	}
	return []wire.Digest{wire.Digest(similar.rows[0].Base), like}, nil
}

// append adds a blob. It caches the data too, since the snapshot is about to be compared.
func (s *Writer) append(blob *storage.Blob, data []byte) error {
	k := blob.Kind.Key(blob.Digest)
	if err := s.w.Append(blob); err != nil {
		return err
	}
	s.Added++
	s.held[k] = true
	clear(s.lost)
	c := &content{data: slices.Clip(data)}
	if blob.Kind != storage.FileBlob {
		var err error
		c.rows, err = s.w.Blobs(k.Kind, k.Digest)
		if err != nil {
			return err
		}
	}
	if data != nil {
		s.remember(k, c)
	}
	return nil
}
