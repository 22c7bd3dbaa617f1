package archive

import (
	"cmp"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/archive/internal/shelf"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Divergence is a fork or a rollback. The two snapshots together are its proof.
type Divergence struct {
	Relation verify.Relation `json:"relation"`
	Earlier  string          `json:"earlier"` // a snapshot id
	Later    string          `json:"later"`
	// Member and Line are where the two first part. Line is 0 for the receipt.
	Member string `json:"member"`
	Line   int    `json:"line"`
	// Known says that it has been acknowledged.
	Known bool `json:"known"`
}

// knownSet holds acknowledged snapshot ids.
type knownSet map[string]bool

func parseKnown(ids []string) (knownSet, error) {
	known := knownSet{}
	for _, id := range ids {
		if _, err := wire.Parse[wire.Digest](id); err != nil {
			return nil, fmt.Errorf("the known snapshot id %w", err)
		}
		known[id] = true
	}
	return known, nil
}

func (d Divergence) involves(id wire.Digest) bool {
	return d.Earlier == id.String() || d.Later == id.String()
}

// divergences walks a family from its oldest snapshot. A snapshot that extends
// the tip of a branch extends the whole branch, so it is held against tips only.
// One that merely carries on a divergence already found is not listed again.
// The faults say what could not be compared.
func divergences(files *shelf.Shelf, summaries []*record.Summary, known knownSet) (found []Divergence, faults wire.Faults, err error) {
	if len(summaries) < 2 {
		return nil, nil, nil
	}
	w := newWalk(known)
	for _, summary := range summaries {
		next, err := files.Snapshot(summary.Snapshot)
		if err == nil {
			err = w.add(newTrail(next), summary.Number)
		}
		if wire.IsVerdict(err) {
			faults = append(faults, uncomparable(summary)...)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return w.result(), faults, nil
}

func uncomparable(summary *record.Summary) wire.Faults {
	return record.Damage(record.HintEachSnapshot, "damage keeps snapshot %s from being compared with the others of its agreement", summary.Snapshot)
}

type walk struct {
	known    knownSet
	branches []*branch
	found    []Divergence
	listed   map[parting]int  // places in found
	numbers  map[string]int64 // of the imports, by snapshot id
}

type branch struct{ tip *trail }

type parting struct {
	from     string
	branch   *branch
	relation verify.Relation
}

func newWalk(known knownSet) *walk {
	return &walk{known: known, listed: map[parting]int{}, numbers: map[string]int64{}}
}

// add takes the snapshots by age.
func (w *walk) add(next *trail, number int64) error {
	w.numbers[next.Digest.String()] = number
	var own *branch
	var others []*branch
	var partings []Divergence
	for _, b := range w.branches {
		if !history.Related(b.tip.Body, next.Body) {
			others = append(others, b)
			continue
		}
		d, err := diverge(b.tip, next)
		if err != nil {
			return err
		}
		if d == nil {
			own = cmp.Or(own, b) // branches that it extends become one
			continue
		}
		others = append(others, b)
		partings = append(partings, *d)
	}
	own = cmp.Or(own, new(branch))
	own.tip = next
	w.branches = append(others, own)
	for _, d := range partings {
		key := parting{d.Earlier, own, d.Relation}
		if _, listed := w.listed[key]; !listed {
			w.listed[key] = len(w.found)
			w.found = append(w.found, d)
		}
		first := &w.found[w.listed[key]]
		first.Known = first.Known || w.known[d.Later]
	}
	return nil
}

func (w *walk) result() []Divergence {
	// An id must not excuse a departure that arrives after it was listed, so the
	// earlier snapshot counts only if it was the second to be imported.
	for i, d := range w.found {
		w.found[i].Known = d.Known || w.known[d.Earlier] && w.numbers[d.Earlier] > w.numbers[d.Later]
	}
	return w.found
}
