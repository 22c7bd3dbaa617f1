package origin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

// announce tells of a document's consequences, and reports whether it is to be written.
func (s *Site) announce(published Published) (write bool) {
	if s.warn != nil {
		for _, warning := range published.Warnings {
			s.warn(warning)
		}
	}
	return !s.dryRun
}

// authorityWarnings names each service that can no longer take some of its agreements' reports.
func authorityWarnings(previous, next *wire.Authority) (warnings []string) {
	for _, before := range previous.Services {
		if !before.Capabilities.Has(wire.ReceiveEvents) {
			continue
		}
		where := ""
		if after := next.Bound(before.Binding(next.Origin)); after != nil && after.Capabilities.Has(wire.ReceiveEvents) {
			lost := slices.DeleteFunc(slices.Clone(before.ResourcePrefixes), after.Covers)
			if len(lost) == 0 {
				continue
			}
			where = " for some resources beneath " + strings.Join(api.Strings(lost), " and ")
		}
		advice := "let it keep receive_events and export_evidence until the last copy has ended"
		if before.Capabilities.Has(wire.IssueAgreements) {
			advice = "use `odexa-evidence origin handover` instead, and withdraw it once the last copy has ended"
		}
		warnings = append(warnings, fmt.Sprintf("service %q will take no more reports%s, so every copy still held under "+
			"its agreements will be end_missing, however well its holder deletes it; %s", before.ServiceID, where, advice))
	}
	return warnings
}

// policyWarnings says what a new policy ends. previous is nil if there is none.
func policyWarnings(previous, next *policy.Document) (warnings []string) {
	if previous != nil && slices.ContainsFunc(previous.Rules, func(rule policy.Rule) bool { return rule.Allow != nil }) {
		warnings = append(warnings, fmt.Sprintf("this ends access under every agreement made under revision %d, "+
			"even where its rule is unchanged; agents must agree again, and their copies keep their deadlines",
			previous.Revision))
		for _, rule := range previous.Rules {
			if rule.Allow != nil && rule.Allow.Price != nil {
				warnings = append(warnings, fmt.Sprintf("that includes access which was paid for, and may have had "+
					"up to %d seconds to run: %s; those payers may be owed a refund",
					rule.Allow.MaxAccessSeconds, describePrice(rule)))
			}
		}
	}
	for i, named := range next.Rules {
		for j, other := range next.Rules {
			if overcharges(other, named) {
				warnings = append(warnings, fmt.Sprintf("rules[%d] does not make it cheaper for %s where rules[%d] "+
					"matches too, since the highest price holds; name the principals that are to pay in that rule",
					i, strings.Join(api.Strings(named.Principals), ", "), j))
			}
		}
	}
	return warnings
}

func describePrice(rule policy.Rule) string {
	who := "any principal"
	if rule.Principals != nil {
		who = strings.Join(api.Strings(rule.Principals), ", ")
	}
	return fmt.Sprintf("%s at %s, beneath %s", who, rules.Money(rule.Allow.Price.Amount, rule.Allow.Price.Currency),
		strings.Join(api.Strings(rule.ResourcePrefixes), " and "))
}

// overcharges reports whether a rule for everyone sets a higher price on all the resources of a prefix than one that
// names principals, which was most likely meant as an exception.
func overcharges(general, named policy.Rule) bool {
	if general.Allow == nil || general.Allow.Price == nil || general.Principals != nil ||
		named.Allow == nil || named.Principals == nil {
		return false
	}
	isCheaper := named.Allow.Price == nil || named.Allow.Price.Amount < general.Allow.Price.Amount
	return isCheaper && slices.ContainsFunc(named.ResourcePrefixes, general.Covers) &&
		slices.ContainsFunc(named.Actions, general.Actions.Has) && slices.ContainsFunc(named.Purposes, general.Purposes.Has)
}
