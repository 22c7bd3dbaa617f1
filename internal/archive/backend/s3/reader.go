package s3

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// reader is a [storage.Reader] and a [storage.Remote]. It takes blobs from packs,
// and leaves all else to the index.
type reader struct {
	storage.Reader
	history
	ctx     context.Context
	log     listing
	fetcher *fetcher
	// checkpointFaults is set only for a check, which has compared the checkpoint with the log.
	checkpointFaults wire.Faults

	mu sync.Mutex
	// unsound has the ids of the blobs that could not be read.
	unsound map[int64]bool
	// losses says, by key, what has become of their objects.
	losses map[string]string
	// spoiled has the keys of all objects that lost a blob, excused or not.
	spoiled map[string]bool
	// excused has the ids of those whose loss a repair has recorded.
	excused map[int64]bool
}

// packedBlobs is the table under which a lost blob is set aside. Its stub still
// counts, so that a pack which is put back is read again.
const packedBlobs storage.Table = "packs"

func newReader(ctx context.Context, index storage.Reader, h history, log listing, f *fetcher) *reader {
	r := &reader{
		Reader: index, history: h, ctx: ctx, log: log, fetcher: f,
		unsound: map[int64]bool{}, losses: map[string]string{}, spoiled: map[string]bool{}, excused: map[int64]bool{},
	}
	for _, tombstone := range index.Tombstones() {
		if tombstone.Place.Table == packedBlobs {
			r.excused[tombstone.Place.ID] = true
		}
	}
	return r
}

func (at address) span() span { return span{at.offset, at.offset + at.length} }

// load returns nil for a blob that is lost, and notes that.
func (r *reader) load(stub *storage.Blob) (*storage.Blob, error) {
	if !isPacked(stub.Kind) {
		return stub, nil
	}
	at := addressOf(stub)
	p, ok := r.packAt(at)
	if !ok {
		r.lose(stub, entryKey(at.entry), "gives a piece a place that no pack has")
		return nil, nil
	}
	stored, err := r.fetcher.find(r.ctx, p)
	if err != nil {
		return nil, err
	}
	if !stored.exists {
		r.lose(stub, p.key(), "is missing")
		return nil, nil
	}
	data, err := r.fetcher.read(r.ctx, stored, p, at.span())
	if err != nil {
		return nil, err
	}
	blob := decodeBlob(stub, data)
	if blob == nil {
		r.lose(stub, p.key(), wasChanged)
	}
	return blob, nil
}

const wasChanged = "has been overwritten or changed"

func (r *reader) lose(stub *storage.Blob, key, what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spoiled[key] = true
	if !r.excused[stub.ID] {
		r.unsound[stub.ID] = true
		r.losses[key] = what
	}
}

// loadHead is load for a caller who needs no content. It spares the download if the listing vouches for the
// pack.
func (r *reader) loadHead(stub *storage.Blob) (*storage.Blob, error) {
	if !isPacked(stub.Kind) {
		return stub, nil
	}
	if p, ok := r.packAt(addressOf(stub)); ok {
		stored, err := r.fetcher.find(r.ctx, p)
		if err != nil {
			return nil, err
		}
		if stored.isAsWritten(p) {
			return stub, nil
		}
	}
	return r.load(stub)
}

func (r *reader) find(
	kind storage.BlobKind, digest wire.Digest, load func(*storage.Blob) (*storage.Blob, error),
) (blobs []*storage.Blob, err error) {
	stubs, err := r.Reader.Blobs(kind, digest)
	if err != nil {
		return nil, err
	}
	for _, stub := range stubs {
		blob, err := load(stub)
		if err != nil {
			return nil, err
		}
		if blob != nil {
			blobs = append(blobs, blob)
		}
	}
	return blobs, nil
}

func (r *reader) Blobs(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	return r.find(kind, digest, r.load)
}

func (r *reader) Heads(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	return r.find(kind, digest, r.loadHead)
}

func (r *reader) Each(table storage.Table, each func(storage.Row) error) error {
	if table != storage.Blobs {
		return r.Reader.Each(table, each)
	}
	return storage.Each(r.Reader, func(stub *storage.Blob) error {
		blob, err := r.load(stub)
		if blob == nil {
			return err
		}
		return each(blob)
	})
}

// Prefetch downloads what lies close together in one request.
func (r *reader) Prefetch(wanted func(agreementHash int64) bool) error {
	parts := map[pack][]span{}
	err := storage.Each(r.Reader, func(stub *storage.Blob) error {
		if !isPacked(stub.Kind) {
			return nil
		}
		at := addressOf(stub)
		if p, ok := r.packAt(at); ok && wanted(at.agreement) {
			parts[p] = join(parts[p], at.span())
		}
		return nil
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(requestsTogether / 2) // each may hold a whole pack
	for p, spans := range parts {
		group.Go(func() error {
			for _, part := range spans {
				if err := r.fetcher.prefetch(ctx, p, part); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// join adds a span, and merges it with those that are less than a request's worth away.
func join(spans []span, next span) []span {
	const gap = 128 << 10
	spans = slices.DeleteFunc(spans, func(other span) bool {
		isNear := other.start <= next.end+gap && next.start <= other.end+gap
		if isNear {
			next = span{min(next.start, other.start), max(next.end, other.end)}
		}
		return isNear
	})
	return append(spans, next)
}
