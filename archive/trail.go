package archive

import (
	"bytes"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// trail is a stored snapshot, ready to be compared. It keeps what it has read,
// since the tip of a branch is compared many times.
type trail struct {
	*blobs.Snapshot
	receipt wire.Digest // zero until it is needed
	// hashed and parsed have the line digests of the segments that were needed.
	hashed, parsed map[wire.Place][]wire.Digest
}

func newTrail(s *blobs.Snapshot) *trail {
	return &trail{Snapshot: s, hashed: map[wire.Place][]wire.Digest{}, parsed: map[wire.Place][]wire.Digest{}}
}

func (t *trail) isRelated(other *trail) bool { return history.Related(t.Body, other.Body) }

// comparer compares any two related snapshots, each pair once.
type comparer struct {
	files   *blobs.Store
	trails  *simplelru.LRU[wire.Digest, *trail]
	results map[[2]wire.Digest]*Divergence
}

func newComparer(files *blobs.Store) *comparer {
	const maxTrails = 256
	trails, _ := simplelru.NewLRU[wire.Digest, *trail](maxTrails, nil)
	return &comparer{files, trails, map[[2]wire.Digest]*Divergence{}}
}

// compare takes them in either order, and returns nil if they are consistent.
func (c *comparer) compare(a, b *storage.Summary) (*Divergence, error) {
	if storage.ByAge(a, b) > 0 {
		a, b = b, a
	}
	pair := [2]wire.Digest{a.Snapshot, b.Snapshot}
	if d, compared := c.results[pair]; compared {
		return d, nil
	}
	earlier, err := c.trail(a.Snapshot)
	if err != nil {
		return nil, err
	}
	later, err := c.trail(b.Snapshot)
	if err != nil {
		return nil, err
	}
	d, err := diverge(earlier, later)
	if err == nil {
		c.results[pair] = d
	}
	return d, err
}

func (c *comparer) trail(id wire.Digest) (*trail, error) {
	if t, ok := c.trails.Get(id); ok {
		return t, nil
	}
	s, err := c.files.Snapshot(id)
	if err != nil {
		return nil, err
	}
	t := newTrail(s)
	c.trails.Add(id, t)
	return t, nil
}

// extends reports whether a later snapshot has the very bytes of an earlier one's
// receipt and logs, and perhaps more lines. It is the usual way to be consistent,
// and needs no line parsed.
func extends(earlier, later *blobs.Snapshot) (bool, error) {
	files := make(map[string]wire.Listed, len(later.Body.Members))
	for _, listed := range later.Body.Members {
		files[listed.Path] = listed
	}
	for _, listed := range earlier.Body.Members {
		if listed.Path == wire.ReceiptPath && files[listed.Path] != listed {
			return false, nil
		}
		if files[listed.Path] == listed || !history.Compares(wire.PlaceOf(listed.Path).Section) {
			continue
		}
		if starts, err := later.StartsWith(files[listed.Path], listed); !starts {
			return false, err
		}
	}
	return true, nil
}

// diverge takes two snapshots by age, and returns nil if they are consistent.
func diverge(earlier, later *trail) (*Divergence, error) {
	if extended, err := extends(earlier.Snapshot, later.Snapshot); extended || err != nil {
		return nil, err
	}
	// Equal bytes are equal records, so only a seeming fork needs lines parsed.
	result, err := compareBy(earlier, later, (*trail).bytesOfLines)
	if err == nil && result.Relation == history.Fork {
		result, err = compareBy(earlier, later, (*trail).recordsOfLines)
	}
	if err != nil || result.Relation == history.Consistent {
		return nil, err
	}
	return &Divergence{
		Relation: verify.Relation(result.Relation), Earlier: earlier.Digest.String(), Later: later.Digest.String(), Member: result.Member, Line: result.Line,
	}, nil
}

func compareBy(earlier, later *trail, lines func(*trail, wire.Section, int) ([]wire.Digest, error)) (history.Result, error) {
	var trails []history.Trail
	for _, t := range []*trail{earlier, later} {
		if err := t.readReceipt(); err != nil {
			return history.Result{}, err
		}
		trails = append(trails, history.Trail{Manifest: t.Body, Receipt: t.receipt, Lines: func(log wire.Section, number int) ([]wire.Digest, error) {
			return lines(t, log, number)
		}})
	}
	return history.Compare(trails[0], trails[1])
}

func (t *trail) readReceipt() error {
	if t.receipt != (wire.Digest{}) {
		return nil
	}
	token, err := t.File(wire.ReceiptPath)
	if err != nil {
		return err
	}
	receipt, err := wire.ParseEnvelope(string(token))
	if err != nil {
		return storage.Lost(wire.ReceiptPath)
	}
	t.receipt = receipt.Digest
	return nil
}

// bytesOfLines takes two lines to be the same only if their bytes are.
func (t *trail) bytesOfLines(log wire.Section, number int) ([]wire.Digest, error) {
	place := wire.Place{Section: log, Number: number}
	if lines, ok := t.hashed[place]; ok {
		return lines, nil
	}
	segment, err := t.File(log.Path(number))
	if err != nil {
		return nil, err
	}
	var lines []wire.Digest
	for line := range bytes.Lines(segment) {
		lines = append(lines, wire.DigestOf(line))
	}
	t.hashed[place] = lines
	return lines, nil
}

// recordsOfLines is the format's rule, under which a line may be signed or spaced anew.
func (t *trail) recordsOfLines(log wire.Section, number int) ([]wire.Digest, error) {
	place := wire.Place{Section: log, Number: number}
	if lines, ok := t.parsed[place]; ok {
		return lines, nil
	}
	segment, err := t.File(log.Path(number))
	if err != nil {
		return nil, err
	}
	lines, err := history.LinesOf(log, segment)
	if err != nil {
		return nil, storage.Lost(log.Path(number))
	}
	t.parsed[place] = lines
	return lines, nil
}
