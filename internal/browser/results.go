package browser

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// maxFaultsShown is for the list of results. The report has them all.
const maxFaultsShown = 3

// tell sends the result of verifying the bundle at a position.
func (c *checker) tell(position int, evidence *verify.Evidence, err error) {
	b := c.bundles[position]
	result := Result{
		Kind:     "result",
		Position: position,
		Name:     report.Plain(b.Path),
		Verdict:  report.Verdict{Bundle: b.Path},
		PageName: strings.TrimSuffix(path.Base(b.Path), bundle.Extension) + ".html",
	}
	if faults, invalid := errors.AsType[verify.Faults](err); invalid {
		err = c.describeInvalid(&result, b, faults)
	} else if err == nil {
		err = c.describeValid(&result, b, evidence)
	}
	if err != nil {
		c.totals.unchecked++
		result.Tone = report.Warning
		result.Outcome = "Not checked."
		result.Reply = sentence(err.Error())
		result.Verdict.Error = new(err.Error())
	}
	if len(b.stamps) > len(c.stampsToRead(b)) {
		result.Lines = append(result.Lines, "Its stamp was not read, since the trust file pins no timestamp authority.")
	}
	c.send(result)
	if result.Verdict.Valid {
		c.compare(&validBundle{position: position, evidence: evidence, verdict: result.Verdict})
	}
}

func (c *checker) describeRun(b stampedBundle, first ...report.Input) report.Run {
	inputs := slices.Concat(first, c.shared)
	for _, file := range c.stampsToRead(b) {
		inputs = append(inputs, describe(report.StampInput, file))
	}
	run := report.NewRun(c.Version, b.Path, inputs...)
	run.OnlyChecks = true
	return run
}

func (c *checker) describeInvalid(result *Result, b stampedBundle, faults verify.Faults) error {
	var page strings.Builder
	if err := report.FaultsPage(&page, c.describeRun(b, describe(report.BundleInput, b.File)), faults); err != nil {
		return err
	}
	c.totals.invalid++
	result.Page = page.String()
	result.Tone = report.Bad
	result.Outcome = "Not valid."
	result.Reply = "Nothing that it says of itself is shown as fact."
	result.Verdict.Faults = faults
	for _, fault := range faults[:min(len(faults), maxFaultsShown)] {
		result.Lines = append(result.Lines, report.FaultLine(fault))
	}
	if more := len(faults) - maxFaultsShown; more > 0 {
		result.Lines = append(result.Lines, fmt.Sprintf("The report has %s.", report.Count(more, "more fault")))
	}
	return nil
}

func (c *checker) describeValid(result *Result, b stampedBundle, evidence *verify.Evidence) error {
	measured, err := metrics.Measure(evidence, time.Time{})
	if err != nil {
		return err
	}
	var page strings.Builder
	if err := report.Page(&page, c.describeRun(b), measured); err != nil {
		return err
	}
	result.Page = page.String()
	result.Outcome = "Valid."
	result.Verdict = report.ValidVerdict(b.Path, evidence, measured.Figures)
	result.Tone, result.Reply, result.Lines = report.Answer(measured)
	cautions := result.Verdict.Cautions()
	if len(cautions) > 0 && result.Tone != report.Bad {
		result.Tone = report.Warning
	}
	c.totals.addValid(result.Tone)

	summary := evidence.Summary()
	result.Lines = append(result.Lines, fmt.Sprintf("Agreement %s of %s, as of %s.", summary.AgreementID, summary.Origin, summary.SnapshotAt.Format(report.TimeLayout)))
	if summary.Kept != nil {
		result.Lines = append(result.Lines, fmt.Sprintf("Kept records: %s found in the bundle, %s passed over.", report.Number(summary.Kept.Checked), report.Number(summary.Kept.PassedOver)))
	}
	for _, warning := range cautions {
		result.Lines = append(result.Lines, sentence(warning))
	}
	return nil
}

type agreementKey struct{ origin, id string }

type validBundle struct {
	position    int
	evidence    *verify.Evidence
	verdict     report.Verdict
	hasConflict bool
}

// compare holds a bundle against the others of its agreement, since a pack has
// both sides of a fork, and each is valid by itself.
func (c *checker) compare(next *validBundle) {
	key := agreementKey{*next.verdict.Origin, *next.verdict.AgreementID}
	for _, other := range c.byAgreement[key] {
		// Compare refuses only the snapshots of two services, which may use one id.
		history, err := verify.Compare(next.evidence, other.evidence)
		if err == nil && history.Relation != verify.Consistent {
			c.tellConflict(next, other, history)
			c.tellConflict(other, next, history)
		}
	}
	c.byAgreement[key] = append(c.byAgreement[key], next)
}

// tellConflict names only a bundle's first conflict: one proves the point.
func (c *checker) tellConflict(b, other *validBundle, history verify.History) {
	if b.hasConflict {
		return
	}
	b.hasConflict = true
	c.totals.conflicts++
	b.verdict.AddHistory(other.verdict.Bundle, history)
	line := fmt.Sprintf("This and %s show a %s: the provider signed two histories of one agreement, which part at %s. Keep both as proof.",
		other.verdict.Bundle, history.Relation, report.Place(verify.Fault{Member: history.Member, Line: history.Line}))
	c.send(Conflict{"conflict", b.position, "Valid, but contradicted.", report.Plain(line), b.verdict})
}

// totals counts the results. The last three count among the valid.
type totals struct {
	valid, invalid, unchecked     int
	breaches, doubtful, conflicts int
}

func (t *totals) addValid(tone report.Tone) {
	t.valid++
	switch tone {
	case report.Bad:
		t.breaches++
	case report.Warning:
		t.doubtful++
	}
}

func (t *totals) done() Done {
	var outcomes, remarks []string
	add := func(list *[]string, count int, words string) {
		if count > 0 {
			*list = append(*list, report.Number(count)+" "+words)
		}
	}
	add(&outcomes, t.valid, "valid")
	add(&outcomes, t.invalid, "not valid")
	add(&outcomes, t.unchecked, "not checked")
	add(&remarks, t.breaches, "with content kept too long")
	add(&remarks, t.doubtful, "with other findings or doubts")
	add(&remarks, t.conflicts, "contradicted by another bundle")

	done := Done{Kind: "done", Tone: report.Good}
	done.Headline = fmt.Sprintf("%s: %s.", report.Count(t.valid+t.invalid+t.unchecked, "bundle"), strings.Join(outcomes, ", "))
	if len(remarks) > 0 {
		done.Detail = "Among the valid: " + strings.Join(remarks, "; ") + "."
	}
	switch {
	case t.invalid+t.breaches+t.conflicts > 0:
		done.Tone = report.Bad
	case t.unchecked+t.doubtful > 0:
		done.Tone = report.Warning
	}
	return done
}

// sentence makes a message of the command line's kind fit for the page.
func sentence(message string) string {
	message = report.Plain(message) + "."
	if first := message[0]; 'a' <= first && first <= 'z' {
		return strings.ToUpper(message[:1]) + message[1:]
	}
	return message
}
