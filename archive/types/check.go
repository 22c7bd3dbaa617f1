package types

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// CheckOptions adds to what a check does. The zero value is ready.
type CheckOptions struct {
	// Head is an earlier head, kept elsewhere, that the chain must pass through.
	Head string
	// MaxAge, if not zero, is how old an unfinished agreement's newest snapshot may be,
	// and how long an agreement may be outstanding.
	MaxAge time.Duration
	// Known lists the full ids of snapshots whose fork, rollback or lost trust has
	// been acknowledged. It never excuses damage.
	Known []string
	// Decisions take away the flags of the cases that they close. They change no figure. A snapshot
	// whose evidence was left behind is damage, unless a [Discard] among them lists it.
	Decisions []Decision
	// ReferenceCrypto is as in [verify.Options].
	ReferenceCrypto bool

	// Since is like Head, and has only the imports after it verified.
	Since string
	// Part, from 1 to Parts, has only one of so many disjoint sets of agreements
	// verified. With Since too, a snapshot is verified if either names it.
	Part, Parts int
	// Kept is compared with every agreement, whatever Since and Part say, as is MaxAge.
	Kept *verify.KeptRecords
	// FailOn names what makes a snapshot [Checked.Alarming].
	FailOn metrics.Selection
	// AllowEmpty accepts an archive with no snapshot. So do Head and Since.
	AllowEmpty bool
	// Each, if set, is given each result in turn, and the report then keeps none.
	Each func(Checked) error
}

// Status is the state of one stored snapshot.
type Status string

const (
	// StatusSound is intact, and valid under the given trust.
	StatusSound Status = "sound"
	// StatusUntrusted is intact, but refused under the given trust.
	StatusUntrusted Status = "untrusted"
	// StatusDamaged is not as it was imported.
	StatusDamaged Status = "damaged"
	// StatusUnchecked is intact and valid, but has figures from a later release,
	// which this one cannot confirm.
	StatusUnchecked Status = "unchecked"
	// StatusSkipped was not verified by a partial check, and is listed only for being flagged.
	StatusSkipped Status = "skipped"
)

// Checked is the result for one snapshot.
type Checked struct {
	SnapshotID string    `json:"snapshot_id"`
	Recorded   *Snapshot `json:"recorded"` // nil if its summary is lost
	Status     Status    `json:"status"`
	// Faults is the damage, or else the reasons for the loss of trust.
	Faults verify.Faults `json:"faults"`
	// Known says that the loss of trust has been acknowledged.
	Known bool `json:"known"`
	// Outdated says that an earlier release recorded other figures than this one
	// gives. Importing the snapshot again brings them up to date.
	Outdated bool `json:"outdated"`

	Newest bool `json:"newest"` // of its agreement
	// Stale says that it is the newest, shows the agreement unfinished, and is
	// older than MaxAge, as is any shipment that vouches for it. One that is Known is never stale.
	Stale bool `json:"stale"`
	// Counts are taken afresh, under the given trust.
	metrics.Counts
	// Undecided leaves out of Counts what a decision closes.
	Undecided metrics.Counts `json:"-"`
	// Alarming says that it has something undecided that FailOn names, and that its agreement
	// counts by it: it is the newest, or the newest that is trusted.
	Alarming bool `json:"alarming"`
	// Divergences has those in which it is the later snapshot.
	Divergences []Divergence `json:"divergences"`

	// StampedAt and StampedBy are of its earliest trusted stamp.
	StampedAt *time.Time `json:"stamped_at"`
	StampedBy string     `json:"stamped_by,omitzero"`
	// Renewals are the accepted ones of that stamp.
	Renewals []verify.Renewal `json:"renewals,omitzero"`
	// UntrustedStamps counts the sound stamps that give no date: their authority is not pinned, or is compromised.
	UntrustedStamps int `json:"untrusted_stamps"`
	// CompromisedKeys has those that signed in it, and whose records are still accepted.
	CompromisedKeys []verify.CompromisedKey `json:"compromised_keys"`
}

// Failed reports whether it is damaged, or has lost trust that is not acknowledged.
func (c Checked) Failed() bool {
	return c.Status == StatusDamaged || c.Status == StatusUntrusted && !c.Known
}

// Flagged reports whether it is stale, alarming, or in a divergence that is not acknowledged.
func (c Checked) Flagged() bool {
	return c.Stale || c.Alarming || slices.ContainsFunc(c.Divergences, func(d Divergence) bool { return !d.Known })
}

