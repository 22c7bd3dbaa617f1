package s3

import (
	"context"
	"errors"
)

// This file chooses the index that a replay starts from: the cache, the newest checkpoint, or an empty one.

// prepareMirror leaves a mirror of the start of a log, which may be empty.
func (h *Backend) prepareMirror(ctx context.Context, log listing) error {
	mayHaveReaders := h.mirror != nil
	if h.mirror == nil {
		h.cache = claimCache(h.bucket)
		if err := h.openCache(ctx); err != nil {
			return err
		}
	}
	fitsLog := h.mirror.leadsTo(log)
	if fitsLog && len(h.mirror.entries) > 0 && !h.cache.restsOnCheckpoint() {
		return nil
	}
	// A check vouches only for the newest checkpoint, so an index that came from another is given up.
	newest, err := newestCheckpoint(ctx, h.bucket, log.last())
	if fitsLog && h.cache.restsOnCheckpoint() {
		if err != nil || h.cache.checkpoint == newest.id() {
			return err
		}
		if mayHaveReaders {
			h.retireMirror()
		}
	}
	canRestore := newest.number > 0 && newest.id() != h.unusable
	if !canRestore && h.mirror != nil && len(h.mirror.entries) == 0 {
		return nil
	}
	h.closeMirror(false)
	if canRestore && h.restoreMirror(ctx, newest, log) {
		return nil
	}
	h.cache = claimCache(h.bucket).emptied() // another process may have filled it meanwhile
	return h.openCache(ctx)
}

// openCache takes the mirror from the cache that was claimed, or makes a temporary one.
func (h *Backend) openCache(ctx context.Context) (err error) {
	if h.mirror, err = openMirror(ctx, h.bucket, h.cache.path()); err != nil {
		h.closeMirror(false)
	}
	return err
}

// restoreMirror takes the mirror from a checkpoint, and reports whether it could. It never falls back on an older
// one, which no check would have compared.
func (h *Backend) restoreMirror(ctx context.Context, c checkpoint, log listing) bool {
	var err error
	if h.cache = claimCache(h.bucket).emptied(); h.cache == nil {
		if h.cache, err = newScratch(); err != nil {
			return false
		}
	}
	h.cache.checkpoint = c.id()
	if h.mirror, err = c.open(ctx, h.bucket, h.cache.path(), log); err != nil {
		h.closeMirror(false)
	}
	if errors.Is(err, errUnusable) {
		h.unusable = c.id()
	}
	return err == nil
}

// retireMirror gives up the mirror, but leaves it open for its readers until the backend is closed.
func (h *Backend) retireMirror() {
	m, cache := h.mirror, h.cache
	h.mirror, h.cache = nil, nil
	h.retired = append(h.retired, func() {
		m.index.Close()
		cache.release(false)
	})
}

func (h *Backend) closeMirror(keep bool) {
	if h.mirror != nil && h.mirror.index.Close() != nil {
		keep = false
	}
	h.cache.release(keep)
	h.mirror, h.cache = nil, nil
}
