package claims

// Reasons is a set of reasons for which a copy is unresolved.
type Reasons uint16

// The reasons, in the order of their names.
const (
	AssetMismatch Reasons = 1 << iota
	DuplicateCopy
	LineageMismatch
	MissingParent
	MissingStart
	MissingWrite
	MultipleEnds
	MultipleSessions
	MultipleStarts
	OutOfOrder
	OutsideParentCustody
	SharedSession
	UnresolvedParent
)

var reasonNames = [...]string{
	"asset_mismatch", "duplicate_copy", "lineage_mismatch", "missing_parent", "missing_start", "missing_write",
	"multiple_ends", "multiple_sessions", "multiple_starts", "out_of_order", "outside_parent_custody",
	"shared_session", "unresolved_parent",
}

// Names lists the reasons, sorted.
func (r Reasons) Names() []string {
	var names []string
	for bit, name := range reasonNames {
		if r&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (r *Reasons) addIf(applies bool, reason Reasons) {
	if applies {
		*r |= reason
	}
}