// Totals counts what a check found.
type Totals struct {
	Agreements int `json:"agreements"` // of which a snapshot was verified
	Snapshots  int `json:"snapshots"`  // verified
	Damaged    int `json:"damaged"`
	Untrusted  int `json:"untrusted"` // and not known
	Unchecked  int `json:"unchecked"`
	Flagged    int `json:"flagged"`
	Known      int `json:"known"`
	Stamped    int `json:"stamped"`
	// Renewed counts the stamped ones that have an accepted renewal.
	Renewed int `json:"renewed,omitzero"`
	// StampedUntrusted counts those whose only stamps are not trusted.
	StampedUntrusted int `json:"stamped_untrusted"`
	// Discarded counts the snapshots of which the archive has only a link. No other total has them.
	Discarded int `json:"discarded,omitzero"`
	// Lingering counts the verified snapshots that are discarded, but whose evidence is still there.
	Lingering int `json:"lingering,omitzero"`
}

// Report is the result of a check.
type Report struct {
	Head      string    // "" if the chain is broken
	Imports   int       // all in the archive
	Snapshots []Checked // by agreement, oldest first; none if the options have Each
	Totals    Totals
	// Faults is the damage to the file, its schema, its rows and its chain.
	Faults verify.Faults
	// SetAside counts the damaged rows that earlier repairs found.
	SetAside int

	// Partial says that only some snapshots were to be verified.
	Partial bool
	// CoversHead says that every import up to Head has been checked, now or by the
	// check that gave Since. So Head may be the next check's Since.
	CoversHead bool
	// Kept is nil unless kept records were given.
	Kept *KeptReport
	// Shipments is nil for an archive that has recorded none.
	Shipments *ShipmentReport
	// Locked says whether a bucket locks each new object so that nobody can remove it
	// during Lock's period. It is nil for a file.
	Locked *bool
	// Lock is nil for a file, and for a bucket that has no default retention.
	Lock *Lock
}

// Intact reports whether the check found no damage. An intact archive may still
// hold forks, or snapshots that are stale or no longer trusted.
func (r *Report) Intact() bool {
	return len(r.Faults)+r.Totals.Damaged == 0
}

// NextHead returns the head to keep for the next check, or "" if the old one must stay. Only
// damage or an unchecked import holds it back, so that a flag does not freeze it.
func (r *Report) NextHead() string {
	if !r.Intact() || !r.CoversHead {
		return ""
	}
	return r.Head
}

// Verdict is a check's result in one word.
type Verdict string

// The first of these that applies is the verdict.
const (
	// Failed means damage, or a loss of trust that is not acknowledged.
	Failed Verdict = "failed"
	// Inconclusive means that a snapshot has [StatusUnchecked], or that none of the kept records applies.
	Inconclusive Verdict = "inconclusive"
	// Flagged means a flagged snapshot or outstanding agreement, or a kept record that the archive lacks.
	Flagged Verdict = "flagged"
	// Passed means none of these, among what was checked.
	Passed Verdict = "passed"
)

// Verdict sums up the report.
func (r *Report) Verdict() Verdict {
	switch {
	case !r.Intact() || r.Totals.Untrusted > 0:
		return Failed
	case r.Totals.Unchecked > 0 || r.Kept != nil && !r.Kept.Applied():
		return Inconclusive
	case r.Totals.Flagged > 0 || r.Shipments.Flagged() > 0 || r.Kept.Flagged():
		return Flagged
	}
	return Passed
}

// KeptReport says what became of the kept records.
type KeptReport struct {
	Found int `json:"found"`
	// Pending counts those that the archive lacks, and that a later export may still bring.
	Pending int `json:"pending"`
	// Skipped counts the lines of other kinds, and those that no trusted service signed.
	Skipped   int        `json:"passed_over"`
	Omissions []Omission `json:"omissions"`
}

// Applied reports whether any record could be compared with the archive. If none
// could, the check shows nothing about omissions.
func (r *KeptReport) Applied() bool { return r.Found+r.Pending+len(r.Omissions) > 0 }

// Flagged reports whether there is an omission that no decision closes. A nil report has none.
func (r *KeptReport) Flagged() bool {
	return r != nil && slices.ContainsFunc(r.Omissions, func(o Omission) bool { return !o.Known })
}

// Omission is an agreement whose signed records the archive should have, and lacks.
type Omission struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// SnapshotID is the agreement's newest, or nil if it was never exported.
	SnapshotID *string `json:"snapshot_id"`
	Records    int     `json:"records"`
	// At and Place are the time of the first such record, and where it was kept.
	At    time.Time `json:"at"`
	Place string    `json:"place"`
	// LeftOut says in words what the first few were for, of the intakes that were kept with their report.
	LeftOut []string `json:"left_out,omitzero"`
	// Known says that a decision closes its case.
	Known bool `json:"known,omitzero"`
}

// Lock is the Object Lock that a bucket puts on each new object.
type Lock struct {
	// Mode is "compliance", or "governance", which yields to a user who may bypass it.
	Mode string `json:"mode"`
	// The period is in either days or years, and the other is 0.
	Days  int `json:"days"`
	Years int `json:"years"`
}
