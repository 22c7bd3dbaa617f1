package exchange_test

import (
	"crypto"
	"crypto/ecdsa"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

// reissue makes a party's credential again, for that key.
func (w *world) reissue(party loopback.Party, key *ecdsa.PrivateKey, prefixes ...string) (loopback.Party, error) {
	old := party.Credential
	client := service.Client{
		ID: old.ClientID, Role: old.Role, PrincipalID: old.PrincipalID, Key: &key.PublicKey, Prefixes: prefixes,
	}
	party.Key = key
	err := w.Service.Store.Provision(w.t.Context(), client, func(c exchange.Credential) error {
		party.Credential = c
		return nil
	})
	return party, err
}

func TestAGatewayKeepsItsPrefixesUntilItIsGivenOthers(t *testing.T) {
	w := start(t, "free")
	receipt := routeOf(w.agree(), "receipt")
	edge := must(w.Service.Provision(t.Context(), "edge", exchange.Gateway, w.Origin.URL+"/other/"))
	w.refused("not_found", second(w.call(must(w.reissue(edge, edge.Key)), receipt, nil)))
	must(w.call(must(w.reissue(edge, edge.Key, w.Origin.URL+"/")), receipt, nil))
}

func TestNothingIsSignedWithAKeyThatTheServiceDoesNotKnow(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	s, a, stranger := w.Service, w.agree(), newKey()
	const refusal = "does not know the key"
	w.fails(refusal, second(agent.New(agent.Config{Credential: s.Agent.Credential, Key: stranger})))
	w.fails(refusal, second(gateway.Open(ctx,
		s.JournalPath, gateway.Config{Credential: s.Gateway.Credential, Key: stranger})))
	w.fails(refusal, second(payment.Mandate(s.Payer.Credential, stranger, w.offer().Bytes, payment.Limit{})))

	// A credential that lists no keys cannot prevent it, and the refusal names the cure.
	open := func(party loopback.Party) *agent.Agreement {
		return must(must(s.ClientOf(party)).Open(filepath.Dir(a.KeptPath())))
	}
	unlisted := edited(s.Agent, func(p *loopback.Party) { p.Key, p.Credential.KeyIDs = stranger, nil })
	w.fails("once the provider adds that key", second(open(unlisted).Report(ctx, agent.Event{Action: "retrieve"})))
	both := must(w.reissue(s.Agent, stranger))
	both.Key = s.Agent.Key
	equal(w, len(must(open(both).Flush(ctx))), 1)
}

func TestPartyKeysAreCapped(t *testing.T) {
	w := start(t, "free")
	s := w.Service
	db := pgtest.Open(t, s.StorePath)
	defer db.Close()
	// Each party has one key already, and is filled up to one short of its cap.
	for _, c := range []struct {
		party  loopback.Party
		filler string
		limit  int
	}{{s.Agent, "agent", 64}, {s.Gateway, "other", 1024}} {
		must(db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
			INSERT INTO parties SELECT $2, 'kid-' || i, role, jwk FROM n, parties WHERE party_id = $3`,
			c.limit-2, c.filler, c.party.Credential.ClientID))
		last := must(w.reissue(c.party, newKey()))
		w.fails(fmt.Sprint(c.limit), second(w.reissue(c.party, newKey())))
		must(w.reissue(last, last.Key))
	}
}

func TestTermsThatHoldASecretAreRefused(t *testing.T) {
	w := start(t, "free")
	s := w.Service
	serve := func(terms []byte) error {
		handler, err := service.New(s.Store, service.Config{Keys: []crypto.Signer{s.Key}, Terms: terms})
		if err == nil {
			handler.Close()
		}
		return err
	}
	key := must(os.ReadFile(s.KeyFile))
	w.fails("a private key", serve(key))
	w.fails("a private key", serve(append([]byte("Our terms.\n"), key...)))
	w.fails("a private key", serve(must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(key))))
	w.fails("a private key", serve([]byte("{\n \"d\": \"x\",\n \"kty\": \"EC\"\n}")))
	w.fails("a credential", serve(must(os.ReadFile(s.Admin.CredentialFile))))
	w.fails("a database", serve([]byte("SQLite format 3\x00")))
	w.ok(serve([]byte("Keep your PRIVATE KEY and your credential secret.\xff")))
}
