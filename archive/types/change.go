package types

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Since says which imports are new: those after a head, or those made at or after
// a time, by the clock of the machine that imported them. Set at most one. In the
// zero value all are new.
type Since struct {
	Head string
	Time time.Time
}

// Change is a problem that the new imports show, and the earlier ones did not. One of the kind
// "untrusted" represents all of an agreement's new snapshots that the trust file refuses.
type Change struct {
	Problem
	// Repeated says that earlier imports showed it too, but none that is still trusted.
	Repeated bool `json:"repeated"`
	// Decided is the status of its case, unless that is open.
	Decided CaseStatus `json:"decided,omitzero"`
}

// Alarms reports whether a selection names the change. One that is repeated or decided has had its alarm.
func (c Change) Alarms(selection metrics.Selection) bool {
	switch {
	case c.Decided != "":
		return false
	case c.Class == TrustClass:
		return slices.ContainsFunc(c.Withheld, selection.Selects)
	}
	return !c.Repeated && selection.Selects(c.Kind)
}

// Changed says what a search for changes looked at.
type Changed struct {
	Imports int // the new ones, of any agreement
	// Head is the Since that goes on where this left off. It is "" after an error.
	Head     string
	Coverage Coverage
}

// NextHead returns the head to keep once the changes are delivered, or "" if the old one must
// stay. A mistyped filter must not use up the alarms of the one that was meant.
func (c Changed) NextHead() string {
	if len(c.Coverage.Unknown) > 0 {
		return ""
	}
	return c.Head
}
