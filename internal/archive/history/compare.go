package history

import (
	"bytes"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Lines is a stored snapshot with the digests of its lines. It keeps what it has
// read, since the tip of a branch is compared many times.
type Lines struct {
	snapshot *blobs.Snapshot
	receipt  wire.Digest // zero until it is needed
	// hashed and parsed have the line digests of the segments that were needed.
	hashed, parsed map[wire.Place][]wire.Digest
}

// NewLines reads nothing yet.
func NewLines(s *blobs.Snapshot) *Lines {
	return &Lines{snapshot: s, hashed: map[wire.Place][]wire.Digest{}, parsed: map[wire.Place][]wire.Digest{}}
}

// Compare takes any two related snapshots in either order, and returns nil if they are consistent.
func (w *Walk) Compare(a, b *storage.Summary) (*types.Divergence, error) {
	if storage.ByAge(a, b) > 0 {
		a, b = b, a
	}
	pair := [2]wire.Digest{a.Snapshot, b.Snapshot}
	if d, compared := w.results[pair]; compared {
		return d, nil
	}
	earlier, err := w.lines(a.Snapshot)
	if err != nil {
		return nil, err
	}
	later, err := w.lines(b.Snapshot)
	if err != nil {
		return nil, err
	}
	d, err := Compare(earlier, later)
	if err == nil {
		w.results[pair] = d
	}
	return d, err
}

func (w *Walk) lines(id wire.Digest) (*Lines, error) {
	if lines, ok := w.recent.Get(id); ok {
		return lines, nil
	}
	s, err := w.files.Snapshot(id)
	if err != nil {
		return nil, err
	}
	lines := NewLines(s)
	w.recent.Add(id, lines)
	return lines, nil
}

// Extends reports whether a later snapshot has the very bytes of an earlier one's
// receipt and logs, and perhaps more lines. It is the usual way to be consistent,
// and needs no line parsed.
func Extends(earlier, later *blobs.Snapshot) (bool, error) {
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

// Compare takes two snapshots by age, and returns nil if they are consistent.
func Compare(earlier, later *Lines) (*types.Divergence, error) {
	if extended, err := Extends(earlier.snapshot, later.snapshot); extended || err != nil {
		return nil, err
	}
	// Equal bytes are equal records, so only a seeming fork needs lines parsed.
	result, err := compareBy(earlier, later, (*Lines).byBytes)
	if err == nil && result.Relation == history.Fork {
		result, err = compareBy(earlier, later, (*Lines).ByRecords)
	}
	if err != nil || result.Relation == history.Consistent {
		return nil, err
	}
	return &types.Divergence{
		Relation: verify.Relation(result.Relation), Member: result.Member, Line: result.Line,
		Earlier: earlier.snapshot.Digest.String(), Later: later.snapshot.Digest.String(),
	}, nil
}

type digester func(l *Lines, log wire.Section, segment int) ([]wire.Digest, error)

func compareBy(earlier, later *Lines, digests digester) (history.Result, error) {
	var sides []history.Trail
	for _, l := range []*Lines{earlier, later} {
		if err := l.readReceipt(); err != nil {
			return history.Result{}, err
		}
		lines := func(log wire.Section, segment int) ([]wire.Digest, error) { return digests(l, log, segment) }
		sides = append(sides, history.Trail{Manifest: l.snapshot.Body, Receipt: l.receipt, Lines: lines})
	}
	return history.Compare(sides[0], sides[1])
}

func (l *Lines) readReceipt() error {
	if l.receipt != (wire.Digest{}) {
		return nil
	}
	token, err := l.snapshot.File(wire.ReceiptPath)
	if err != nil {
		return err
	}
	receipt, err := wire.ParseEnvelope(string(token))
	if err != nil {
		return storage.Lost(wire.ReceiptPath)
	}
	l.receipt = receipt.Digest
	return nil
}

// byBytes returns the digest of each line's bytes.
func (l *Lines) byBytes(log wire.Section, segment int) ([]wire.Digest, error) {
	place := wire.Place{Section: log, Number: segment}
	if lines, ok := l.hashed[place]; ok {
		return lines, nil
	}
	data, err := l.snapshot.File(log.Path(segment))
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		l.hashed[place] = append(l.hashed[place], wire.DigestOf(line))
	}
	return l.hashed[place], nil
}

// ByRecords returns the digest of each line's record. That is the format's rule,
// under which a line may be signed or spaced anew.
func (l *Lines) ByRecords(log wire.Section, segment int) ([]wire.Digest, error) {
	place := wire.Place{Section: log, Number: segment}
	if lines, ok := l.parsed[place]; ok {
		return lines, nil
	}
	data, err := l.snapshot.File(log.Path(segment))
	if err != nil {
		return nil, err
	}
	lines, err := history.LinesOf(log, data)
	if err != nil {
		return nil, storage.Lost(log.Path(segment))
	}
	l.parsed[place] = lines
	return lines, nil
}
