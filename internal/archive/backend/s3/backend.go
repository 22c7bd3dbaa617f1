// Package s3 keeps an archive's rows in an S3 bucket, in objects that are
// only ever created: packs of blobs, and a numbered log of all other rows. A write
// counts once it has claimed the log's next number. Questions are answered from a
// local index of the log, which can be thrown away. A checkpoint is a copy of that
// index in the bucket, from which a runner may start. docs/bucket.md has the format.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Backend is a [storage.Backend].
type Backend struct {
	bucket *objects.Bucket

	// turn guards all below. Unlike a mutex, it lets a context end the wait.
	turn   *semaphore.Weighted
	cache  *cacheFile
	mirror *mirror // nil until it is needed
	// fetcher serves writes, and is as old as the last listing of the whole log.
	fetcher   *fetcher
	scannedAt time.Time
	probed    bool

	// checkpointed is the work that the newest checkpoint is taken to cover.
	checkpointed int64
	// unusable is the id of a checkpoint that was found to be so.
	unusable string
	// retired closes the mirrors that were given up while they may have had readers.
	retired []func()
}

// OpenToWrite opens an archive for writing too. The first write creates the archive.
func OpenToWrite(ctx context.Context, name string) (*Backend, error) {
	if err := cache.CheckVariable(); err != nil {
		return nil, err
	}
	bucket, err := objects.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Backend{bucket: bucket, turn: semaphore.NewWeighted(1)}, nil
}

// OpenToRead opens an archive for reading. A prefix that has none is an error.
func OpenToRead(ctx context.Context, name string) (*Backend, error) {
	h, err := OpenToWrite(ctx, name)
	if err != nil {
		return nil, err
	}
	log := listing{}
	err = log.look(ctx, h.bucket, 1)
	if err == nil && len(log) == 0 {
		log, err = listLog(ctx, h.bucket)
	}
	if err == nil && len(log) == 0 {
		err = fmt.Errorf("there is no archive at %s; check the name, or make one with `import`", h.Name())
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Backend) Name() string { return h.bucket.Name() }

func (h *Backend) SpoolFolder() string { return spoolFolder() }

// spoolFolder returns the cache folder if there is one, since the system's temporary folder may be memory.
func spoolFolder() string { return cmp.Or(cache.Folder(), os.TempDir()) }

func (h *Backend) Close() error {
	h.turn.Acquire(context.Background(), 1)
	defer h.turn.Release(1)
	h.bucket.Close()
	h.closeMirror(h.mirror != nil && len(h.mirror.faults) == 0)
	for _, closeRetired := range h.retired {
		closeRetired()
	}
	h.retired = nil
	return nil
}

func (h *Backend) Read(ctx context.Context, options storage.ReadOptions) (storage.Reader, error) {
	if options.Checking {
		return h.readAfresh(ctx)
	}
	if err := h.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.turn.Release(1)
	log, err := h.scanLog(ctx)
	if err != nil {
		return nil, err
	}
	return h.mirror.read(ctx, log, nil)
}

// readAfresh builds an index of its own, from the log alone.
func (h *Backend) readAfresh(ctx context.Context) (storage.Reader, error) {
	log, err := listLog(ctx, h.bucket)
	if err != nil {
		return nil, err
	}
	m, err := openMirror(ctx, h.bucket, "")
	if err != nil {
		return nil, err
	}
	checkpointFaults, err := m.replayAndAudit(ctx, log)
	if err != nil {
		return nil, err
	}
	return m.read(ctx, log, checkpointFaults)
}

func (m *mirror) read(ctx context.Context, log listing, checkpointFaults wire.Faults) (storage.Reader, error) {
	if len(m.entries) == 0 {
		return nil, storage.ErrAbsent
	}
	rows, err := m.index.Read(ctx)
	if err != nil {
		return nil, err
	}
	r := newReader(ctx, rows, m.history, log, &fetcher{bucket: m.bucket})
	r.checkpointFaults = checkpointFaults
	return r, nil
}

// scanLog lists the whole log, and brings the index into line with it.
func (h *Backend) scanLog(ctx context.Context) (listing, error) {
	log, err := listLog(ctx, h.bucket)
	if err != nil {
		return nil, err
	}
	if err := h.prepareMirror(ctx, log); err != nil {
		return nil, err
	}
	if err := h.mirror.replay(ctx, log); err != nil {
		return nil, err
	}
	h.fetcher, h.scannedAt = &fetcher{bucket: h.bucket}, time.Now()
	return log, nil
}

// catchUp lists everything again once in a while, so that a write does not rest
// on an object that was lost long before.
func (h *Backend) catchUp(ctx context.Context) error {
	const believed = time.Minute
	if h.mirror != nil && time.Since(h.scannedAt) < believed {
		return h.mirror.follow(ctx)
	}
	_, err := h.scanLog(ctx)
	return err
}

func (h *Backend) Write(ctx context.Context, _ storage.WriteOptions, change func(storage.Writer) error) error {
	if err := h.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.turn.Release(1)
	uploaded := map[wire.Digest]pack{}
	// Each loss is a rival's gain, so there is no bound on their number.
	for lost := int64(0); ; {
		if err := h.catchUp(ctx); err != nil {
			return err
		}
		if len(h.mirror.faults) > 0 { // new rows would take the ids of lost ones
			return h.mirror.faults
		}
		if h.mirror.last().Number < lost {
			return fmt.Errorf("%s refuses to create %s, but does not list it; try again", h.Name(), entryKey(lost))
		}
		start := time.Now()
		err := h.try(ctx, change, uploaded)
		if !errors.Is(err, errOvertaken) {
			return err
		}
		lost = h.mirror.last().Number + 1
		if err := objects.Pause(ctx, min(time.Since(start), time.Second)); err != nil {
			return err
		}
	}
}

func (h *Backend) try(ctx context.Context, change func(storage.Writer) error, uploaded map[wire.Digest]pack) error {
	m := h.mirror
	var published replayed
	err := m.index.Write(ctx, func(index sqlite.IndexWriter) error {
		w := &writer{
			reader: newReader(ctx, index, m.history, nil, h.fetcher), index: index,
			byName: map[storage.BlobKey][]*waitingBlob{},
		}
		defer w.spill.close()
		w.outcome.Created = len(m.entries) == 0
		if err := change(w); err != nil || w.isEmpty() && !w.outcome.Created {
			return err
		}
		if err := h.probe(ctx); err != nil {
			return err
		}
		entry, err := w.publish(uploaded)
		if err != nil {
			return err
		}
		published = entry
		return index.Note(wire.Encode(entry))
	})
	switch {
	case published.Number == 0:
		return err
	case err != nil: // the bucket has it, and the index will get it from there
		h.closeMirror(false)
	default:
		m.entries = append(m.entries, published)
		h.checkpointIfDue(ctx)
	}
	return nil
}

// probe runs before each process's first write, since an archive may have been
// moved to another server.
func (h *Backend) probe(ctx context.Context) error {
	if h.probed {
		return nil
	}
	err := h.bucket.RequireConditionalWrites(ctx, probePrefix, []byte(formatName+"\n"))
	h.probed = err == nil
	return err
}
