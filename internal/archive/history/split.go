package history

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Split is a fork or a rollback between two branches. It stays one however far they grow.
type Split struct {
	// Divergence is between Earlier and Later, the first two snapshots to show it.
	Divergence     types.Divergence
	Earlier, Later *storage.Summary
	CaseID         string

	branches [2]*branch
	// before is the earlier snapshot's branch up to it.
	before []*storage.Summary
	// after is the later snapshot, and each since that carried the split on.
	after []*storage.Summary
}

// sides is the snapshots that may show a split: any two that do are one from each.
type sides [2][]*storage.Summary

func (s *Split) sides() sides {
	if s.Divergence.Relation == verify.Rollback { // its branches may have joined again
		return sides{s.before, s.after}
	}
	return sides{s.branches[0].snapshots, s.branches[1].snapshots}
}

func (s sides) without(drop func(*storage.Summary) bool) sides {
	return sides{Without(s[0], drop), Without(s[1], drop)}
}

// isShownBy reports whether some snapshots of each side are enough to show a split.
// It is false where damage keeps it from telling.
func (w *Walk) isShownBy(s *Split, some sides) (bool, error) {
	if len(some[0]) == 0 || len(some[1]) == 0 {
		return false, nil
	}
	if slices.Contains(some[0], s.Earlier) && slices.Contains(some[1], s.Later) {
		return true, nil
	}
	// If any two show it, these do.
	a, b := slices.MaxFunc(some[0], storage.ByAge), slices.MinFunc(some[1], storage.ByAge)
	if s.Divergence.Relation == verify.Fork {
		a, b = slices.MaxFunc(some[0], byExtent), slices.MaxFunc(some[1], byExtent)
	}
	d, err := w.Compare(a, b)
	return d != nil && d.Relation == s.Divergence.Relation, storage.UnlessFault(err)
}

// IsNew reports whether it takes a new snapshot to show a split.
func (w *Walk) IsNew(s *Split, isNew func(*storage.Summary) bool) (bool, error) {
	shown, err := w.isShownBy(s, s.sides().without(isNew))
	return !shown, err
}

// NewestProof returns a fork as the newest snapshot of each side shows it, of those
// that are not dropped. It returns the split as it is listed if they do not show it.
func (w *Walk) NewestProof(s *Split, drop func(*storage.Summary) bool) (types.Divergence, error) {
	left := s.sides().without(drop)
	if s.Divergence.Relation != verify.Fork || len(left[0]) == 0 || len(left[1]) == 0 {
		return s.Divergence, nil
	}
	d, err := w.Compare(slices.MaxFunc(left[0], byExtent), slices.MaxFunc(left[1], byExtent))
	if d == nil || d.Relation != verify.Fork {
		return s.Divergence, err
	}
	return *d, nil
}

// byExtent orders the snapshots of one branch by how much they hold.
func byExtent(a, b *storage.Summary) int {
	return cmp.Or(cmp.Compare(a.Records, b.Records), storage.ByAge(a, b))
}
