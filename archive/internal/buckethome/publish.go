package buckethome

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// packBytes is the size of a pack, unless one piece is larger.
const packBytes = 16 << 20

// errOvertaken says that a rival wrote the next entry first.
var errOvertaken = errors.New("another import came first")

// publish writes the packs, and then the entry that makes them count.
func (w *writer) publish(uploaded map[wire.Digest]pack) (replayed, error) {
	last := w.last()
	h := header{Number: last.Number + 1, Previous: last.Checksum, Nonce: rand.Text()}
	w.waiting = slices.DeleteFunc(w.waiting, func(piece *waitingPiece) bool { return piece.replaced })
	for _, pieces := range intoPacks(w.waiting) {
		p, err := w.writePack(pieces, h, uploaded)
		if err != nil {
			return replayed{}, err
		}
		h.Packs = append(h.Packs, p)
	}
	for _, piece := range w.waiting {
		row := stub(piece.head, piece.address)
		if err := errors.Join(w.index.Insert(row), w.rows.add(row)); err != nil {
			return replayed{}, err
		}
	}
	return w.writeEntry(h)
}

// intoPacks puts manifests and stamps first, which are read for many agreements at
// once. Files go by agreement hash, so that a part of a check is one range.
func intoPacks(pieces []*waitingPiece) (packs [][]*waitingPiece) {
	sorted := slices.SortedStableFunc(slices.Values(pieces), func(a, b *waitingPiece) int {
		return cmp.Or(cmp.Compare(b.head.Kind, a.head.Kind), cmp.Compare(a.agreement, b.agreement))
	})
	var size int64
	for _, piece := range sorted {
		piece.length = piece.spilled.end - piece.spilled.start
		if len(packs) == 0 || size+piece.length > packBytes {
			packs, size = append(packs, nil), 0
		}
		packs[len(packs)-1] = append(packs[len(packs)-1], piece)
		size += piece.length
	}
	return packs
}

// writePack writes the next pack of an entry, unless an earlier try has.
func (w *writer) writePack(pieces []*waitingPiece, h header, uploaded map[wire.Digest]pack) (p pack, err error) {
	for _, piece := range pieces {
		piece.entry, piece.pack, piece.offset = h.Number, int64(len(h.Packs)), p.Size
		p.Size += piece.length
		if piece.head.Kind != record.FilePiece {
			p.Front = p.Size
		}
	}
	data := make([]byte, 0, p.Size)
	for _, piece := range pieces {
		encoded, err := w.spill.read(piece.spilled)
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
	data, checksum, err := encodeEntry(h, frame)
	if err != nil {
		return replayed{}, err
	}
	if len(data) > mostEntryBytes {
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
	return replayed{Number: h.Number, ETag: object.ETag, Checksum: checksum, Packs: h.Packs}, err
}
