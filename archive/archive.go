// Package archive keeps verified snapshots, append-only, in one SQLite file or
// in an S3 bucket.
// Start with [OpenOrCreate] and [Archive.Import]; [Archive.Check] reads every
// byte back. docs/archive-format.md says what is stored.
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
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Damaged is the code of a fault in the archive itself, rather than in the
// evidence. Any method's error may be a [verify.Faults] with this code.
const Damaged verify.Code = storage.Damaged

// Archive is an open archive. It is safe for concurrent use, also by several
// processes.
type Archive struct {
	backend  storage.Backend
	writable bool
	// derivation is currentDerivation, except in tests of a later release.
	derivation int64
}

// Open opens an archive for reading. It changes nothing, except to roll back an
// interrupted import. An archive that was never created is an error.
//
// path is a file's, or s3://BUCKET/PREFIX. A bucket's server, region and
// credentials come from the AWS_* variables and files; see docs/bucket.md.
func Open(ctx context.Context, path string) (*Archive, error) {
	if objects.IsAddress(path) {
		backend, err := s3.OpenToRead(ctx, path)
		if err != nil {
			return nil, err
		}
		return &Archive{backend: backend, derivation: currentDerivation}, nil
	}
	backend, err := sqlite.OpenToRead(ctx, path)
	if err != nil {
		return nil, err
	}
	a := &Archive{backend: backend, derivation: currentDerivation}
	if _, err := a.read(ctx, storage.ReadOptions{}); err != nil {
		backend.Close()
		return nil, err
	}
	return a, nil
}

// OpenOrCreate opens an archive for importing too. If there is none, it appears
// with the first snapshot that is accepted, or with [Archive.Create]. One in
// format 1 is upgraded by the first write.
func OpenOrCreate(ctx context.Context, path string) (*Archive, error) {
	var backend storage.Backend
	var err error
	if objects.IsAddress(path) {
		backend, err = s3.OpenToWrite(ctx, path)
	} else {
		backend, err = sqlite.OpenToWrite(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	return &Archive{backend: backend, writable: true, derivation: currentDerivation}, nil
}

// Close releases the archive.
func (a *Archive) Close() error { return a.backend.Close() }

// Create makes an empty archive if there is none, and reports whether it did.
func (a *Archive) Create(ctx context.Context) (created bool, err error) {
	_, err = a.backend.Read(ctx, storage.ReadOptions{})
	if !errors.Is(err, storage.ErrAbsent) {
		return false, err
	}
	outcome, err := a.write(ctx, storage.WriteOptions{}, func(*transaction) error { return nil })
	return outcome.Created, err
}

func (a *Archive) read(ctx context.Context, options storage.ReadOptions) (storage.Reader, error) {
	rows, err := a.backend.Read(ctx, options)
	if errors.Is(err, storage.ErrAbsent) {
		return nil, a.errEmpty()
	}
	return rows, err
}

func (a *Archive) errEmpty() error {
	return fmt.Errorf("the archive %s is empty; check the name, or fill it with `import`", a.backend.Name())
}

var errNoRoots = errors.New("archive: no trust roots were given")

// asError returns at most as many faults as a verification would, or nil.
func asError(faults wire.Faults) error {
	if len(faults) == 0 {
		return nil
	}
	return capped(faults)
}

func capped(faults wire.Faults) wire.Faults { return faults[:min(len(faults), verifier.MaxFaults)] }
