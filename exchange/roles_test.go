package exchange_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func TestEachRouteIsConfinedToItsRolesAndTheirOwnAgreements(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	s, a := w.Service, w.agree()
	own := map[exchange.Role]loopback.Party{
		exchange.Agent: s.Agent, exchange.Gateway: s.Gateway, exchange.Payer: s.Payer, exchange.Admin: s.Admin,
	}
	others := map[exchange.Role]loopback.Party{
		exchange.Agent:   must(s.Provision(ctx, "other-agent", exchange.Agent)),
		exchange.Gateway: must(s.Provision(ctx, "other-gateway", exchange.Gateway, w.Origin.URL+"/elsewhere/")),
		exchange.Payer:   must(s.Provision(ctx, "other-payer", exchange.Payer)),
	}
	offer := w.offer()
	mandate := sign(s.Payer.Key, w.mandateFor(offer))
	acceptance := edited(acceptanceOf(offer), func(a *wire.Acceptance) { a.MandateDigest = &mandate.Digest })
	payment := decode[api.Status](w.call(s.Agent, routeOf(a, "status"), nil)).Payment
	asked := w.introspection(a)
	// Each body is one that its sender could have signed, for the first agent's offer or agreement.
	same := func(body any) func(loopback.Party) any { return func(loopback.Party) any { return body } }
	for _, route := range []struct {
		path    string
		body    func(loopback.Party) any
		allowed []exchange.Role
		foreign string // the code for another client in an allowed role
	}{
		{"offers", same(w.request()), []exchange.Role{exchange.Agent}, "wrong_client"},
		{"agreements", func(p loopback.Party) any {
			acceptance := edited(acceptance, func(a *wire.Acceptance) {
				a.ClientID, a.ReporterID = wire.ID(p.Credential.ClientID), wire.ID(p.Credential.ClientID)
			})
			return api.Accept{Acceptance: sign(p.Key, acceptance).Token, Mandate: &mandate.Token}
		}, []exchange.Role{exchange.Agent}, "not_found"},
		{"tokens", same(api.TokenRequest{AgreementID: idOf(a)}), []exchange.Role{exchange.Agent}, "not_found"},
		{"introspect", same(asked), []exchange.Role{exchange.Gateway}, "invalid_token"},
		{"events", func(p loopback.Party) any {
			report := w.report(a)
			if p.Credential.Role == exchange.Gateway {
				report = w.deliveryReport(a, asked.RequestID)
			}
			report.ReporterID = wire.ID(p.Credential.ClientID)
			return api.Event{Report: sign(p.Key, report).Token}
		}, []exchange.Role{exchange.Agent, exchange.Gateway}, "not_found"},
		{
			routeOf(a, "receipt"), same(nil),
			[]exchange.Role{exchange.Agent, exchange.Gateway, exchange.Payer, exchange.Admin}, "not_found",
		},
		{
			routeOf(a, "status"), same(nil),
			[]exchange.Role{exchange.Agent, exchange.Gateway, exchange.Payer, exchange.Admin}, "not_found",
		},
		{
			routeOf(a, "payments"), same(api.Payment{Payment: *payment}),
			[]exchange.Role{exchange.Payer, exchange.Admin}, "not_found",
		},
		{
			routeOf(a, "revoke"), same(api.Revoke{IdempotencyKey: "k"}),
			[]exchange.Role{exchange.Agent, exchange.Admin}, "not_found",
		},
	} {
		t.Log(route.path)
		sound := route.body(own[route.allowed[0]])
		for _, secret := range []string{"", "made-up", string(asked.Token)} {
			w.refused("unauthenticated", second(w.call(edited(s.Agent, func(p *loopback.Party) {
				p.Credential.Secret = secret
			}), route.path, sound)))
		}
		for role, party := range own {
			if !slices.Contains(route.allowed, role) {
				w.refused("wrong_role", second(w.call(party, route.path, sound)))
			} else if other, exists := others[role]; exists {
				w.refused(route.foreign, second(w.call(other, route.path, route.body(other))))
			}
		}
		for _, role := range route.allowed {
			w.ok(second(w.call(own[role], route.path, route.body(own[role]))))
		}
	}
	equal(w, w.audit(a).Reports.Total, 2)
}

