package archive

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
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

// related returns every sound summary of an agreement or its offer, oldest row first.
func (r *reader) related(s stated) ([]*summaryRow, error) {
	clause, args := s.relatives()
	return all[summaryRow](r, clause+" ORDER BY +id", args...)
}

func (s stated) relatives() (clause string, args []any) {
	return "WHERE agreement_id = ? AND origin = ? AND service_id = ? OR offer_digest = ?", []any{s.agreement, s.origin, s.service, s.offer.String()}
}

// countLostRelatives counts the imported snapshots that only a damaged summary ties to s.
func (r *reader) countLostRelatives(s stated, sound []*summaryRow) (lost int, err error) {
	ids := map[wire.Digest]bool{}
	clause, args := s.relatives()
	err = r.tolerate(new(summaryRow).table(), sqlite.Each(r.ctx, r.q, func(rows *sql.Rows) error {
		var text string
		err := rows.Scan(&text)
		if id, malformed := wire.Parse[wire.Digest](text); malformed == nil {
			ids[id] = true
		}
		return err
	}, "SELECT coalesce(snapshot_id, '') FROM summaries "+clause, args...))
	for _, summary := range sound {
		delete(ids, summary.snapshot)
	}
	for id := range ids {
		e, failure := r.entry(id)
		if err = cmp.Or(err, failure); e.imported != nil && e.summary == nil {
			lost++
		}
	}
	return lost, err
}

// families groups the snapshots that are joined by an agreement or an offer.
// It takes them in [inOrder], and sorts each group by age.
func families(summaries []*summaryRow) (groups [][]*summaryRow) {
	parent := make([]int, len(summaries))
	root := func(i int) int {
		for parent[i] != i {
			i = parent[i]
		}
		return i
	}
	byOffer := map[wire.Digest]int{}
	for i, s := range summaries {
		if parent[i] = i; i > 0 && summaries[i-1].agreementKey == s.agreementKey {
			parent[i] = root(i - 1)
		}
		if other, seen := byOffer[s.offer]; seen {
			a, b := root(i), root(other)
			parent[max(a, b)] = min(a, b)
		}
		byOffer[s.offer] = i
	}
	byRoot := map[int][]*summaryRow{}
	for i, s := range summaries {
		byRoot[root(i)] = append(byRoot[root(i)], s)
	}
	for _, first := range slices.Sorted(maps.Keys(byRoot)) {
		groups = append(groups, slices.SortedFunc(slices.Values(byRoot[first]), byAge))
	}
	return groups
}

// trail is a stored snapshot, ready to be compared.
type trail struct {
	stored
	receipt wire.Digest
	// lastHashed is the last segment hashed of each log. Neighbours in time mostly
	// need the same one.
	lastHashed map[wire.Section]hashedSegment
}

type hashedSegment struct {
	number int
	lines  []wire.Digest
}

func (r *reader) trail(id wire.Digest) (*trail, error) {
	s, err := r.snapshot(id)
	if err != nil {
		return nil, err
	}
	token, err := s.file(wire.ReceiptPath)
	if err != nil {
		return nil, err
	}
	receipt, err := wire.ParseEnvelope(string(token))
	if err != nil {
		return nil, lost(wire.ReceiptPath)
	}
	return &trail{s, receipt.Digest, map[wire.Section]hashedSegment{}}, nil
}

// byBytes takes two lines to be the same only if their bytes are.
func (t *trail) byBytes() history.Trail {
	return history.Trail{Manifest: t.Body, Receipt: t.receipt, Lines: func(log wire.Section, number int) ([]wire.Digest, error) {
		if t.lastHashed[log].number != number {
			segment, err := t.file(log.Path(number))
			if err != nil {
				return nil, err
			}
			hashed := hashedSegment{number: number}
			for line := range bytes.Lines(segment) {
				hashed.lines = append(hashed.lines, wire.DigestOf(line))
			}
			t.lastHashed[log] = hashed
		}
		return t.lastHashed[log].lines, nil
	}}
}

// byRecords is the format's rule, under which a line may be signed or spaced anew.
func (t *trail) byRecords() history.Trail {
	return history.Trail{Manifest: t.Body, Receipt: t.receipt, Lines: func(log wire.Section, number int) ([]wire.Digest, error) {
		segment, err := t.file(log.Path(number))
		if err != nil {
			return nil, err
		}
		lines, err := history.LinesOf(log, segment)
		if err != nil {
			return nil, lost(log.Path(number))
		}
		return lines, nil
	}}
}

