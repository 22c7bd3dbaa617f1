package blobs

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// This file reads and stores what a night adds to a log, without the lines before.

// Believe takes the snapshot's files for intact without reading them. Of the ends, it
// keeps those of its logs, so that later snapshots need only their own lines read.
func (s *Snapshot) Believe(ends []verifier.End) {
	for _, listed := range s.Body.Members {
		s.store.intact[listed.Digest] = true
	}
	for _, end := range ends {
		if slices.Contains(s.Body.Members, end.File) {
			s.store.ends[end.File.Digest] = end
		}
	}
}

// readAdded returns the start of a file and the rest, if the file is stored that way and the end
// of that start is known. Otherwise start is zero, and a reading of the whole file will say why.
func (s *Store) readAdded(listed wire.Listed) (start wire.Listed, added []byte) {
	if len(s.ends) == 0 {
		return start, nil
	}
	rows, _ := s.rows.Blobs(storage.FileBlob, listed.Digest)
	for _, row := range rows {
		end, known := s.ends[wire.Digest(row.Base)]
		if !known || row.Keep != int64(end.File.Bytes) {
			continue
		}
		added, err := decompress(row.Frame, end.Tail, int64(listed.Bytes)-row.Keep)
		if next := end.Extend(added); err == nil && next.File == listed {
			s.intact[listed.Digest], s.extends[listed.Digest], s.ends[listed.Digest] = true, end.File, next
			return end.File, added
		}
	}
	return start, nil
}

// HasRow reports whether a sound row claims to hold a file. It does not look at what that row rests on.
func (s *Snapshot) HasRow(listed wire.Listed) bool {
	rows, _ := heads(s.store.rows, storage.FileBlob.Key(listed.Digest))
	return len(rows) > 0
}

// heads returns the rows of some content, perhaps without their frames.
func heads(rows storage.Reader, k storage.BlobKey) ([]*storage.Blob, error) {
	if remote, ok := rows.(storage.Remote); ok {
		return remote.Heads(k.Kind, k.Digest)
	}
	return rows.Blobs(k.Kind, k.Digest)
}

// putRest stores a file of which only the bytes after an end were read.
func (s *Writer) putRest(listed wire.Listed, end verifier.End, files Files, index int) error {
	if end.File == listed {
		return nil
	}
	added, err := files.Content(index)
	if err != nil {
		return err
	}
	s.extends[listed.Digest] = end.File
	rows, err := heads(s.w, storage.FileBlob.Key(listed.Digest))
	if err != nil || slices.ContainsFunc(rows, func(row *storage.Blob) bool { return wire.Digest(row.Base) == end.File.Digest }) {
		return err
	}
	blob := &storage.Blob{
		Kind: storage.FileBlob, Digest: listed.Digest, Base: storage.Optional(end.File.Digest), Keep: int64(end.File.Bytes),
	}
	if blob.Frame, err = compress(added, end.Tail); err != nil {
		return err
	}
	return s.append(blob, nil)
}