func TestRequestsOutsideTheRoutes(t *testing.T) {
	w := start(t, "free")
	s, offer := w.Service, w.offer()
	for _, path := range []string{
		"", "offers/", "agreements/x", "agreements/x/y", "agreements/x/receipt", "contexts/x",
		"contexts/" + offer.Digest.Hex(),
	} {
		w.refused("not_found", second(w.call(s.Admin, path, nil)))
	}
	w.refused("method_not_allowed", second(w.call(s.Agent, "offers", nil)))
	w.refused("too_large", second(w.call(s.Agent, "offers", make([]byte, api.MaxBodyBytes+1))))
	sound := string(wire.Encode(w.request()))
	for _, body := range []string{
		"", "[]", "\uFEFF" + sound, sound + "x", strings.Replace(sound, "{", `{"extra":1,`, 1),
		strings.Replace(sound, "3600", "36e2", 1),
	} {
		w.refused("malformed_request", second(w.call(s.Agent, "offers", []byte(body))))
	}
	// Contexts are public and exact, and outlive an outage.
	w.serveInstead(wire.AuthorityURLPath, nil)
	for digest, want := range map[wire.Digest][]byte{
		offer.Body.TermsDigest: []byte(loopback.Terms), offer.Body.PolicyDigest: w.siteFile(wire.PolicyURLPath),
		offer.Body.AuthorityDigest: w.siteFile(wire.AuthorityURLPath),
	} {
		equal(w, string(must(w.do(http.MethodGet, s.BaseURL+"contexts/"+digest.Hex(), "", nil))), string(want))
	}
	// A provider publishes no copy of the origin's documents under their own names.
	w.fails("404", second(w.do(http.MethodGet, w.Provider.URL+wire.AuthorityURLPath, "", nil)))
}

func TestProvisioning(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	provision := func(client service.Client) (made exchange.Credential, err error) {
		err = s.Store.Provision(ctx, client, func(c exchange.Credential) error { made = c; return nil })
		return made, err
	}
	fresh := &newKey().PublicKey
	for want, client := range map[string]service.Client{
		"share a key":               {ID: "new", Role: exchange.Payer, Key: &s.Agent.Key.PublicKey},
		"shares a key with service": {ID: "new", Role: exchange.Payer, Key: &s.Key.PublicKey},
		"has the role agent":        {ID: "agent", Role: exchange.Payer, Key: fresh},
		"needs a public key":        {ID: "new", Role: exchange.Gateway},
		"needs a principal":         {ID: "new", Role: exchange.Agent, Key: fresh},
		"only a gateway":            {ID: "new", Role: exchange.Admin, Prefixes: []string{w.Resource}},
		"must be a URL that begins": {
			ID: "new", Role: exchange.Gateway, Key: fresh, Prefixes: []string{"https://other.example/"},
		},
		"the client id": {ID: "two words", Role: exchange.Admin},
		"the role":      {ID: "new", Role: "root"},
	} {
		w.fails(want, second(provision(client)))
	}
	w.fails("disk full", s.Store.Provision(ctx, service.Client{ID: "admin", Role: exchange.Admin},
		func(exchange.Credential) error { return errors.New("disk full") }))
	equal(w, w.rows("credentials"), 4)
	must(w.call(s.Admin, routeOf(a, "receipt"), nil))

	// A new key and secret: the old secret ends, and both keys verify.
	asked, old, key := w.introspection(a), s.Agent, newKey()
	renewed := loopback.Party{
		Key: key,
		Credential: must(provision(service.Client{
			ID: "agent", Role: exchange.Agent, PrincipalID: "p", Key: &key.PublicKey,
		})),
	}
	w.fails("replaced by a later one", w.refused("unauthenticated", second(w.send(old, w.report(a)))))
	w.refused("invalid_token", second(w.introspect(asked)))
	s.Agent = renewed
	asked = w.introspection(a)
	must(w.send(renewed, w.report(a)))
	equal(w, w.audit(a).Reports.Total, 1)

	stored := must(os.ReadFile(w.backup()))
	if !w.inPostgreSQL() {
		stored = slices.Concat(must(os.ReadFile(s.StorePath)), must(os.ReadFile(s.StorePath+"-wal")))
	}
	equal(w, bytes.Contains(stored, []byte(old.Credential.Secret)), false)
	for _, secret := range []string{renewed.Credential.Secret, string(asked.Token)} {
		must(wire.Parse[wire.Bytes32](secret))
		if bytes.Contains(stored, []byte(secret)) ||
			!bytes.Contains(stored, []byte(wire.DigestOf([]byte(secret)).Hex())) {
			t.Error("the store must hold the hash of each secret, and not the secret")
		}
	}

	w.ok(s.Store.Disable(ctx, "agent"))
	w.refused("unauthenticated", second(w.send(renewed, w.report(a))))
	w.refused("invalid_token", second(w.introspect(asked)))
	w.fails("no client", s.Store.Disable(ctx, "nobody"))
}
