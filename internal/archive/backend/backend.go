// Package backend opens an archive by its name: a SQLite file's path, or s3://BUCKET/PREFIX.
package backend

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// Open opens an archive for reading. One that was never created is an error.
func Open(ctx context.Context, name string) (storage.Backend, error) {
	if objects.IsAddress(name) {
		return s3.OpenToRead(ctx, name)
	}
	file, err := sqlite.OpenToRead(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := storage.Read(ctx, file, storage.ReadOptions{}); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// OpenOrCreate opens an archive for writing too. The first write creates it.
func OpenOrCreate(ctx context.Context, name string) (storage.Backend, error) {
	if objects.IsAddress(name) {
		return s3.OpenToWrite(ctx, name)
	}
	return sqlite.OpenToWrite(ctx, name)
}
