package history

import "slices"

var byGravity = []Relation{Consistent, Rollback, Fork}

// Worse returns the graver of two relations.
func Worse(a, b Relation) Relation {
	if slices.Index(byGravity, b) > slices.Index(byGravity, a) {
		return b
	}
	return a
}
