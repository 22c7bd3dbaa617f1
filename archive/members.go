package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/verify"
)

var decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(wire.MaxSegmentBytes))
})

// blob returns the newest stored copy that has the key's digest, if there is
// one. size is a guess at its length.
func (r *reader) blob(key blobKey, size wire.Int) (data []byte, found bool, err error) {
	unpacker, err := decoder()
	if err != nil {
		return nil, false, err
	}
	copies, err := all[blobRow](r, "WHERE kind = ? AND digest = ? ORDER BY id DESC", key.kind, key.digest.String())
	for _, stored := range copies {
		data, err := unpacker.DecodeAll(stored.zstd, make([]byte, 0, min(size, wire.MaxSegmentBytes)))
		if err == nil && key.names(data) {
			return data, true, nil
		}
	}
	return nil, false, err
}

func (key blobKey) names(data []byte) bool {
	if key.kind == memberBlob {
		return wire.DigestOf(data) == key.digest
	}
	envelope, err := wire.ParseEnvelope(string(data))
	return err == nil && envelope.Digest == key.digest
}

func lost(path string) wire.Faults {
	return wire.At(path, 0, damage(hintThisSnapshot, "the archive's copy of this file is missing or changed"))
}

// member returns a listed file. If the archive has lost it, the error is a fault.
func (r *reader) member(listed wire.Listed) ([]byte, error) {
	data, found, err := r.blob(blobKey{memberBlob, listed.Digest}, listed.Bytes)
	if err == nil && (!found || len(data) != int(listed.Bytes)) {
		return nil, lost(listed.Path)
	}
	return data, err
}

// stored is a snapshot's manifest, and through it the snapshot's files.
type stored struct {
	*wire.Signed[wire.Manifest]
	r *reader
}

func (r *reader) snapshot(id wire.Digest) (stored, error) {
	token, _, err := r.blob(blobKey{manifestBlob, id}, 0)
	if err != nil {
		return stored{}, err
	}
	manifest, err := wire.ParseSigned[wire.Manifest](string(token))
	if err != nil {
		return stored{}, lost(wire.ManifestPath)
	}
	return stored{manifest, r}, nil
}

func (s stored) file(path string) ([]byte, error) {
	for _, listed := range s.Body.Members {
		if listed.Path == path {
			return s.r.member(listed)
		}
	}
	return nil, lost(path)
}

// source reads a file only when asked for its bytes, so that the verifier pays
// nothing for a segment that it has already seen.
type source struct {
	stored
	explain  func(error) error
	position int // of the current file, counting the manifest as 1
	current  io.Reader
}

func (s stored) source() *source {
	return &source{stored: s, explain: func(err error) error { return err }, current: bytes.NewReader(nil)}
}

func (s *source) Next() (path string, size int64, err error) {
	if s.position > len(s.Body.Members) {
		return "", 0, io.EOF
	}
	if s.position++; s.position == 1 {
		s.current = strings.NewReader(s.Token)
		return wire.ManifestPath, int64(len(s.Token)), nil
	}
	s.current = nil
	listed := s.Body.Members[s.position-2]
	return listed.Path, int64(listed.Bytes), nil
}

func (s *source) Read(buffer []byte) (int, error) {
	if s.current == nil {
		data, err := s.r.member(s.Body.Members[s.position-2])
		if err != nil {
			return 0, s.explain(err)
		}
		s.current = bytes.NewReader(data)
	}
	return s.current.Read(buffer)
}

// Source returns a snapshot's files, to pass to verify.Bundle. id may be
// shortened to a unique prefix. ctx governs the later reads too.
func (a *Archive) Source(ctx context.Context, id string) (verify.Source, error) {
	s, err := a.lookUp(ctx, id)
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	src := s.source()
	src.explain = func(err error) error { return a.explain(ctx, err) }
	return src, nil
}

// Export writes a snapshot as a bundle, and returns its full id. Every file is
// held against its digest, but no signature is checked, so that evidence which
// is no longer trusted can still be handed over. After an error, discard the output.
func (a *Archive) Export(ctx context.Context, id string, w io.Writer) (snapshotID string, err error) {
	s, err := a.lookUp(ctx, id)
	if err == nil {
		err = s.export(w)
	}
	if err != nil {
		return "", a.explain(ctx, err)
	}
	return s.Digest.String(), nil
}

func (s stored) export(w io.Writer) error {
	report := progress.Of(s.r.ctx)
	for _, listed := range s.Body.Members {
		report(int64(listed.Bytes), 0)
	}
	bundle, err := container.NewWriter(w)
	if err != nil {
		return err
	}
	if err := bundle.Add(wire.ManifestPath, []byte(s.Token)); err != nil {
		return err
	}
	for _, listed := range s.Body.Members {
		data, err := s.r.member(listed)
		if err != nil {
			return err
		}
		if err := bundle.Add(listed.Path, data); err != nil {
			return err
		}
		report(0, int64(listed.Bytes))
	}
	return bundle.Close()
}

var idPrefix = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

// lookUp finds a snapshot by a prefix of its id, in whichever rows are left.
func (a *Archive) lookUp(ctx context.Context, prefix string) (stored, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(prefix)), "sha256:")
	if !idPrefix.MatchString(digits) {
		return stored{}, fmt.Errorf("%s is not a snapshot id or the start of one; `archive list` shows them", wire.Quote(prefix))
	}
	r, err := a.read(ctx)
	if err != nil {
		return stored{}, err
	}
	from, to := "sha256:"+digits, "sha256:"+digits+"g"
	matches := map[wire.Digest]bool{}
	var match wire.Digest
	note := func(id wire.Digest) error {
		if match, matches[id] = id, true; len(matches) > 1 {
			return errEnough
		}
		return nil
	}
	err = errors.Join(
		find(r, func(row *importRow) error { return note(row.snapshot) }, "WHERE snapshot_id BETWEEN ? AND ?", from, to),
		find(r, func(row *blobRow) error { return note(row.digest) }, "WHERE kind = ? AND digest BETWEEN ? AND ?", manifestBlob, from, to))
	switch {
	case err != nil:
		return stored{}, err
	case len(matches) > 1:
		return stored{}, fmt.Errorf("more than one snapshot id starts with %s; give more of it, from `archive list`", digits)
	case len(matches) == 1:
		return r.snapshot(match)
	case r.suspicious():
		return stored{}, capped(r.faults())
	}
	return stored{}, fmt.Errorf("the archive %s has no snapshot %s; `archive list` shows those that it has", a.path, digits)
}
