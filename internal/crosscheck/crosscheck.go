// Package crosscheck finds the forks and rollbacks among bundles that are each valid.
package crosscheck

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Bundle is what is kept of a valid bundle. Its size does not grow with the reports, unless it is held.
type Bundle struct {
	Name string
	report.Snapshot
	// Declared names the pack that holds it, if that pack's index already tells of its divergences.
	Declared string

	trail *history.Trail // nil unless it is held
}

// Hold keeps the line digests of a bundle that cannot be read again.
func (b *Bundle) Hold(evidence *verify.Evidence) {
	b.trail = new(history.CopiedTrailOf(sealed.Open(evidence)))
}

// Divergence is the first fork or rollback among the snapshots of one agreement or offer.
type Divergence struct {
	history.Result
	Earlier, Later *Bundle
	// Total is the answer of all those snapshots together.
	Total report.Total
	// Err is why the two could not be compared. The result is then unknown.
	Err error
}

// Reread verifies the bundle of a name again.
type Reread func(ctx context.Context, name string) (*verify.Evidence, error)

// Find calls each for every agreement or offer whose snapshots diverge. It reads again
// only the bundles that share one with another snapshot.
func Find(ctx context.Context, bundles []*Bundle, reread Reread, each func(Divergence) error) error {
	return parallel.Each(ctx, related(bundles), func(ctx context.Context, group []*Bundle) func() error {
		found := firstDivergence(ctx, group, reread)
		return func() error {
			if found == nil || ctx.Err() != nil {
				return ctx.Err()
			}
			return each(*found)
		}
	})
}

// related returns each agreement's distinct snapshots, oldest first, and the newest snapshot
// of each agreement that shares an offer. It leaves out a group of one.
func related(bundles []*Bundle) (groups [][]*Bundle) {
	byAgreement := func(a, b *Bundle) int {
		return cmp.Or(byService(a, b), cmp.Compare(a.AgreementID, b.AgreementID))
	}
	byOffer := func(a, b *Bundle) int { return cmp.Or(byService(a, b), bytes.Compare(a.Offer[:], b.Offer[:])) }
	for _, byKey := range []func(a, b *Bundle) int{byAgreement, byOffer} {
		slices.SortFunc(bundles, func(a, b *Bundle) int {
			return cmp.Or(byKey(a, b), a.Compare(b.Subject), cmp.Compare(a.Name, b.Name))
		})
		var newest []*Bundle
		for len(bundles) > 0 {
			size := 1
			for size < len(bundles) && byKey(bundles[0], bundles[size]) == 0 {
				size++
			}
			group := slices.CompactFunc(bundles[:size], func(a, b *Bundle) bool { return a.Compare(b.Subject) == 0 })
			if len(group) > 1 {
				groups = append(groups, group)
			}
			newest, bundles = append(newest, newestOfEachOffer(group)...), bundles[size:]
		}
		bundles = newest
	}
	return groups
}

func byService(a, b *Bundle) int {
	return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.ServiceID, b.ServiceID))
}

// newestOfEachOffer takes one agreement's snapshots, oldest first. Only a fork gives it several offers.
func newestOfEachOffer(group []*Bundle) []*Bundle {
	newest := map[wire.Digest]*Bundle{}
	for _, b := range group {
		newest[b.Offer] = b
	}
	return slices.Collect(maps.Values(newest))
}

// firstDivergence compares each snapshot with the one before. That is enough, since one
// that only adds to its predecessor adds to all that its predecessor does.
func firstDivergence(ctx context.Context, group []*Bundle, reread Reread) *Divergence {
	if pack := group[0].Declared; pack != "" && !slices.ContainsFunc(group, func(b *Bundle) bool {
		return b.Declared != pack
	}) {
		return nil
	}
	before, err := group[0].trailOf(ctx, reread)
	for i, later := range group[1:] {
		found := Divergence{Earlier: group[i], Later: later}
		var trail history.Trail
		if err == nil {
			trail, err = later.trailOf(ctx, reread)
		}
		if err == nil {
			found.Result, err = history.Compare(before, trail)
		}
		if found.Err = err; err != nil || found.Relation != history.Consistent {
			found.sum(group)
			return &found
		}
		before = trail
	}
	return nil
}

func (b *Bundle) trailOf(ctx context.Context, reread Reread) (history.Trail, error) {
	if b.trail != nil {
		return *b.trail, nil
	}
	evidence, err := reread(ctx, b.Name)
	if err != nil || report.SubjectOf(evidence).Compare(b.Subject) != 0 {
		return history.Trail{}, fmt.Errorf("%s is no longer as it was verified", b.Name)
	}
	return history.CopiedTrailOf(sealed.Open(evidence)), nil
}

func (d *Divergence) sum(group []*Bundle) {
	snapshots := make([]report.Snapshot, len(group))
	for i, b := range group {
		snapshots[i] = b.Snapshot
		snapshots[i].Contradicted = b == d.Earlier || b == d.Later
	}
	d.Total.AddSnapshots(snapshots)
}
