package origin

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Rights is what one service may do under a revision.
type Rights struct {
	ServiceID    string   `json:"service_id"`
	Capabilities []string `json:"capabilities"`
	Prefixes     []string `json:"resource_prefixes"`
	KeyIDs       []string `json:"key_ids"`
}

// describe says what a new revision publishes. previous is nil for the first.
func describe(previous, next *wire.Revision) Published {
	body := &next.Body
	published := Published{
		URL: string(body.Origin) + wire.AuthorityURLPath, Digest: next.Digest.String(), Revision: int64(body.Revision),
		ExpiresAt: body.ExpiresAt.Std(),
	}
	for _, service := range body.Services {
		rights := Rights{
			ServiceID: string(service.ServiceID), Capabilities: api.Strings(service.Capabilities),
			Prefixes: union(service.ResourcePrefixes),
		}
		for _, key := range service.Keys {
			rights.KeyIDs = append(rights.KeyIDs, string(key.Kid))
		}
		published.Services = append(published.Services, rights)
	}
	published.UploadBy = uploadBy(previous, next)
	if previous != nil {
		published.Warnings = authorityWarnings(&previous.Body, body)
	}
	return published
}

// uploadBy returns when a revision that takes a right away must be served, or zero for any other.
func uploadBy(previous, next *wire.Revision) time.Time {
	loses := func(service wire.Service) bool { return losesARight(service, &next.Body) }
	if previous == nil || !slices.ContainsFunc(previous.Body.Services, loses) {
		return time.Time{}
	}
	return next.Body.IssuedAt.Add(rules.WithdrawalGrace).Std()
}

func losesARight(before wire.Service, next *wire.Authority) bool {
	after := next.Bound(before.Binding(next.Origin))
	return after == nil || !after.Capabilities.HasAll(before.Capabilities) ||
		slices.ContainsFunc(before.ResourcePrefixes, func(prefix wire.URL) bool { return !after.Covers(prefix) }) ||
		slices.ContainsFunc(before.Keys, func(key wire.ServiceKey) bool {
			end := next.IssuedAt
			if _, kept := next.Key(key.Kid); kept != nil {
				end = kept.NotAfter
			}
			return end < min(key.NotAfter, next.ExpiresAt)
		})
}

// retiredBy returns the revision whose rotation ended a key, or nil. The keys of a withdrawn service are not retired:
// it may be appointed again, to export.
func retiredBy(history []*wire.Revision, kid wire.ID) *wire.Authority {
	var owner *wire.Service
	for _, revision := range history {
		body := &revision.Body
		service, key := body.Key(kid)
		if key != nil && key.NotAfter < body.ExpiresAt ||
			key == nil && owner != nil && body.Bound(owner.Binding(body.Origin)) != nil {
			return body
		}
		owner = service
	}
	return nil
}
