package exchange_test

import (
	"io"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// listKeyOf makes the origin's mistake, and returns the digest of the revision before it.
func (w *world) listKeyOf(party loopback.Party) wire.Digest {
	before := wire.DigestOf(w.siteFile(wire.AuthorityURLPath))
	w.clock.Advance(time.Second)
	must(w.Site.Appoint(origin.Appointment{ServiceID: "mistake", BaseURL: w.Origin.URL, Key: &party.Key.PublicKey}))
	return before
}

func citedBy(acknowledgement []byte) wire.Digest {
	return must(wire.ParseSigned[wire.Intake](decode[api.Acknowledgement](acknowledgement,
		nil).Intake)).Body.AuthorityDigest
}

func TestAgreementsGoOnAfterTheOriginListsTheirGatewaysKey(t *testing.T) {
	w, logged := startLogged(t)
	s, ctx := w.Service, t.Context()
	served, untouched := w.agree(), w.agree()
	must(served.Fetch(ctx, io.Discard))
	asked := w.introspection(untouched)
	before := w.listKeyOf(s.Gateway)

	// The very operation that brings the revision is refused, and so are later ones.
	w.refused("untrusted_party", second(w.introspect(asked)))
	w.refused("untrusted_party", second(w.introspect(asked)))
	must(w.Site.Withdraw("mistake"))
	w.clock.Advance(10 * time.Minute)

	w.ok(s.Drain(ctx))
	equal(w, citedBy(must(w.send(s.Agent, w.report(served)))), before)
	equal(w, citedBy(must(w.send(s.Agent, w.report(untouched)))), wire.DigestOf(w.siteFile(wire.AuthorityURLPath)))
	must(served.Report(ctx, agent.Event{Action: "retrieve"}))
	equal(w, must(served.Revoke(ctx)).State, "revoked")
	s.Handler.Refresh(ctx)
	s.Handler.Refresh(ctx)
	equal(w, [2]int{logged("stays under revision"), logged("needs a new id and key")}, [2]int{1, 1})
	equal(w, must(s.Handler.Health(ctx)).BarredClients, 1)
	equal(w, w.audit(untouched).Deliveries.Admitted, 0)
	audit := w.audit(served)
	if audit.Reports.Total != 3 || audit.Deliveries.Sent != 1 || audit.State != "revoked" || len(audit.Findings) > 0 {
		t.Errorf("the export has %+v", audit.Figures)
	}
}

func TestAClashedAgreementEndsWithItsRevisionOrItsServicesRight(t *testing.T) {
	w := start(t, "free")
	s, a := w.Service, w.agree()
	w.listKeyOf(s.Agent)
	w.refused("untrusted_party", second(w.call(s.Agent, "offers", w.request())))
	w.refused("untrusted_party", second(w.token(a)))
	// A barred client can still be given a new secret, to send what it owes.
	s.Agent = must(w.reissue(s.Agent, s.Agent.Key))
	w.fails("use a new id and key", second(w.reissue(s.Agent, newKey())))
	must(w.send(s.Agent, w.report(a)))

	w.clock.Advance(364 * 24 * time.Hour)
	must(w.Site.Renew())
	must(w.send(s.Agent, w.report(a)))
	w.clock.Advance(2 * 24 * time.Hour)
	w.fails("can cite nothing after revision", w.refused("not_appointed", second(w.send(s.Agent, w.report(a)))))

	w.clock.Advance(-2 * 24 * time.Hour)
	must(w.Site.Appoint(origin.Appointment{ServiceID: s.ID, Capabilities: []string{"export_evidence", "issue_status"}}))
	w.refused("not_appointed", second(w.send(s.Agent, w.report(a))))
	must(w.call(s.Admin, routeOf(a, "status"), nil))
}

func TestAPaymentMayNotCiteARevisionThatListsThePayersKey(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	a := must(w.Service.Accept(ctx, w.folder(), w.Request()))
	w.listKeyOf(w.Service.Payer)
	w.fails("too late a revision", w.refused("untrusted_party", w.Service.Pay(ctx, a)))
	equal(w, w.rows("payments"), 0)
}
