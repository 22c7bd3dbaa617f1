package portfoliopage

import (
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// replyTo is green only if a trust file bears it out, and it speaks for every agreement.
func replyTo(g types.Group) report.AnswerWords {
	r := report.Answers[g.Answer]
	switch {
	case r.Tone != report.Good:
	case !g.TrustChecked:
		r.Tone = report.Warning
	case g.Silent() > 0 || g.Selection:
		r.Tone = report.Neutral
	}
	return r
}

// silentOf keeps a "No" from standing for agreements that report no copy.
func silentOf(g types.Group) string {
	if g.Silent() == 0 || g.Answer != metrics.AnswerWithin && g.Answer != metrics.AnswerPending {
		return ""
	}
	return "no copy is reported under " + text.Count(g.Silent(), "agreement")
}

// share never rounds a breach away, or a timely copy.
func share(part, whole int64) string {
	percent := 100 * float64(part) / float64(max(whole, 1))
	switch {
	case part > 0 && percent < 1:
		return "<1%"
	case part < whole && percent > 99:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", percent)
}

// opening is the answer that opens the page.
type opening struct {
	report.AnswerWords
	Detail  string
	Further text.Lines
	Caveats text.Lines
}

// Answer is the page's opening, for a place that has no room for the page.
func Answer(o *query.Overview) (tone report.Tone, words, detail string) {
	a := answerOf(o)
	return a.Tone, a.Words, a.Detail
}

func answerOf(o *query.Overview) opening {
	t, c := o.Total, o.Coverage
	a := opening{AnswerWords: replyTo(t), Detail: detailOf(o)}
	if slices.Contains(t.Doubts, types.DoubtNoMatch) {
		a.Detail = "No agreement matches, so this page says nothing."
	}
	if t.Selection {
		a.Detail += fmt.Sprintf(" This is a selection: it leaves out %s with other verdicts.",
			text.Count(c.OtherVerdicts, "agreement"))
	}
	earlier := t.HeldFromEarlier
	a.Further.AddIf(earlier.Copies > 0,
		"The answer also covers %s acquired earlier and held in these dates: %s kept too long, "+
			"%s overdue, %s unresolved. The figures below go by acquisition.",
		text.Count(earlier.Copies, "copy"), text.Number(earlier.Over),
		text.Number(earlier.Overdue), text.Number(earlier.Unresolved))
	a.Further.AddIf(len(o.Stale) > 0,
		"Some evidence stops too early to show whether a copy was deleted in time, "+
			"though the archive goes on past its deadline.")
	a.Further.AddIf(t.FindingsOfOthers > 0, "Not the companies' own: %s of a gateway or a service.",
		text.Count(t.FindingsOfOthers, "finding"))
	a.Further.AddIf(t.Overdue > 0, "The deletion of %s is overdue, the longest by %s.",
		text.Count(t.Overdue, "copy"), text.Extent(t.WorstSecondsOverdue, false))
	a.Further.AddIf(t.Unresolved > 0, "The reports on %s do not add up.", text.Count(t.Unresolved, "copy"))
	a.Further.AddIf(t.Gaps > 0, "The reports have %s, so they may not be the whole story.", text.Count(t.Gaps, "gap"))
	a.Further.AddIf(c.Forked > 0, "The provider signed two histories for %s.", text.Count(c.Forked, "agreement"))
	a.Further.AddIf(c.Fallbacks > 0, "For %s an older snapshot stands in, since the trust file refuses the newest.",
		text.Count(c.Fallbacks, "agreement"))
	a.Further.AddIf(c.Outstanding+len(c.Absent) > 0, "The provider owed a snapshot of %s, which the archive lacks.",
		text.Count(c.Outstanding+len(c.Absent), "agreement"))
	a.Further.AddIf(c.BehindBreak+len(c.BrokenChains) > 0,
		"One of the provider's shipments is missing, and so is whatever it brought.")
	a.Further.AddIf(c.Untrusted > 0, "Left out for lack of trust: %s.", text.Count(c.Untrusted, "agreement"))
	a.Further.AddIf(c.Discarded > 0, "Left out by a decision to discard: %s, of any company.",
		text.Count(c.Discarded, "agreement"))
	a.Further.AddIf(silentOf(t) != "", "But %s, which does not show that none was kept.", silentOf(t))
	a.Caveats.AddIf(c.Damaged, "The archive is damaged, so any figure here may be too low. Run “archive check”.")
	a.Caveats.AddIf(!c.TrustChecked,
		"No trust file was given, so trust was not looked at: snapshots signed with a stolen key count like any other.")
	attested := countOf(o.Principals, func(g types.Group) bool {
		return slices.ContainsFunc(g.Signers, func(s types.Signer) bool { return s.SignerTrust != rules.Pinned })
	})
	a.Caveats.AddIf(c.TrustChecked && attested > 0,
		"For %s an agent's key rests on the provider's word, "+
			"so nothing here rules out that the provider wrote its reports.", text.Count(attested, "company"))
	a.Caveats.AddIf(o.Dating.OnService > 0,
		"A key that has since been lost signed under %s. Only the provider says that it did so before the loss.",
		text.Count(o.Dating.OnService, "agreement"))
	return a
}

func countOf(groups []types.Group, counts func(types.Group) bool) (n int) {
	for _, g := range groups {
		if counts(g) {
			n++
		}
	}
	return n
}

func detailOf(o *query.Overview) string {
	held := o.Total.Held()
	if held.Over == 0 {
		return report.TotalDetail(o.Total.Answer, held, o.Total.Doubts)
	}
	offenders := countOf(o.Principals, func(g types.Group) bool { return g.Held().Over > 0 })
	first := o.Principals[0]
	who := text.Clipped(first.PrincipalID, maxTextBytes)
	if offenders > 1 {
		who = fmt.Sprintf("%s of %s", text.Number(offenders), text.Count(len(o.Principals), "company"))
	}
	mayBeWorse := o.Total.OverNotEnded > 0 || o.Over[0].EndedAt == nil
	detail := fmt.Sprintf("By the agents' own reports, %s kept %s of the %s past the deadline, the worst by %s.",
		who, text.Number(held.Over), text.Count(held.Copies, "copy"), text.Extent(o.Over[0].SecondsOver, mayBeWorse))
	if offenders > 1 {
		detail += fmt.Sprintf(" The most were kept by %s: %s.", text.Clipped(first.PrincipalID, maxTextBytes),
			text.Number(first.Held().Over))
	}
	return detail
}

// limitsOf says what this portfolio's evidence does not cover.
func limitsOf(o *query.Overview) (rows []report.Row) {
	t := o.Total
	add := func(count int64, label, value string) {
		if count > 0 {
			rows = append(rows, report.Row{Label: fmt.Sprintf(label, text.Count(count, "agreement")), Value: value})
		}
	}
	add(int64(o.Coverage.Untrusted), "%s left out for lack of trust.", "No figure here includes what they claim.")
	add(int64(o.Coverage.Fallbacks), "%s counted by an older snapshot.", "What the refused snapshots add is not here.")
	add(int64(o.Coverage.Forked), "%s with two histories.",
		"Only the newest snapshot counts, and the other side may show more.")
	add(o.Dating.Unstamped, "%s with no trusted timestamp.", "Only the provider's own clock dates those snapshots.")
	add(o.Dating.OnStamp, "%s signed with a key that has since been lost.",
		"They count because a trusted timestamp dates them before the loss.")
	add(t.Verdicts[types.RetentionNotCovered], "%s without storage reporting.",
		"The evidence does not say how long those copies were kept.")
	add(t.Verdicts[metrics.NothingReported], "%s with no copy reported.", "That does not show that none was kept.")
	if t.UnfinishedSince != nil {
		add(t.Unfinished, "%s still running when last exported.",
			"Nothing after each snapshot is known, and the oldest of those was taken on "+date(*t.UnfinishedSince)+".")
	}
	return append(rows, report.Row{
		Label: "The archive itself.",
		Value: "This page repeats what was verified at import, and holds it against today's trust file. " +
			"“archive check” verifies it all again.",
	})
}
