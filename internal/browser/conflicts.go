package browser

import (
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// relation is what two snapshots share if they can be compared: a service, and either
// an agreement or an offer.
type relation struct {
	origin, service, agreement string
	offer                      wire.Digest
}

// conflict is a fork or a rollback against another bundle.
type conflict struct {
	verify.History
	other *file
}

// compare compares a bundle with the earlier ones, since a pack has both sides of a
// fork, and each is valid by itself. It returns those whose cards must now change.
// Each bundle keeps only its first conflict: one proves the point.
func (c *checker) compare(next *validBundle) (contradicted []*validBundle) {
	for _, key := range []relation{
		{origin: next.Origin, service: next.ServiceID, agreement: next.AgreementID},
		{origin: next.Origin, service: next.ServiceID, offer: next.Offer},
	} {
		for _, other := range c.related[key] {
			if key.agreement == "" && other.AgreementID == next.AgreementID {
				continue // compared already
			}
			history, err := verify.Compare(next.evidence, other.evidence)
			if err != nil || history.Relation == verify.Consistent {
				continue
			}
			if next.conflict == nil {
				next.conflict = &conflict{history, other.file}
			}
			if other.conflict == nil {
				other.conflict = &conflict{history, next.file}
				contradicted = append(contradicted, other)
			}
		}
		c.related[key] = append(c.related[key], next)
	}
	return contradicted
}

func (c *conflict) place() string { return report.Place(verify.Fault{Member: c.Member, Line: c.Line}) }

// addTo puts the conflict in a report. The pack's index may have counted it already.
func (c *conflict) addTo(run *report.Run) {
	if c.Relation == verify.Fork {
		run.Doubts.Forks = max(run.Doubts.Forks, 1)
	} else {
		run.Doubts.Rollbacks = max(run.Doubts.Rollbacks, 1)
	}
	other := c.other.as("Contradicted by")
	other.Name += ", from " + c.place()
	run.Inputs = append(run.Inputs, other)
}

func (c *conflict) addToCard(result *Result) {
	result.Tone, result.Outcome = report.Bad, "Valid, but contradicted."
	if result.Verdict.Valid {
		result.Verdict.AddHistory(c.other.Path, c.History)
	}
	line := fmt.Sprintf("This and %s show a %s: the provider signed two histories of one agreement, which part at %s. "+
		"Keep both as proof.", c.other.Path, c.Relation, c.place())
	result.Lines = slices.Insert(result.Lines, 0, text.Plain(line))
}
