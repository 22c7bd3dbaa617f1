package s3

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// span is some bytes of a pack or a file.
type span struct{ start, end int64 }

func (s span) covers(other span) bool { return s.start <= other.start && other.end <= s.end }

// spill keeps bytes out of memory, in a file that vanishes with it. It is safe
// for concurrent use.
type spill struct {
	mu   sync.Mutex
	file *os.File
	size int64
}

func (s *spill) add(data []byte) (span, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.file == nil {
		s.file, err = files.CreateNameless(spoolFolder())
	}
	if err == nil {
		_, err = s.file.WriteAt(data, s.size)
	}
	if err != nil {
		return span{}, explainTemporary(err)
	}
	s.size += int64(len(data))
	return span{s.size - int64(len(data)), s.size}, nil
}

func (s *spill) read(at span) ([]byte, error) {
	data := make([]byte, at.end-at.start)
	_, err := s.file.ReadAt(data, at.start)
	return data, err
}

func (s *spill) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// fetcher downloads parts of packs, and keeps them. It is safe for concurrent use.
type fetcher struct {
	bucket *objects.Bucket
	spill  spill

	mu    sync.Mutex
	packs map[string]*storedPack // by key; nil until they are listed
}

// storedPack is a pack as the bucket has it.
type storedPack struct {
	objects.Object
	exists bool

	mu      sync.Mutex
	fetched []extent
	misses  int
}

// extent is a part of a pack, and where it starts in the spill.
type extent struct {
	span
	spilled int64
}

// isAsWritten reports whether the listing shows the pack unchanged. If not, the pack may still be intact.
func (s *storedPack) isAsWritten(p pack) bool {
	return s.exists && s.Size == p.Size && s.ETag == p.ETag && p.ETag != ""
}

func (f *fetcher) find(ctx context.Context, p pack) (*storedPack, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.packs == nil {
		listed, err := f.bucket.List(ctx, packFolder)
		if err != nil {
			return nil, err
		}
		f.packs = map[string]*storedPack{}
		for key, object := range listed {
			f.packs[key] = &storedPack{Object: object, exists: !object.Erased}
		}
	}
	if f.packs[p.key()] == nil { // it may be newer than the listing
		object, exists, err := f.bucket.Find(ctx, p.key())
		if err != nil {
			return nil, err
		}
		f.packs[p.key()] = &storedPack{Object: object, exists: exists && !object.Erased}
	}
	return f.packs[p.key()], nil
}

// created takes note of a pack that has just been written.
func (f *fetcher) created(object objects.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.packs != nil {
		f.packs[object.Key] = &storedPack{Object: object, exists: true}
	}
}

// read returns no bytes if the bucket does not have them.
func (f *fetcher) read(ctx context.Context, stored *storedPack, p pack, want span) ([]byte, error) {
	have, err := f.fetch(ctx, stored, want, func() span { return stored.window(p, want) })
	if have == nil {
		return nil, err
	}
	start := have.spilled + want.start - have.start
	return f.spill.read(span{start, start + want.end - want.start})
}

func (f *fetcher) prefetch(ctx context.Context, p pack, want span) error {
	stored, err := f.find(ctx, p)
	if err == nil {
		_, err = f.fetch(ctx, stored, want, func() span { return want })
	}
	return err
}

// fetch returns an extent that covers some bytes, or nil if the bucket does not have them.
func (f *fetcher) fetch(ctx context.Context, stored *storedPack, want span, window func() span) (*extent, error) {
	if !stored.exists || want.end > stored.Size {
		return nil, nil
	}
	stored.mu.Lock()
	defer stored.mu.Unlock()
	if i := slices.IndexFunc(stored.fetched, func(e extent) bool { return e.covers(want) }); i >= 0 {
		return new(stored.fetched[i]), nil
	}
	part := window()
	data, err := f.bucket.Read(ctx, stored.Object, part.start, part.end-part.start)
	if err != nil {
		return nil, err
	}
	spilled, err := f.spill.add(data)
	if err != nil {
		return nil, err
	}
	stored.fetched = append(stored.fetched, extent{part, spilled.start})
	return &extent{part, spilled.start}, nil
}

// What is downloaded with a blob that is not at hand.
const frontWindow = 1 << 20

var fileWindows = []int64{16 << 10, 64 << 10, 1 << 20, packBytes}

// window returns the span to download. It widens with each miss among a pack's files. So one agreement
// costs few bytes, and all of them few requests. Manifests are small, and mostly all needed.
func (s *storedPack) window(p pack, want span) span {
	size, within := int64(frontWindow), span{0, p.Front}
	if !within.covers(want) {
		size, within = fileWindows[min(s.misses, len(fileWindows)-1)], span{p.Front, p.Size}
		s.misses++
	}
	start := max(want.start-want.start%size, within.start)
	end := min(want.start-want.start%size+size, within.end, s.Size)
	return span{min(start, want.start), max(end, want.end)}
}
