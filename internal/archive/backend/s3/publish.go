package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// packBytes is the size of a pack, unless one blob is larger.
const packBytes = 16 << 20

// errOvertaken says that a rival wrote the next entry first.
var errOvertaken = errors.New("another import came first")

// publish writes the packs, and then the entry that makes them count.
func (w *writer) publish(uploaded map[wire.Digest]pack) (replayed, error) {
	last := w.last()
	h := header{Number: last.Number + 1, Previous: last.Checksum, Nonce: rand.Text()}
	w.waiting = slices.DeleteFunc(w.waiting, func(blob *waitingBlob) bool { return blob.replaced })
	for _, blobs := range intoPacks(w.waiting) {
		p, err := w.writePack(blobs, h, uploaded)
		if err != nil {
			return replayed{}, err
		}
		h.Packs = append(h.Packs, p)
	}
	for _, blob := range w.waiting {
		row := stub(blob.head, blob.address)
		if err := errors.Join(w.index.Insert(row), w.rows.add(row)); err != nil {
			return replayed{}, err
		}
	}
	return w.writeEntry(h)
}

// intoPacks puts manifests and stamps first, which are read for many agreements at
// once. Files go by agreement hash, so that a part of a check is one range.
func intoPacks(blobs []*waitingBlob) (packs [][]*waitingBlob) {
	sorted := slices.SortedStableFunc(slices.Values(blobs), func(a, b *waitingBlob) int {
		return cmp.Or(cmp.Compare(b.head.Kind, a.head.Kind), cmp.Compare(a.agreement, b.agreement))
	})
	var size int64
	for _, blob := range sorted {
		blob.length = blob.spilled.end - blob.spilled.start
		if len(packs) == 0 || size+blob.length > packBytes {
			packs, size = append(packs, nil), 0
		}
		packs[len(packs)-1] = append(packs[len(packs)-1], blob)
		size += blob.length
	}
	return packs
}

// writePack writes the next pack of an entry, unless an earlier try has.
func (w *writer) writePack(blobs []*waitingBlob, h header, uploaded map[wire.Digest]pack) (p pack, err error) {
	for _, blob := range blobs {
		blob.entry, blob.pack, blob.offset = h.Number, int64(len(h.Packs)), p.Size
		p.Size += blob.length
		if blob.head.Kind != storage.FileBlob {
			p.Front = p.Size
		}
	}
	data := make([]byte, 0, p.Size)
	for _, blob := range blobs {
		encoded, err := w.spill.read(blob.spilled)
		if err != nil {
			return p, err
		}
		data = append(data, encoded...)
	}
	// A repair may make the very pack that was overwritten, and then needs another name.
	for _, padding := range []string{"", rand.Text()} {
		data = append(data, padding...)
		p.Digest, p.Size = wire.DigestOf(data), int64(len(data))
		if earlier, done := uploaded[p.Digest]; done {
			return earlier, nil
		}
		object, ours, err := w.fetcher.bucket.Create(w.ctx, p.key(), data)
		if err != nil {
			return p, err
		}
		if ours {
			p.ETag = object.ETag
			uploaded[p.Digest] = p
			w.fetcher.created(object)
			return p, nil
		}
	}
	return p, fmt.Errorf("%s does not give back the object that was just written to it", w.fetcher.bucket.Name())
}

func (w *writer) writeEntry(h header) (replayed, error) {
	frame, err := w.rows.finish()
	if err != nil {
		return replayed{}, err
	}
	data, checksum := encodeEntry(h, frame)
	if len(data) > maxEntryBytes {
		return replayed{}, errors.New("this is more than one write to a bucket can hold")
	}
	if err := w.ctx.Err(); err != nil {
		return replayed{}, err
	}
	// An interrupt waits a little for the answer, or nobody would know what was stored.
	const grace = 5 * time.Second
	ctx, cancel := context.WithCancel(context.WithoutCancel(w.ctx))
	defer cancel()
	defer context.AfterFunc(w.ctx, func() { time.AfterFunc(grace, cancel) })()
	object, ours, err := w.fetcher.bucket.Create(ctx, entryKey(h.Number), data)
	if err == nil && !ours {
		err = errOvertaken
	}
	return replayed{Number: h.Number, Size: object.Size, ETag: object.ETag, Checksum: checksum, Packs: h.Packs}, err
}
