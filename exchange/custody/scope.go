package custody

import (
	"fmt"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Purposes are free words, so these match anywhere in one: a wrong refusal costs
// a new agreement, and a wrong acceptance a false claim.
var (
	training    = regexp.MustCompile(`train|fine[_.-]*tun|tuning`)
	notTraining = regexp.MustCompile(`(^|[_.-])(con|re)strain`)
)

func namesTraining(purpose wire.Word) bool {
	return training.MatchString(notTraining.ReplaceAllString(string(purpose), " "))
}

// checkScope admits only uses that deleting a copy undoes.
func checkScope(terms *rules.Agreement) error {
	const advice = "make a storage agreement for the actions retrieve and store alone"
	offer := &terms.Offer.Body
	if !terms.Profile.Storage {
		return fmt.Errorf("the agreement has the profile %s, which has no storage reports; %s", terms.Profile, advice)
	}
	if !offer.Actions.Has(wire.Store) || !(wire.Words{api.Retrieve, wire.Store}).HasAll(offer.Actions) {
		return fmt.Errorf("managed custody cannot answer for the actions %v; %s", offer.Actions, advice)
	}
	for _, purpose := range offer.Purposes {
		if namesTraining(purpose) {
			return fmt.Errorf("managed custody cannot answer for the purpose %q, since deleting a copy does not undo training; make an agreement without it", purpose)
		}
	}
	return nil
}
