package stamps

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Renewal is a sound renewal with its blobs.
type Renewal struct {
	Row          storage.Renewal
	Token, Proof []byte

	tree *stamp.Tree
}

// Renewals is all that an archive has of them.
type Renewals struct {
	All []*Renewal // oldest first
	// Damage names those that are lost. Any of them may have kept a date good.
	Damage wire.Faults

	byLeaf map[wire.Digest][]step
}

// step is a renewal of one chain, which is the leaf at that place of its tree.
type step struct {
	*Renewal
	place int
}

// Renewals reads them once.
func (x *Index) Renewals() (*Renewals, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	err := x.readRenewals()
	return x.renewals, err
}

func (x *Index) readRenewals() error {
	if x.renewals != nil {
		return nil
	}
	found := &Renewals{byLeaf: map[wire.Digest][]step{}}
	isSound := map[wire.Digest]bool{} // by token
	err := storage.Each(x.rows, func(row *storage.Renewal) (err error) {
		if !isSound[row.Token] {
			isSound[row.Token], err = found.load(row, x.files, x.checker)
		}
		return err
	})
	if err != nil {
		return err
	}
	postings, err := x.rows.Postings(storage.RenewalPosting, nil)
	if err != nil {
		return err
	}
	for _, posting := range postings {
		if !isSound[posting.Digest] {
			isSound[posting.Digest] = false // so that it is counted
		}
	}
	if lost := len(isSound) - len(found.All); lost > 0 {
		const hint = "copy a backup into this archive; without one, `archive copy` takes all the rest"
		found.Damage = storage.Damage(hint, "the archive has lost %s of its stamps", text.Count(lost, "renewal"))
	}
	x.renewals = found
	return nil
}

// load adds a renewal, and reports whether it is sound.
func (r *Renewals) load(row *storage.Renewal, files *blobs.Store, checker *stamp.Checker) (isSound bool, err error) {
	one := &Renewal{Row: *row}
	if one.Token, _, err = files.Get(storage.RenewalBlob, row.Token); err != nil {
		return false, err
	}
	if one.Proof, _, err = files.Get(storage.RenewalBlob, row.Proof); err != nil {
		return false, err
	}
	leaves := leavesIn(one.Proof)
	if _, bad := checker.CheckToken(one.Token); bad != nil || leaves == nil {
		return false, nil
	}
	if one.tree = stamp.NewTree(leaves); !one.tree.RenewedBy(one.Token) {
		return false, nil
	}
	r.All = append(r.All, one)
	for place, leaf := range leaves {
		r.byLeaf[leaf] = append(r.byLeaf[leaf], step{one, place})
	}
	return true, nil
}

// chain is a stamp's own tokens, or the first of them, and then some of the archive's renewals.
type chain struct {
	stamp.Result
	steps []step
}

// chainsOf returns every way in which a stamp's own tokens go on to an end, the best first, or nil if the first token
// is bad. There are several only after a merge, or where two renewals ran at once.
func (x *Index) chainsOf(own stamp.Chain) (all []chain, err error) {
	if err := x.readRenewals(); err != nil {
		return nil, err
	}
	result, bad := x.checker.CheckChain(own)
	if bad != nil {
		return nil, nil
	}
	own = result.Chain
	var grow func(tokens stamp.Chain, steps []step)
	grow = func(tokens stamp.Chain, steps []step) {
		next := x.renewals.of(tokens)
		for _, s := range next {
			if longer := append(slices.Clip(tokens), s.Token); !own.StartsWith(longer) {
				grow(longer, append(slices.Clip(steps), s))
			}
		}
		if len(next) == 0 && (len(steps) > 0 || len(tokens) == len(own)) {
			result, _ := x.checker.CheckChain(tokens)
			all = append(all, chain{result, steps})
		}
	}
	for length := len(own); length > 0; length-- {
		grow(own[:length], nil)
	}
	slices.SortStableFunc(all, func(a, b chain) int { return bestFirst(&a.Result, &b.Result) })
	return all, nil
}

func (r *Renewals) of(tokens stamp.Chain) []step {
	if len(r.All) == 0 {
		return nil
	}
	leaf, err := tokens.Leaf()
	if err != nil {
		return nil
	}
	return r.byLeaf[leaf]
}

// bestFirst puts the trusted first, then the earliest, and then the most renewed.
func bestFirst(a, b *stamp.Result) int {
	if a.Trusted != b.Trusted {
		if a.Trusted {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.At, b.At),
		cmp.Compare(len(b.Renewals), len(a.Renewals)), cmp.Compare(len(b.Chain), len(a.Chain)))
}

// record returns a stamp as it would lie beside a bundle, with its best chain, and what that says.
func (x *Index) record(s *Stamp) ([]byte, stamp.Result, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	file := s.Proof
	if s.tree != nil {
		file = s.tree.Record(int(s.Row.Leaf), s.Token)
	}
	chains, err := x.chainsOf(s.chain)
	if err != nil {
		return nil, stamp.Result{}, err
	}
	best := chains[0]
	for i, next := range best.steps {
		renewed, noRoom := next.tree.Renew(file, next.place, next.Token)
		if noRoom != nil { // a file that came close to the limit goes with the renewals that fit
			best.Result, _ = x.checker.CheckChain(best.Chain[:len(best.Chain)-len(best.steps)+i])
			break
		}
		file = renewed
	}
	return file, best.Result, nil
}
