package report

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// selection is some of a view's copies, by their places, in order of importance.
type selection struct {
	*claims.View
	order  []int32
	chosen map[int32]bool
}

func newSelection(view *claims.View) *selection {
	return &selection{View: view, chosen: map[int32]bool{}}
}

func (s *selection) add(place int32) {
	if !s.chosen[place] {
		s.chosen[place] = true
		s.order = append(s.order, place)
	}
}

// ancestry lists a copy and then its ancestors. Only unverified evidence has
// more of them than the format allows.
func (s *selection) ancestry(place int32) (places []int32) {
	for ; place != claims.None && len(places) <= wire.MaxLineage; place = s.Copies[place].Parent {
		places = append(places, place)
	}
	return places
}

// branch is a copy's place in a drawing of its family.
type branch struct {
	place  int32
	parent int    // an index among the branches, or -1
	last   []bool // for each generation below the root, whether the line ends there
}

// tree puts each chosen copy under its parent, if that is chosen too. A family
// comes where its most important member would.
func (s *selection) tree() (branches []branch) {
	children := map[int32][]int32{}
	placed := map[int32]bool{}
	for _, place := range s.order {
		for place != claims.None && !placed[place] {
			parent := s.Copies[place].Parent
			if !s.chosen[parent] {
				parent = claims.None
			}
			placed[place] = true
			children[parent] = append(children[parent], place)
			place = parent
		}
	}
	var walk func(branch)
	walk = func(b branch) {
		index := len(branches)
		below := children[b.place]
		branches = append(branches, b)
		for i, child := range below {
			walk(branch{child, index, append(b.last[:len(b.last):len(b.last)], i == len(below)-1)})
		}
	}
	for _, root := range children[claims.None] {
		walk(branch{place: root, parent: -1})
	}
	return branches
}
