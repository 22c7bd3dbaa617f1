package browser

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// maxFaultsShown is for the list of results. The report has them all.
const maxFaultsShown = 3

// validBundle is a bundle that passed, and what the others have shown against it so far.
type validBundle struct {
	judgement
	report.Subject
	position int
	conflict *conflict // nil without one

	// These are as its card last showed them.
	tally     answer.Tally
	cautioned bool
}

// tell sends the result of the bundle at a position.
func (c *checker) tell(position int, j judgement) {
	result := newResult(position, j)
	err := j.err
	if j.evidence != nil {
		b := &validBundle{judgement: j, Subject: report.SubjectOf(j.evidence), position: position}
		contradicted := c.compare(b)
		if err = c.tellValid(append(contradicted, b)); err == nil {
			c.totals.valid = append(c.totals.valid, b)
			return
		}
	} else if faults, invalid := errors.AsType[verify.Faults](err); invalid {
		err = c.describeInvalid(&result, j, faults)
	}
	if err != nil {
		c.totals.uncheckedBundles++
		result.Tone = report.Warning
		result.Outcome = "Not checked."
		result.Reply = sentence(err.Error())
		result.Verdict.Error = new(err.Error())
	}
	c.send(result)
}

func (c *checker) tellValid(bundles []*validBundle) error {
	for _, b := range bundles {
		result, err := c.describeValid(b)
		if err != nil {
			return err
		}
		c.send(result)
	}
	return nil
}

func newResult(position int, j judgement) Result {
	result := Result{
		Kind:     "result",
		Position: position,
		Name:     text.Plain(j.Path),
		Verdict:  report.Verdict{Bundle: j.Path},
		PageName: strings.TrimSuffix(path.Base(j.Path), bundle.Extension) + ".html",
	}
	if len(j.stamps) > 0 && j.trust != nil && !j.trust.roots.HasTimestampAuthority() {
		result.Lines = []string{"Its stamp was not read, since the trust file pins no timestamp authority."}
	}
	return result
}

func (c *checker) describeRun(j judgement, first ...report.Input) report.Run {
	inputs := append(first, j.trust.as(report.TrustInput))
	for _, f := range c.kept {
		inputs = append(inputs, f.as(report.KeptInput))
	}
	for _, f := range j.stampsRead {
		inputs = append(inputs, f.as(report.StampInput))
	}
	run := report.NewRun(c.Version, j.Path, inputs...)
	run.OnlyChecks = true
	return run
}

func (c *checker) describeInvalid(result *Result, j judgement, faults verify.Faults) error {
	var page strings.Builder
	if err := report.FaultsPage(&page, c.describeRun(j, j.as(report.BundleInput)), faults); err != nil {
		return err
	}
	c.totals.invalid++
	result.Page = page.String()
	result.Tone = report.Bad
	result.Outcome = "Not valid."
	result.Reply = "Nothing that it says of itself is shown as fact."
	result.Verdict.Faults = faults
	result.Lines = append(faultLines(faults), result.Lines...)
	if more := len(faults) - maxFaultsShown; more > 0 {
		result.Lines = append(result.Lines, fmt.Sprintf("The report has %s.", text.Count(more, "more fault")))
	}
	return nil
}

func faultLines(faults verify.Faults) (lines []string) {
	for _, fault := range faults[:min(len(faults), maxFaultsShown)] {
		lines = append(lines, report.FaultLine(fault))
	}
	return lines
}

func (c *checker) describeValid(b *validBundle) (Result, error) {
	measured, err := metrics.Measure(b.evidence, time.Time{})
	if err != nil {
		return Result{}, err
	}
	run := c.describeRun(b.judgement)
	run.Doubts = b.claimedDoubts()
	if b.conflict != nil {
		b.conflict.addTo(&run)
	}
	var page strings.Builder
	if err := report.Page(&page, run, measured); err != nil {
		return Result{}, err
	}
	verdict := report.ValidVerdict(b.Path, b.evidence, measured.Figures)
	verdict.SetDoubts(run.Doubts)
	reply := report.ReplyOf(measured, run.Doubts)

	result := newResult(b.position, b.judgement)
	result.Page, result.Verdict = page.String(), verdict
	result.Outcome, result.Reply = "Valid.", report.Question+" "+reply.Short
	result.About = text.Plain(fmt.Sprintf("Agreement %s of %s with %s, as of %s",
		b.AgreementID, b.Origin, b.Principal, b.SnapshotAt.Format(report.TimeLayout)))
	result.Lines = slices.Concat(reply.Reasons(), checkedLines(verdict), result.Lines)
	b.tally, b.cautioned = reply.Tally, len(verdict.Cautions()) > 0

	result.Tone = reply.Tone
	if (b.cautioned || b.err != nil) && result.Tone != report.Bad {
		result.Tone = report.Warning
	}
	if b.err != nil {
		addBadStamp(&result, b.err)
	}
	if b.conflict != nil {
		b.conflict.addToCard(&result)
	}
	return result, nil
}

// checkedLines says what the bundle was compared with, beyond the trust file.
func checkedLines(verdict report.Verdict) (lines text.Lines) {
	lines.AddIf(verdict.StampedAt == nil, "It has no trusted stamp, so its dates are the provider's word.")
	if kept := verdict.Kept; kept != nil {
		lines = append(lines, fmt.Sprintf("Kept records: %s found in the bundle, %s passed over.",
			text.Number(kept.Checked), text.Number(kept.Skipped)))
	}
	for _, caution := range verdict.Cautions() {
		lines = append(lines, sentence(caution))
	}
	return lines
}

// addBadStamp leaves the verdict that `verify` gives the bundle and its stamps together.
func addBadStamp(result *Result, err error) {
	result.Outcome = "Valid, but its stamp is not."
	result.Verdict = report.Verdict{Bundle: result.Verdict.Bundle}
	faults, damaged := errors.AsType[verify.Faults](err)
	if damaged {
		result.Verdict.Faults = faults
		result.Lines = append(faultLines(faults), result.Lines...)
		return
	}
	result.Outcome = "Valid, but its stamp was not checked."
	result.Verdict.Error = new(err.Error())
	result.Lines = slices.Insert(result.Lines, 0, sentence(err.Error()))
}

// sentence makes a message of the command line's kind fit for the page.
func sentence(message string) string {
	message = text.Plain(message) + "."
	if first := message[0]; 'a' <= first && first <= 'z' {
		return strings.ToUpper(message[:1]) + message[1:]
	}
	return message
}
