package rules

import "github.com/odexaevidence/odexa-evidence/internal/evidence/wire"

// Finished reports whether a snapshot is the last that its agreement needs. The
// provider's nightly export and the auditor's check of age both go by it.
//
// The use window must be over. Then either every copy has ended, or the report
// deadline has passed too, which makes a finding of whatever is still missing.
// An agreement with no report deadline has one of 0.
func Finished(snapshotAt, useExpiresAt wire.Time, reportDeadline wire.Seconds, hasCopyNotEnded bool) bool {
	if hasCopyNotEnded {
		return Overdue(snapshotAt, useExpiresAt, reportDeadline)
	}
	return snapshotAt >= useExpiresAt
}

// IsQuiet reports whether, by a snapshot's time, access has ended and no report of what the
// service has recorded can still come in time. With every copy ended, it is then at rest.
func IsQuiet(snapshotAt, accessExpiresAt, newestRecordAt wire.Time, reportDeadline wire.Seconds) bool {
	return snapshotAt >= accessExpiresAt && Overdue(snapshotAt, newestRecordAt.Add(wire.Skew), reportDeadline)
}

// Overdue reports whether the report of something that happened at a time should have arrived by asOf.
func Overdue(asOf, happenedAt wire.Time, reportDeadline wire.Seconds) bool {
	return asOf > happenedAt.Add(reportDeadline)
}
