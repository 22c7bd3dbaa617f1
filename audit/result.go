package audit

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Result is what a night did and found.
type Result struct {
	// FirstNight says that no head was kept, and Created that there was no archive either.
	FirstNight, Created bool
	// Upgraded says that the archive was in an earlier format.
	Upgraded bool
	// Pinned counts the revisions that the trust file gained.
	Pinned   int
	Imported Imported
	// Each of these is nil if its step did not run, or gave no result.
	Stamped *types.Stamped
	Checked *Checked
	// Cases lists the open ones.
	Cases *types.Cases

	Failures []Failure
	Warnings []string
}

// Imported counts what the inbox held.
type Imported struct {
	// Added, Already and Refused count snapshots. Those of a shipment that was not read again are in none.
	Added   int `json:"added"`
	Already int `json:"already"`
	Refused int `json:"refused"`
	// Discarded counts those that a decision had skipped.
	Discarded int `json:"discarded,omitzero"`
	// NeedBase counts those that wait for an earlier shipment. Each is a case for as long as it is missed.
	NeedBase int `json:"need_base"`
	// Shipments counts those that the archive now has on record, and KnownShipments those that were not read again.
	Shipments      int `json:"shipments"`
	KnownShipments int `json:"known_shipments"`
}

// Checked says what was verified again.
type Checked struct {
	Snapshots int `json:"snapshots"`
	Imports   int `json:"imports"` // all in the archive
	// Unless the check was Whole, it took what is new, and Part of Parts of the rest. Those are 0 for none.
	Whole bool   `json:"whole"`
	Part  int    `json:"part"`
	Parts int    `json:"parts"`
	Head  string `json:"head"` // "" if the chain is broken
}

// Step is one part of a night.
type Step string

// The steps, in their order.
const (
	Fetching  Step = "fetch"
	Importing Step = "import"
	Stamping  Step = "stamp"
	Checking  Step = "check"
	Judging   Step = "cases"
)

// Failure is something that went wrong in a step.
type Failure struct {
	Step Step
	// Name is that of a file, a snapshot or an origin, or "" for the step as a whole.
	Name string
	// Err is a [verify.Faults] for bad evidence or damage.
	Err error
}

// Verdict sums up the night. It is [types.Failed] after a fault, [types.Inconclusive] after any
// other failure, and [types.Flagged] while a case is open.
func (r *Result) Verdict() types.Verdict {
	switch {
	case slices.ContainsFunc(r.Failures, func(f Failure) bool { return wire.IsVerdict(f.Err) }):
		return types.Failed
	case len(r.Failures) > 0 || r.Cases == nil:
		return types.Inconclusive
	case len(r.Cases.Listed) > 0:
		return types.Flagged
	}
	return types.Passed
}
