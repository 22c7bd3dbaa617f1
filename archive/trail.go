package archive

import (
	"bytes"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/archive/internal/shelf"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// trail is a stored snapshot, ready to be compared.
type trail struct {
	*shelf.Snapshot
	// lastHashed is the last segment hashed of each log. Neighbours in time mostly
	// need the same one.
	lastHashed map[wire.Section]hashedSegment
}

type hashedSegment struct {
	number int
	lines  []wire.Digest
}

func newTrail(s *shelf.Snapshot) *trail { return &trail{s, map[wire.Section]hashedSegment{}} }

// extends reports whether a later snapshot has the very bytes of an earlier one's
// receipt and logs, and perhaps more lines. It is the usual way to be consistent,
// and needs no line parsed.
func extends(earlier, later *shelf.Snapshot) (bool, error) {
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
		token, err := t.File(wire.ReceiptPath)
		if err != nil {
			return history.Result{}, err
		}
		receipt, err := wire.ParseEnvelope(string(token))
		if err != nil {
			return history.Result{}, record.Lost(wire.ReceiptPath)
		}
		trails = append(trails, history.Trail{Manifest: t.Body, Receipt: receipt.Digest, Lines: func(log wire.Section, number int) ([]wire.Digest, error) {
			return lines(t, log, number)
		}})
	}
	return history.Compare(trails[0], trails[1])
}

// bytesOfLines takes two lines to be the same only if their bytes are.
func (t *trail) bytesOfLines(log wire.Section, number int) ([]wire.Digest, error) {
	if t.lastHashed[log].number == number {
		return t.lastHashed[log].lines, nil
	}
	segment, err := t.File(log.Path(number))
	if err != nil {
		return nil, err
	}
	hashed := hashedSegment{number: number}
	for line := range bytes.Lines(segment) {
		hashed.lines = append(hashed.lines, wire.DigestOf(line))
	}
	t.lastHashed[log] = hashed
	return hashed.lines, nil
}

// recordsOfLines is the format's rule, under which a line may be signed or spaced anew.
func (t *trail) recordsOfLines(log wire.Section, number int) ([]wire.Digest, error) {
	segment, err := t.File(log.Path(number))
	if err != nil {
		return nil, err
	}
	lines, err := history.LinesOf(log, segment)
	if err != nil {
		return nil, record.Lost(log.Path(number))
	}
	return lines, nil
}
