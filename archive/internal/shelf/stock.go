package shelf

import (
	"bytes"
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Stocker adds to a shelf, within one transaction.
type Stocker struct {
	*Shelf
	w record.Writer
	// held has the contents whose rows, and those of their bases, match their seals.
	held map[key]bool
	// Added counts the pieces appended.
	Added int
}

// NewStocker returns a stocker for one transaction.
func NewStocker(w record.Writer) *Stocker {
	return &Stocker{Shelf: New(w), w: w, held: map[key]bool{}}
}

// Files is a snapshot's members, by their place in its manifest.
type Files interface {
	Content(index int) ([]byte, error)
	// Frame returns the whole member under zstd, or nil if that is not at hand.
	Frame(index int) ([]byte, error)
}

// holds unpacks nothing, so it is quick, and misses only a row forged with its seal.
func (s *Stocker) holds(k key) (bool, error) {
	if held, known := s.held[k]; known {
		return held, nil
	}
	s.held[k] = false // ends a cycle
	find := s.w.Pieces
	if remote, ok := s.w.(record.Remote); ok {
		find = remote.Heads
	}
	rows, err := find(k.kind, k.digest)
	for _, row := range rows {
		held := row.Base.IsZero()
		if !held && err == nil {
			held, err = s.holds(key{k.kind, wire.Digest(row.Base)})
		}
		if held {
			s.held[k] = true
			return true, nil
		}
	}
	delete(s.held, k)
	return false, err
}

// Has reports whether the archive has some content. With unpacking, a stored copy
// counts only if it gives the right bytes.
func (s *Stocker) Has(kind record.PieceKind, digest wire.Digest, unpacking bool) (bool, error) {
	k := key{kind, digest}
	if !unpacking {
		return s.holds(k)
	}
	c, err := s.resolve(k)
	return c != nil, err
}

// PutFiles stores the members that the archive lacks. A log's segment is stored
// as its difference from that of a neighbour in time.
func (s *Stocker) PutFiles(members []wire.Listed, files Files, neighbours []*Snapshot, unpacking bool) error {
	for index, listed := range members {
		has, err := s.Has(record.FilePiece, listed.Digest, unpacking)
		if err != nil {
			return err
		}
		if has {
			continue
		}
		if err := s.putFile(listed, files, index, namesakes(listed, neighbours), unpacking); err != nil {
			return err
		}
	}
	return nil
}

func namesakes(listed wire.Listed, neighbours []*Snapshot) (found []wire.Listed) {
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

func (s *Stocker) putFile(listed wire.Listed, files Files, index int, others []wire.Listed, unpacking bool) error {
	piece := &record.Piece{Kind: record.FilePiece, Digest: listed.Digest}
	var err error
	if len(others) == 0 {
		piece.Frame, err = files.Frame(index)
		if err != nil {
			return err
		}
		if piece.Frame != nil {
			return s.append(piece, nil)
		}
	}
	data, err := files.Content(index)
	if err != nil {
		return err
	}
	for _, other := range others {
		shared, err := s.sharedLines(data, other, unpacking)
		if err != nil {
			return err
		}
		if shared > piece.Keep {
			piece.Base, piece.Keep = record.Optional(other.Digest), shared
		}
	}
	if err := s.shortenChain(piece, len(data)); err != nil {
		return err
	}
	piece.Frame, err = pack(data[piece.Keep:], dictionary(data[:piece.Keep], piece.Keep))
	if err != nil {
		return err
	}
	return s.append(piece, data)
}

// sharedLines returns how many bytes of whole lines data and a stored file both start with.
func (s *Stocker) sharedLines(data []byte, other wire.Listed, unpacking bool) (int64, error) {
	k := key{record.FilePiece, other.Digest}
	if s.startsWith(data, other) {
		if has, err := s.Has(k.kind, k.digest, unpacking); !has {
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

// shortenChain lets snapshots that arrive newest first all rest on the newest.
func (s *Stocker) shortenChain(piece *record.Piece, size int) error {
	if piece.Base.IsZero() || piece.Keep != int64(size) {
		return nil
	}
	rows, err := s.w.Pieces(piece.Kind, wire.Digest(piece.Base))
	if len(rows) == 1 && rows[0].Frame == nil && rows[0].Keep >= piece.Keep {
		piece.Base = rows[0].Base
	}
	return err
}

// smallFrame is about what a night changes in a manifest.
const smallFrame = 384

// Put stores a footing or a part of a stamp, unless the archive has it intact.
// like may name similar content.
func (s *Stocker) Put(kind record.PieceKind, digest wire.Digest, data []byte, like wire.Digest) error {
	has, err := s.Has(kind, digest, true)
	if err != nil || has {
		return err
	}
	return s.putLike(&record.Piece{Kind: kind, Digest: digest}, data, like)
}

// PutManifest stores a manifest under one more signature.
func (s *Stocker) PutManifest(token string, like wire.Digest) error {
	payload, envelope, ok := record.Detach(token)
	if !ok {
		return errors.New("the manifest is not in the compact form of a JWS")
	}
	return s.putLike(&record.Piece{Kind: record.ManifestPiece, Digest: wire.DigestOf(payload), Envelope: envelope}, payload, like)
}

// DropSignature sets aside the rows of a manifest that have a forged signature.
func (s *Stocker) DropSignature(id wire.Digest, token string) error {
	_, envelope, _ := record.Detach(token)
	rows, err := s.w.Pieces(record.ManifestPiece, id)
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

// putLike prefers the base of the similar content, so that chains stay short.
func (s *Stocker) putLike(piece *record.Piece, data []byte, like wire.Digest) error {
	bases, err := s.basesLike(piece.Kind, like)
	if err != nil {
		return err
	}
	for _, digest := range bases {
		base, _, err := s.Get(piece.Kind, digest)
		if err != nil {
			return err
		}
		piece.Base = record.Optional{}
		if len(base) > 0 {
			piece.Base = record.Optional(digest)
		}
		piece.Frame, err = pack(data, dictionary(base, 0))
		if err != nil {
			return err
		}
		if len(piece.Frame) <= smallFrame && len(base) > 0 {
			break
		}
	}
	return s.append(piece, data)
}

// basesLike returns at least one digest. The zero one stands for no base.
func (s *Stocker) basesLike(kind record.PieceKind, like wire.Digest) ([]wire.Digest, error) {
	if like == (wire.Digest{}) {
		s.lost[key{kind, like}] = true
		return []wire.Digest{like}, nil
	}
	similar, err := s.resolve(key{kind, like})
	if similar == nil || similar.rows[0].Base.IsZero() {
		return []wire.Digest{like}, err
	}
	return []wire.Digest{wire.Digest(similar.rows[0].Base), like}, nil
}

// append caches the data too, since the snapshot is about to be compared.
func (s *Stocker) append(piece *record.Piece, data []byte) error {
	k := key{piece.Kind, piece.Digest}
	if err := s.w.Append(piece); err != nil {
		return err
	}
	s.Added++
	s.held[k] = true
	clear(s.lost)
	c := &content{data: slices.Clip(data)}
	if piece.Kind != record.FilePiece {
		var err error
		c.rows, err = s.w.Pieces(k.kind, k.digest)
		if err != nil {
			return err
		}
	}
	if data != nil {
		s.remember(k, c)
	}
	return nil
}
