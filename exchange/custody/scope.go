package custody

import (
	"fmt"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// These match anywhere in a purpose, which is a free word: a wrong refusal costs a new agreement, and a wrong
// acceptance a false claim.
var (
	training    = regexp.MustCompile(`train|fine[_.-]*tun|tuning`)
	notTraining = regexp.MustCompile(`(^|[_.-])(con|re)strain`)
)

func namesTraining(purpose wire.Word) bool {
	return training.MatchString(notTraining.ReplaceAllString(string(purpose), " "))
}

// CheckScope refuses terms with any use that deleting a copy does not undo. [Open] requires it, so ask before accepting
// an offer.
func CheckScope(terms agent.Terms) error {
	const advice = "make a storage agreement for the actions retrieve and store alone"
	actions := api.Words(terms.Actions)
	if profile, _ := wire.Parse[wire.Profile](terms.Profile); !profile.Storage {
		return fmt.Errorf("the agreement has the profile %s, which has no storage reports; %s", terms.Profile, advice)
	}
	if !actions.Has(wire.Store) || !(wire.Words{api.Retrieve, wire.Store}).HasAll(actions) {
		return fmt.Errorf("managed custody cannot answer for the actions %v; %s", actions, advice)
	}
	for _, purpose := range api.Words(terms.Purposes) {
		if namesTraining(purpose) {
			return fmt.Errorf("managed custody cannot answer for the purpose %q, "+
				"since deleting a copy does not undo training; make an agreement without it", purpose)
		}
	}
	return nil
}
