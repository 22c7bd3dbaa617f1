package report

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Reasons explains, in a line, each reason for which a copy is unresolved.
var Reasons = map[string]string{
	"asset_mismatch": "The copy's content or size is not that of the published asset that it names.",
	"duplicate_copy": "The same copy was reported as made more than once.",
	"lineage_mismatch": "The copy's content, size or time of acquisition " +
		"is not that of the copy it was made from.",
	"missing_parent":    "The report of the copy it was made from had not arrived.",
	"missing_start":     "The copy was reported as still held or as deleted, but never as taken into custody.",
	"missing_write":     "Reports speak of a copy whose making had not been reported.",
	"multiple_ends":     "The copy was reported as deleted more than once.",
	"multiple_sessions": "The copy was reported under more than one custody session.",
	"multiple_starts":   "The copy was reported as taken into custody more than once.",
	"out_of_order": "The copy's times are not in the order: acquired, " +
		"made, taken into custody, still held, deleted.",
	"outside_parent_custody": "The copy was made from another that did not exist yet, or was already deleted.",
	"shared_session":         "The copy's custody session was also reported for another copy.",
	"unresolved_parent":      "The copy was made from another that is itself unresolved.",
}

// FindingWords puts a kind of finding in plain words.
type FindingWords struct {
	Kind    metrics.FindingKind
	Title   string
	Meaning string
	Subject subjectKind
}

// subjectKind says what a finding's subject names.
type subjectKind string

const (
	ofWrite   subjectKind = "write"
	ofReport  subjectKind = "report"
	ofRequest subjectKind = "request"
	ofPayment subjectKind = "payment"
	ofKey     subjectKind = "key"
)

// Findings explains every kind of finding, the gravest first.
var Findings = []FindingWords{
	{
		metrics.RetentionExceeded, "Kept too long",
		"The agent reported on a copy after the deadline for deleting it.", ofWrite,
	},
	{
		metrics.EndMissing, "Deletion not reported",
		"A copy's deadline has passed, and no report says that it was deleted.", ofWrite,
	},
	{
		metrics.UsedAfterExpiry, "Used after the right to use ended",
		"The agent reported an action once its time for using the content was over.", ofReport,
	},
	{
		metrics.AcquiredOutsideAccess, "Acquired without access",
		"The agent says that it got the content before its access began, or after it ended.", ofWrite,
	},
	{
		metrics.OutsideScope, "Used outside the terms",
		"The agent reported an action or a purpose that was not agreed.", ofReport,
	},
	{
		metrics.SignedAfterWithdrawal, "Signed with a withdrawn key",
		"A service went on signing with a key after the origin had withdrawn it.", ofKey,
	},
	{
		metrics.PaidAfterMandate, "Paid after the mandate expired",
		"A payment was confirmed once the payer's permission had run out.", ofPayment,
	},
	{
		metrics.StartMissing, "Custody not reported",
		"A copy was made, and the report that its custody began is overdue.", ofWrite,
	},
	{
		metrics.CheckpointsMissing, "Daily checkpoints missed",
		"On some days the agent did not confirm that it still held a copy.", ofWrite,
	},
	{
		metrics.DeliveryUnreported, "Delivery not reported",
		"A gateway was allowed to deliver the content, and its report is overdue.", ofRequest,
	},
	{metrics.ReportLate, "Reported late", "A report reached the service after its deadline.", ofReport},
}

// Whose says in a sentence whom a kind of finding counts against.
func Whose(kind metrics.FindingKind) string {
	sentence := "This is the " + string(kind.Party()) + "'s"
	if kind.Party() != metrics.Agent {
		sentence += " and not the company's"
	}
	if kind.MayBeOutage() {
		sentence += ", unless the service was down, refused the report or had been withdrawn"
	}
	return sentence + "."
}

func wordsFor(kind metrics.FindingKind) FindingWords {
	return Findings[slices.IndexFunc(Findings, func(w FindingWords) bool { return w.Kind == kind })]
}

// NotShown lists what no valid bundle shows: docs/format.md, section 10, for a reader of the report.
var NotShown = []Row{
	{"That the claims are true.",
		"A signature shows who said something. Copies and uses that the agent never reported do not appear. " +
			"The time at which it first acquired the content is its own word, " +
			"and each fresh acquisition starts a new deadline."},
	{"That the stated times are true.", "A provider whose appointment was withdrawn could backdate a whole bundle. " +
		"Only a revoked key, an earlier snapshot or an outside timestamp would expose that. " +
		"A stamp shows only that the bundle existed by then."},
	{"That nothing was withheld.",
		"Only the records that the agent kept, or other snapshots, can show an omission, " +
			"and an agreement that was never " +
			"exported cannot be seen at all. " +
			"A late or missing report may be due to the service being down or refusing it."},
	{"That the origin wrote the policy and terms.", "They are what the service and the agent both signed. " +
		"A later edit of the policy can stop access while the agreement still reads as active."},
	{
		"Anything that the origin published later.",
		"A key withdrawn after the newest trusted revision is not taken into account.",
	},
}