// diverge returns nil for two snapshots that are consistent.
func diverge(earlier, later *trail) (*Divergence, error) {
	// Equal bytes are equal records, so only a seeming fork needs lines parsed.
	result, err := history.Compare(earlier.byBytes(), later.byBytes())
	if err == nil && result.Relation == history.Fork {
		result, err = history.Compare(earlier.byRecords(), later.byRecords())
	}
	if err != nil || result.Relation == history.Consistent {
		return nil, err
	}
	return &Divergence{Relation: verify.Relation(result.Relation), Earlier: earlier.Digest.String(), Later: later.Digest.String(), Member: result.Member, Line: result.Line}, nil
}

func isFault(err error) bool {
	_, ok := errors.AsType[wire.Faults](err)
	return ok
}

// divergences walks a family from its oldest snapshot. A snapshot that extends
// the tip of a branch extends the whole branch, so it is held against tips only.
// One that merely carries on a divergence already found is not listed again.
// The faults say what could not be compared.
func (r *reader) divergences(family []*summaryRow, known knownSet) (found []Divergence, faults wire.Faults, err error) {
	if len(family) < 2 {
		return nil, nil, nil
	}
	w := walk{known: known, listed: map[parting]int{}}
	numbers := map[string]int64{}
	for _, summary := range family {
		numbers[summary.snapshot.String()] = summary.number
		next, err := r.trail(summary.snapshot)
		if err == nil {
			err = w.add(next)
		}
		if isFault(err) {
			faults = append(faults, damage(hintEachSnapshot, "damage keeps snapshot %s from being compared with the others of its agreement", summary.snapshot)...)
		} else if err != nil {
			return nil, nil, err
		}
	}
	// An id must not excuse a departure that arrives after it was listed, so the
	// earlier snapshot counts only if it was the second to be imported.
	for i, d := range w.found {
		w.found[i].Known = d.Known || known[d.Earlier] && numbers[d.Earlier] > numbers[d.Later]
	}
	return w.found, faults, nil
}

type walk struct {
	known    knownSet
	branches []*branch
	found    []Divergence
	listed   map[parting]int // places in found
}

type branch struct{ tip *trail }

type parting struct {
	from     string
	branch   *branch
	relation verify.Relation
}

func (w *walk) add(next *trail) error {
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
		} else {
			others, partings = append(others, b), append(partings, *d)
		}
	}
	own = cmp.Or(own, new(branch))
	own.tip, w.branches = next, append(others, own)
	for _, d := range partings {
		key := parting{d.Earlier, own, d.Relation}
		if _, listed := w.listed[key]; !listed {
			w.listed[key], w.found = len(w.found), append(w.found, d)
		}
		first := &w.found[w.listed[key]]
		first.Known = first.Known || w.known[d.Later]
	}
	return nil
}

// compareWithOthers holds a snapshot that is now in the archive against each
// other one of its agreement or offer.
func (a *Archive) compareWithOthers(ctx context.Context, in *incoming, known knownSet) error {
	r, err := newReader(ctx, a.db)
	if err != nil {
		return err
	}
	family, err := r.related(in.stated)
	if err == nil {
		in.Uncompared, err = r.countLostRelatives(in.stated, family)
	}
	slices.SortFunc(family, byAge)
	if family = slices.CompactFunc(family, func(a, b *summaryRow) bool { return a.snapshot == b.snapshot }); err != nil || len(family) < 2 {
		return err
	}
	own, err := r.trail(in.id)
	if err != nil {
		return err
	}
	var passedOwn bool
	for _, summary := range family {
		if summary.snapshot == in.id {
			passedOwn = true
			continue
		}
		var d *Divergence
		other, err := r.trail(summary.snapshot)
		if err == nil && passedOwn {
			d, err = diverge(own, other)
		} else if err == nil {
			d, err = diverge(other, own)
		}
		switch {
		case isFault(err):
			in.Uncompared++
			continue
		case err != nil:
			return err
		case d != nil:
			in.Divergences = append(in.Divergences, *d)
		}
		in.Compared++
	}
	if len(in.Divergences) == 0 || len(known) == 0 {
		return nil
	}
	listed, faults, err := r.divergences(family, known)
	allKnown := len(faults) == 0 && in.Uncompared == 0 && !slices.ContainsFunc(listed, func(d Divergence) bool { return !d.Known })
	for i := range in.Divergences {
		in.Divergences[i].Known = allKnown
	}
	return err
}
