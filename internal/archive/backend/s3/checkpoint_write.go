package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// The work of a replay is counted in bytes of entries.
const (
	// requestWork is added for each entry, since a log of small ones costs mostly requests.
	requestWork = 8 << 10
	// leastWork is the least that a checkpoint must spare.
	leastWork = 64 * requestWork
)

func workOf(entries []replayed) (work int64) {
	for _, entry := range entries {
		work += entry.Size + requestWork
	}
	return work
}

// dueAfter returns the work at which a checkpoint is due, after one that covers some. A fifth more means that a
// runner replays at most a sixth of the log, and that all checkpoints together are six times the newest.
func dueAfter(covered int64) int64 { return covered + max(covered/5, leastWork) }

// checkpointIfDue follows a write. It ignores failures, which only cost other runners time. After one it waits
// as if it had succeeded, and leaves the next try to another process.
func (h *Backend) checkpointIfDue(ctx context.Context) {
	m := h.mirror
	work := workOf(m.entries)
	if work < dueAfter(h.checkpointed) {
		return
	}
	h.checkpointed = work
	newest, err := newestCheckpoint(ctx, h.bucket, m.last().Number)
	if err != nil {
		return
	}
	if covered := workOf(m.entries[:newest.number]); work < dueAfter(covered) && newest.id() != h.unusable {
		h.checkpointed = covered
		return
	}
	// Of rivals who find one due, one writes it. The claim lapses with the day, in case that one is killed.
	claim := claimKey(newest.number, time.Now())
	if _, ours, _ := h.bucket.Create(ctx, claim, []byte(rand.Text())); !ours {
		return
	}
	// The index is now the new checkpoint, so a check of that covers it.
	if written, err := m.writeCheckpoint(ctx); err == nil && h.cache.restsOnCheckpoint() {
		h.cache.checkpoint = written.id()
	}
}

// writeCheckpoint first lists the log again, since a checkpoint that does not fit it would be of no use.
func (m *mirror) writeCheckpoint(ctx context.Context) (c checkpoint, err error) {
	log, err := listLog(ctx, m.bucket)
	if err != nil {
		return c, err
	}
	if !m.leadsTo(log) {
		return c, errUnusable
	}
	file, err := files.CreateNameless(spoolFolder())
	if err != nil {
		return c, err
	}
	defer file.Close()
	encoder := newEncoder(file)
	if err := errors.Join(m.index.Export(ctx, encoder), encoder.Close()); err != nil {
		return c, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return c, err
	}
	c.number = m.last().Number
	c.object, err = m.bucket.UploadObject(ctx, numberedKey(checkpointFolder, c.number), file, size)
	return c, err
}
