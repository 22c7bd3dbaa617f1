package archive

import (
	"cmp"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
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

func (d Divergence) involves(id wire.Digest) bool {
	return d.Earlier == id.String() || d.Later == id.String()
}

// divergences takes a family's snapshots by age, and lists each fork and rollback
// once. The faults say what could not be compared.
func divergences(files *blobs.Store, summaries []*storage.Summary, known knownSet) ([]Divergence, wire.Faults, error) {
	w, err := walkHistory(files, summaries)
	if err != nil {
		return nil, nil, err
	}
	found, err := w.divergences(known)
	return found, w.faults, err
}

func uncomparable(summary *storage.Summary) wire.Faults {
	const message = "damage keeps snapshot %s from being compared with the others of its agreement"
	return storage.Damage(storage.HintEachSnapshot, message, summary.Snapshot)
}

// walk sorts a family's snapshots into branches. A snapshot that extends the tip
// of a branch extends the whole branch, so it is held against tips only.
type walk struct {
	*comparer
	branches []*branch
	splits   []*split
	faults   wire.Faults
}

// branch is snapshots that tell one history: its tip extends them all.
type branch struct {
	tip       *trail
	snapshots []*storage.Summary // the tip's is last
	splits    []*split
}

// split is a fork or a rollback between two branches. It stays one however far they grow.
type split struct {
	Divergence     // of the first two snapshots to show it
	earlier, later *storage.Summary
	branches       [2]*branch
	// before is the earlier snapshot's branch up to it.
	before []*storage.Summary
	// after is the later snapshot, and each since that carried the split on.
	after []*storage.Summary
}

func newWalk(files *blobs.Store) *walk { return &walk{comparer: newComparer(files)} }

// walkHistory takes a family's snapshots by age.
func walkHistory(files *blobs.Store, summaries []*storage.Summary) (*walk, error) {
	w := newWalk(files)
	if len(summaries) < 2 {
		return w, nil
	}
	for _, summary := range summaries {
		next, err := files.Snapshot(summary.Snapshot)
		if err == nil {
			err = w.add(next, summary)
		}
		if wire.IsVerdict(err) {
			w.faults = append(w.faults, uncomparable(summary)...)
		} else if err != nil {
			return nil, err
		}
	}
	return w, nil
}

// parting is how a snapshot departs from the tip of a branch.
type parting struct {
	Divergence
	from *branch
}

// add takes the snapshots by age.
func (w *walk) add(snapshot *blobs.Snapshot, summary *storage.Summary) error {
	next := newTrail(snapshot)
	var extended []*branch
	var partings []parting
	for _, b := range w.branches {
		if !b.tip.isRelated(next) {
			continue
		}
		d, err := diverge(b.tip, next)
		if err != nil {
			return err
		}
		if d == nil {
			extended = append(extended, b)
		} else {
			partings = append(partings, parting{*d, b})
		}
	}
	own := w.join(extended)
	w.notePartings(own, summary, partings)
	own.tip = next
	own.snapshots = append(own.snapshots, summary)
	return nil
}

// join makes one branch of those that a snapshot extends, or starts one.
func (w *walk) join(extended []*branch) *branch {
	if len(extended) == 0 {
		w.branches = append(w.branches, new(branch))
		return w.branches[len(w.branches)-1]
	}
	own := extended[0]
	for _, other := range extended[1:] {
		own.snapshots = append(own.snapshots, other.snapshots...)
		w.branches = slices.DeleteFunc(w.branches, func(b *branch) bool { return b == other })
		own.splits = append(own.splits, other.splits...)
		for _, s := range other.splits {
			s.branches[slices.Index(s.branches[:], other)] = own
		}
	}
	return own
}

// notePartings starts a split for each parting that does not carry one on.
func (w *walk) notePartings(own *branch, summary *storage.Summary, partings []parting) {
	if len(partings) == 0 {
		return
	}
	listed := own.splitsByKey()
	// A snapshot that only rolls a branch back is still on that branch's side of a fork.
	inherited := map[splitKey]*split{}
	for _, p := range partings {
		if p.Relation == verify.Rollback {
			maps.Copy(inherited, p.from.splitsByKey())
		}
	}
	for _, p := range partings {
		key := splitKey{p.from, p.Relation}
		s := listed[key]
		if p.Relation == verify.Fork {
			s = cmp.Or(s, inherited[key])
		}
		if s == nil {
			before := slices.Clip(p.from.snapshots)
			s = &split{Divergence: p.Divergence, earlier: before[len(before)-1], later: summary, before: before}
			s.branches = [2]*branch{p.from, own}
			w.splits = append(w.splits, s)
			own.splits = append(own.splits, s)
			p.from.splits = append(p.from.splits, s)
		}
		s.after = append(s.after, summary)
	}
}

// splitKey tells the splits of one branch apart.
type splitKey struct {
	other    *branch
	relation verify.Relation
}

func (b *branch) splitsByKey() map[splitKey]*split {
	splits := map[splitKey]*split{}
	for _, s := range slices.Backward(b.splits) {
		side := slices.Index(s.branches[:], b)
		splits[splitKey{s.branches[1-side], s.Relation}] = s
	}
	return splits
}

// divergences lists the splits, and marks those that are acknowledged.
func (w *walk) divergences(known knownSet) (found []Divergence, err error) {
	acknowledged, err := w.acknowledged(known)
	for _, s := range w.splits {
		d := s.Divergence
		d.Known = acknowledged[s]
		found = append(found, d)
	}
	return found, err
}

// sides returns the snapshots that may show the split: any two that do are one from each.
func (s *split) sides() [2][]*storage.Summary {
	if s.Relation == verify.Rollback { // its branches may have joined again
		return [2][]*storage.Summary{s.before, s.after}
	}
	return [2][]*storage.Summary{s.branches[0].snapshots, s.branches[1].snapshots}
}

// isShownBy reports whether some snapshots of each side are enough to show a split.
// It is false where damage keeps it from telling.
func (w *walk) isShownBy(s *split, sides [2][]*storage.Summary) (bool, error) {
	if len(sides[0]) == 0 || len(sides[1]) == 0 {
		return false, nil
	}
	if slices.Contains(sides[0], s.earlier) && slices.Contains(sides[1], s.later) {
		return true, nil
	}
	// If any two show it, these do.
	a, b := slices.MaxFunc(sides[0], storage.ByAge), slices.MinFunc(sides[1], storage.ByAge)
	if s.Relation == verify.Fork {
		a, b = slices.MaxFunc(sides[0], byExtent), slices.MaxFunc(sides[1], byExtent)
	}
	d, err := w.compare(a, b)
	_, err = storage.Split(err)
	return d != nil && d.Relation == s.Relation, err
}

// newSplits returns those that it takes a new snapshot to show.
func (w *walk) newSplits(isNew func(*storage.Summary) bool) (splits []*split, err error) {
	for _, s := range w.splits {
		sides := s.sides()
		shown, err := w.isShownBy(s, [2][]*storage.Summary{without(sides[0], isNew), without(sides[1], isNew)})
		if err != nil {
			return nil, err
		}
		if !shown {
			splits = append(splits, s)
		}
	}
	return splits, nil
}

// newestProof returns a fork as the newest snapshot of each side shows it, of those that are not dropped.
// It returns the split as it is listed if they do not show it.
func (w *walk) newestProof(s *split, drop func(*storage.Summary) bool) (Divergence, error) {
	a, b := without(s.sides()[0], drop), without(s.sides()[1], drop)
	if s.Relation != verify.Fork || len(a) == 0 || len(b) == 0 {
		return s.Divergence, nil
	}
	d, err := w.compare(slices.MaxFunc(a, byExtent), slices.MaxFunc(b, byExtent))
	if d == nil || d.Relation != verify.Fork {
		return s.Divergence, err
	}
	return *d, nil
}

// byExtent orders the snapshots of one branch by how much they hold.
func byExtent(a, b *storage.Summary) int {
	return cmp.Or(cmp.Compare(a.Records, b.Records), storage.ByAge(a, b))
}

func without(summaries []*storage.Summary, drop func(*storage.Summary) bool) []*storage.Summary {
	return slices.DeleteFunc(slices.Clone(summaries), drop)
}
