// Package rules checks records against the authority and against their
// agreement. The verifier, the service and the agent all call it, so a service
// refuses exactly what would make a bundle faulty. It does no I/O.
package rules

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checks gathers the faults of one or more records.
type checks struct {
	member string // the file being checked, where the rule knows it
	faults wire.Faults
}

func (c *checks) fail(code wire.Code, format string, args ...any) {
	c.faults = append(c.faults, wire.At(c.member, 0, wire.Faultf(code, format, args...))...)
}

// same requires that a member repeats a value found elsewhere.
func same[T comparable](c *checks, name string, got T, source string, want T) {
	if got != want {
		c.mismatch(name, got, source, want)
	}
}

func (c *checks) mismatch(name string, got any, source string, want any) {
	c.fail(wire.RecordMismatch, "%s is %s, but %s is %s", name, wire.Encode(got), source, wire.Encode(want))
}

// marked requires a member exactly when the profile has its choice.
func (c *checks) marked(profile wire.Profile, name string, present, chosen bool) {
	switch {
	case present && !chosen:
		c.fail(wire.ProfileMismatch, "%s does not belong in profile %s", name, profile)
	case !present && chosen:
		c.fail(wire.ProfileMismatch, "%s is missing, and profile %s requires it", name, profile)
	}
}

// selector checks a reporting_profile or event_profile.
func (c *checks) selector(profile wire.Profile, name string, value *string) {
	c.marked(profile, name, value != nil, profile.Storage)
	if value != nil && profile.Storage && *value != wire.StorageSessions {
		c.fail(wire.ProfileMismatch, "%s is %s, not %q", name, wire.Quote(*value), wire.StorageSessions)
	}
}
