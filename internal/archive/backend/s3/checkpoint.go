package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// This file reads checkpoints. A runner and a check choose and open one with the same code, so that none is
// believed which a check would pass over.

// checkpoint is an index as it stood after an entry, under zstd. The zero value is none.
type checkpoint struct {
	object objects.Object
	number int64 // of that entry
}

// id tells a checkpoint from any other, also from one that had its key.
func (c checkpoint) id() string { return c.object.Key + " " + c.object.ETag }

// newestCheckpoint returns the one that counts for a log which ends at an entry. One that was deleted does not,
// even if its version is kept, so that a bad one can be withdrawn under Object Lock.
func newestCheckpoint(ctx context.Context, bucket *objects.Bucket, lastEntry int64) (newest checkpoint, err error) {
	listed, err := bucket.List(ctx, checkpointFolder)
	for key, object := range listed {
		number := numberIn(checkpointFolder, key)
		if number > newest.number && number <= lastEntry && !object.Hidden && !object.Erased {
			newest = checkpoint{object, number}
		}
	}
	return newest, err
}

// errUnusable says that a checkpoint is damaged, of another format, or of another log. It never stands for a
// failure that another runner might not meet.
var errUnusable = errors.New("the checkpoint cannot be used")

// open downloads the checkpoint to a path, and returns it as a mirror of the start of a log.
func (c checkpoint) open(ctx context.Context, bucket *objects.Bucket, path string, log listing) (*mirror, error) {
	if err := c.download(ctx, bucket, path); err != nil {
		return nil, err
	}
	isIndex, err := sqlite.IsIndex(ctx, path)
	if err != nil {
		return nil, err
	}
	if !isIndex {
		return nil, errUnusable
	}
	m, err := openMirror(ctx, bucket, path)
	if errors.Is(err, errMalformed) {
		return nil, errUnusable
	}
	if err != nil {
		return nil, err
	}
	if !m.isFirst(c.number) || !m.leadsTo(log) {
		m.index.Close()
		return nil, errUnusable
	}
	return m, nil
}

// isFirst reports whether the entries are just those from 1 to a number.
func (h history) isFirst(count int64) bool {
	for i, entry := range h.entries {
		if entry.Number != int64(i+1) {
			return false
		}
	}
	return h.last().Number == count
}

func (c checkpoint) download(ctx context.Context, bucket *objects.Bucket, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return explainTemporary(err)
	}
	defer file.Close()
	object := &watchedReader{reader: bucket.NewReader(ctx, c.object)}
	decoder := newDecoder(object)
	defer decoder.Close()
	unpacked := &watchedReader{reader: decoder}
	_, err = io.Copy(file, unpacked)
	switch {
	case object.failure != nil:
		return object.failure
	case unpacked.failure != nil:
		return errUnusable
	}
	return explainTemporary(errors.Join(err, file.Close()))
}

// watchedReader remembers a failure, which tells at which step of a copy it arose.
type watchedReader struct {
	reader  io.Reader
	failure error
}

func (w *watchedReader) Read(data []byte) (int, error) {
	n, err := w.reader.Read(data)
	if err != nil && err != io.EOF {
		w.failure = err
	}
	return n, err
}

// replayAndAudit replays a whole log into an empty mirror. On the way it compares the checkpoint that runners
// would start from, and returns a fault if that differs.
func (m *mirror) replayAndAudit(ctx context.Context, log listing) (wire.Faults, error) {
	newest, err := newestCheckpoint(ctx, m.bucket, log.last())
	if err != nil {
		return nil, err
	}
	if err := m.replay(ctx, log.upTo(newest.number)); err != nil {
		return nil, err
	}
	var faults wire.Faults
	if newest.number > 0 && len(m.faults) == 0 { // a damaged log is named already, and is no measure
		name := m.bucket.URL(newest.object.Key)
		misleads, err := newest.misleads(ctx, m, log)
		if err != nil {
			return nil, fmt.Errorf("cannot compare the checkpoint %s with the log: %w", name, err)
		}
		if misleads {
			const hint = "find out who wrote it, delete it, and check again; it holds no evidence, " +
				"and under Object Lock a delete marker is enough"
			faults = storage.Damage(hint, "the checkpoint %s differs from the log, so answers that rest on it "+
				"may be wrong", name)
		}
	}
	return faults, m.replay(ctx, log)
}

// misleads reports whether a runner would use the checkpoint, and get another index than a replay gave.
func (c checkpoint) misleads(ctx context.Context, m *mirror, log listing) (bool, error) {
	scratch, err := newScratch()
	if err != nil {
		return false, err
	}
	defer scratch.release(false)
	theirs, err := c.open(ctx, m.bucket, scratch.path(), log)
	if errors.Is(err, errUnusable) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := theirs.index.Close(); err != nil {
		return false, err
	}
	same, err := m.index.Equals(ctx, scratch.path())
	return !same, err
}
