package rules

import "github.com/odexaevidence/odexa-evidence/internal/evidence/wire"

// AcquiredWithinAccess reports whether content acquired at that time came under
// the agreement, whose access ends at accessEnds. Skew is allowed at both ends.
func (a *Agreement) AcquiredWithinAccess(acquired, accessEnds wire.Time) bool {
	opens := a.Receipt.Body.IssuedAt.Add(-wire.Skew)
	closes := accessEnds.Add(wire.Skew)
	return opens <= acquired && acquired <= closes
}

// CheckpointDay numbers the day of a copy's custody in which at falls. Day 0
// begins with the start report and owes no checkpoint; each later day owes one.
func CheckpointDay(start, at wire.Time) int64 {
	return int64(at-start) / int64(wire.CheckpointInterval)
}

// CheckpointDayBegins is the first second of that day of a copy's custody.
func CheckpointDayBegins(start wire.Time, day int64) wire.Time {
	return start.Add(wire.Seconds(day) * wire.CheckpointInterval)
}

// CopyDeadline is [Agreement.Deadline] for a caller that has kept only its two terms.
func CopyDeadline(acquired wire.Time, retention wire.Seconds, useExpires wire.Time) wire.Time {
	return min(acquired.Add(retention), useExpires)
}
