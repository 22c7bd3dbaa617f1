package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Walk sorts related snapshots into branches. A snapshot that extends the tip of a
// branch extends the whole branch, so it is compared with tips only.
type Walk struct {
	// Summaries is what [WalkAll] was given.
	Summaries []*storage.Summary
	// Splits has each fork and rollback once.
	Splits []*Split
	// Faults names the snapshots that damage kept from being compared.
	Faults wire.Faults

	files *blobs.Store
	// recent and results spare [Walk.Compare] from reading a snapshot or comparing a pair again.
	recent   *simplelru.LRU[wire.Digest, *Lines]
	results  map[[2]wire.Digest]*types.Divergence
	branches []*branch
}

// branch is snapshots that tell one history: its tip extends them all.
type branch struct {
	tip       *Lines
	snapshots []*storage.Summary // the tip's is last
	splits    []*Split
}

// NewWalk starts with no snapshots.
func NewWalk(files *blobs.Store) *Walk {
	const maxSnapshots = 256
	recent, _ := simplelru.NewLRU[wire.Digest, *Lines](maxSnapshots, nil)
	return &Walk{files: files, recent: recent, results: map[[2]wire.Digest]*types.Divergence{}}
}

// WalkAll takes related snapshots by age.
func WalkAll(files *blobs.Store, summaries []*storage.Summary) (*Walk, error) {
	w := NewWalk(files)
	w.Summaries = summaries
	if len(summaries) < 2 {
		return w, nil
	}
	for _, summary := range summaries {
		next, err := files.Snapshot(summary.Snapshot)
		if err == nil {
			err = w.Add(next, summary)
		}
		if wire.IsVerdict(err) {
			w.Faults = append(w.Faults, Uncomparable(summary)...)
		} else if err != nil {
			return nil, err
		}
	}
	return w, nil
}

// Walk goes through all the set's snapshots.
func (r *Related) Walk(rows storage.Reader, files *blobs.Store) (*Walk, error) {
	summaries, err := r.Summaries(rows)
	if err != nil {
		return nil, err
	}
	return WalkAll(files, summaries)
}

// Involving picks the divergences in which one of the summaries has a part.
func Involving(summaries []*storage.Summary, found []types.Divergence) []types.Divergence {
	if len(found) == 0 {
		return nil
	}
	ids := map[string]bool{}
	for _, summary := range summaries {
		ids[summary.Snapshot.String()] = true
	}
	return slices.DeleteFunc(slices.Clone(found), func(d types.Divergence) bool { return !ids[d.Earlier] && !ids[d.Later] })
}

// Uncomparable is the fault of a snapshot that cannot be compared.
func Uncomparable(summary *storage.Summary) wire.Faults {
	const message = "damage keeps snapshot %s from being compared with the others of its agreement"
	return storage.Damage(storage.HintEachSnapshot, message, summary.Snapshot)
}

// tipDivergence is how a snapshot diverges from the tip of a branch.
type tipDivergence struct {
	types.Divergence
	from *branch
}

// Add takes the next snapshot by age.
func (w *Walk) Add(snapshot *blobs.Snapshot, summary *storage.Summary) error {
	next := NewLines(snapshot)
	var extended []*branch
	var diverged []tipDivergence
	for _, b := range w.branches {
		if !history.Related(b.tip.snapshot.Body, snapshot.Body) {
			continue
		}
		d, err := Compare(b.tip, next)
		if err != nil {
			return err
		}
		if d == nil {
			extended = append(extended, b)
		} else {
			diverged = append(diverged, tipDivergence{*d, b})
		}
	}
	own := w.join(extended)
	own.tip = next
	if len(diverged) > 0 {
		w.noteSplits(own, summary, diverged)
	}
	own.snapshots = append(own.snapshots, summary)
	return nil
}

// join makes one branch of those that a snapshot extends, or starts one.
func (w *Walk) join(extended []*branch) *branch {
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

// noteSplits starts a split for each divergence that does not carry one on.
func (w *Walk) noteSplits(own *branch, summary *storage.Summary, diverged []tipDivergence) {
	listed := own.splitsByKey()
	// A snapshot that only rolls a branch back is still on that branch's side of a fork.
	inherited := map[splitKey]*Split{}
	for _, d := range diverged {
		if d.Relation == verify.Rollback {
			maps.Copy(inherited, d.from.splitsByKey())
		}
	}
	for _, d := range diverged {
		key := splitKey{d.from, d.Relation}
		s := listed[key]
		if d.Relation == verify.Fork {
			s = cmp.Or(s, inherited[key])
		}
		if s == nil {
			before := slices.Clip(d.from.snapshots)
			s = &Split{Divergence: d.Divergence, Earlier: before[len(before)-1], Later: summary, before: before}
			s.branches, s.CaseID = [2]*branch{d.from, own}, w.caseID(own.tip.snapshot.Body, d.Divergence)
			w.Splits = append(w.Splits, s)
			own.splits = append(own.splits, s)
			d.from.splits = append(d.from.splits, s)
		}
		s.after = append(s.after, summary)
	}
}

// splitKey tells the splits of one branch apart.
type splitKey struct {
	other    *branch
	relation verify.Relation
}

func (b *branch) splitsByKey() map[splitKey]*Split {
	splits := map[splitKey]*Split{}
	for _, s := range slices.Backward(b.splits) {
		side := slices.Index(s.branches[:], b)
		splits[splitKey{s.branches[1-side], s.Divergence.Relation}] = s
	}
	return splits
}

// Divergences lists the splits, and marks those whose case is closed.
func (w *Walk) Divergences(book *cases.Book) (found []types.Divergence, err error) {
	standings, err := w.Standings(book)
	if err != nil {
		return nil, err
	}
	for _, s := range w.Splits {
		d := s.Divergence
		d.Known = !standings[s].IsOpen()
		found = append(found, d)
	}
	return found, nil
}
