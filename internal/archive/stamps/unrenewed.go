package stamps

import (
	"cmp"
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// renewalRoom is what a record needs beside its tokens so far: its hash trees, and one more token.
const renewalRoom = 128 << 10

var errTooMany = errors.New("is beyond the million that one request covers")

// Unrenewed is the chains for one request: all that can be renewed, whoever trusts them.
type Unrenewed struct {
	Leaves []wire.Digest
	// Left counts the other chains, and Reason reads on from "the stamp " for the first of them.
	Left   int
	Reason error
	// Damage is what was met on the way.
	Damage wire.Faults

	index *Index
}

// FindUnrenewed reads each token once, and of a batch's stamps only a few. It carries on after damage.
func FindUnrenewed(rows storage.Reader, anchors *rules.Anchors) (*Unrenewed, error) {
	u := &Unrenewed{index: NewIndex(rows, anchors)}
	known, err := u.index.knownRuns()
	if err != nil {
		return nil, err
	}
	var all []chain
	for _, token := range known.tokens {
		chains, err := u.index.chainsUnder(token)
		if err != nil {
			return nil, err
		}
		if chains == nil {
			u.Damage = storage.Capped(u.Damage, storage.Damage(HintLost, "the token %s is missing or changed", token))
		}
		all = append(all, chains...)
	}
	// The shortest come first, so that a further request reaches those beyond the limit.
	slices.SortStableFunc(all, func(a, b chain) int { return cmp.Compare(len(a.Chain), len(b.Chain)) })
	taken := map[wire.Digest]bool{}
	for _, next := range all {
		if leaf, err := u.leafOf(next.Chain); err != nil {
			u.Left, u.Reason = u.Left+1, cmp.Or(u.Reason, err)
		} else if !taken[leaf] {
			u.Leaves, taken[leaf] = append(u.Leaves, leaf), true
		}
	}
	u.Damage = storage.Capped(rows.Damage(), u.index.Damage(), u.Damage)
	return u, nil
}

func (u *Unrenewed) leafOf(tokens stamp.Chain) (wire.Digest, error) {
	size := renewalRoom
	for _, token := range tokens {
		size += len(token)
	}
	switch {
	case size > stamp.MaxBytes:
		return wire.Digest{}, stamp.ErrNoRoom
	case len(u.Leaves) == maxLeaves:
		return wire.Digest{}, errTooMany
	}
	return tokens.Leaf()
}

// LatestDatedBy returns the latest time of the snapshots whose date a renewal of that time would give, or 0. It reads
// their rows only if there are any: a stamp that is trusted, and no later, goes on giving the date.
func (u *Unrenewed) LatestDatedBy(at wire.Time) (latest wire.Time, err error) {
	rows, dated := u.index.rows, map[wire.Digest]bool{}
	for token, chains := range u.index.chains {
		if slices.ContainsFunc(chains, func(c chain) bool { return !c.Trusted || c.At > at }) {
			dated[token] = true
		}
	}
	if len(dated) == 0 {
		return 0, nil
	}
	err = storage.Each(rows, func(row *storage.Stamp) error {
		if !dated[row.Token] {
			return nil
		}
		entries, err := rows.Entries(row.Number, row.Number)
		for _, entry := range entries {
			if entry.Summary != nil {
				latest = max(latest, entry.Summary.SnapshotAt)
			}
		}
		return err
	})
	return latest, err
}

// Renewal returns the renewal that a token over the tree of the leaves makes.
func (u *Unrenewed) Renewal(token []byte) *Renewal {
	one := &Renewal{Token: token}
	for _, leaf := range u.Leaves {
		one.Proof = append(one.Proof, leaf[:]...)
	}
	one.Row = storage.Renewal{Token: wire.DigestOf(token), Proof: wire.DigestOf(one.Proof)}
	return one
}
