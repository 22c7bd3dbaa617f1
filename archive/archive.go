// Package archive keeps verified snapshots, append-only, in one SQLite file or in an S3
// bucket. Start with [OpenOrCreate] and [Archive.Import]. [Archive.Summary] answers
// questions, and [Archive.Check] reads every byte back. Package [types] has the options
// and results, and docs/archive-format.md says what is stored.
//
// An archive holds evidence only, and nothing in it grants access. It has no
// secret, so whoever can write the file can remove a whole import unnoticed,
// unless a head from [Archive.Head] was kept elsewhere. Only Check, [Archive.Copy]
// and [Archive.Evidence] verify signatures: the other readers repeat what an
// import recorded.
package archive

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Damaged is the code of a fault in the archive itself, rather than in the
// evidence. Any method's error may be a [verify.Faults] with this code.
const Damaged verify.Code = storage.Damaged

// ErrAbsent says that an archive has not been created.
var ErrAbsent = storage.ErrAbsent

// Archive is an open archive. It is safe for concurrent use, also by several processes.
type Archive struct {
	backend  storage.Backend
	writable bool
	// version is [derive.Version], except in tests of another release.
	version int64
	// decisions are for the calls that are given none.
	decisions []types.Decision
}

var (
	errNoRoots  = errors.New("archive: no trust roots were given")
	errReadOnly = errors.New("archive: an archive from Open is read-only; use OpenOrCreate")
)

// Open opens an archive for reading. It changes nothing, except to roll back an
// interrupted import. An archive that was never created is an error.
//
// path is a file's, or s3://BUCKET/PREFIX. A bucket's server, region and
// credentials come from the AWS_* variables and files; see docs/bucket.md.
func Open(ctx context.Context, path string) (*Archive, error) {
	b, err := backend.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	return &Archive{backend: b, version: derive.Version}, nil
}

// OpenOrCreate opens an archive for importing too. If there is none, it appears
// with the first snapshot that is accepted, or with [Archive.Create]. One in
// an earlier format is upgraded by the first write.
func OpenOrCreate(ctx context.Context, path string) (*Archive, error) {
	b, err := backend.OpenOrCreate(ctx, path)
	if err != nil {
		return nil, err
	}
	return &Archive{backend: b, writable: true, version: derive.Version}, nil
}

// Close releases the archive.
func (a *Archive) Close() error { return a.backend.Close() }

// Create makes an empty archive if there is none, and reports whether it did.
func (a *Archive) Create(ctx context.Context) (created bool, err error) {
	if !a.writable {
		return false, errReadOnly
	}
	if _, err = a.backend.Read(ctx, storage.ReadOptions{}); !errors.Is(err, storage.ErrAbsent) {
		return false, err
	}
	outcome, err := a.writer().Write(ctx, storage.WriteOptions{}, func(*ingest.Tx) error { return nil })
	return outcome.Created, err
}

func (a *Archive) writer() ingest.Writer {
	return ingest.NewWriter(a.backend, a.version)
}

func (a *Archive) read(ctx context.Context) (storage.Reader, error) {
	return storage.Read(ctx, a.backend, storage.ReadOptions{})
}
