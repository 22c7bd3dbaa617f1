package exchange_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func TestTokensAndAdmissions(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	asked := w.introspection(a)
	if asked.Token == w.introspection(a).Token {
		t.Error("a repeated request gave the same token")
	}
	try := func(id wire.ID, edit func(*api.Introspection)) error {
		return second(w.introspect(edited(edited(asked, edit), func(i *api.Introspection) { i.RequestID = id })))
	}
	w.refused("invalid_token", try("1", func(i *api.Introspection) { i.Token = "made-up" }))
	w.refused("outside_scope", try("2", func(i *api.Introspection) { i.ResourceURL += "?page=2" }))
	w.refused("outside_scope", try("3", func(i *api.Introspection) { i.Actions = wire.Words{"transform"} }))
	w.refused("outside_scope", try("4", func(i *api.Introspection) { i.Purposes = wire.Words{"search", "research"} }))
	// An id is spent by a refusal as by an admission.
	w.refused("request_replayed", try("4", func(*api.Introspection) {}))
	w.clock.Advance(299 * time.Second)
	equal(w, decode[api.Admitted](w.introspect(asked)).ExpiresAt, w.now()+1)
	w.refused("request_replayed", second(w.introspect(asked)))
	w.clock.Advance(time.Second)
	w.refused("invalid_token", try("5", func(*api.Introspection) {}))
	equal(w, w.audit(a).Deliveries.Admitted, 1)
}

func TestAPolicyEditStopsAccessAndNothingElse(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a := w.agree()
	asked, accepted := w.introspection(a), w.siteFile(wire.PolicyURLPath)
	w.ok(w.SetPolicy(w.Rule()))
	w.refused("policy_changed", second(w.token(a)))
	w.refused("policy_changed", second(w.introspect(asked)))
	w.serveInstead(wire.PolicyURLPath, accepted)
	w.refused("authority_conflict", second(w.token(a)))
	w.serveInstead(wire.PolicyURLPath, nil)
	w.refused("policy_unavailable", second(w.token(a)))
	must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	equal(w, must(a.Status(ctx)).State, "active")
	w.Origin.Intercept(nil)
	must(w.agree().Fetch(ctx, io.Discard))
	equal(w, w.audit(a).Terms.UseExpiresAt, a.Details().UseExpiresAt)
}

func TestStatusIsLazyAndEndsForGood(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, revoked, expired := w.Service, w.agree(), w.agree()
	equal(w, w.rows("status_attestations"), 0)
	for range 3 {
		w.clock.Advance(time.Second)
		equal(w, must(revoked.Status(ctx)), agent.Status{
			State: "active", EffectiveAt: revoked.Details().IssuedAt, IssuedAt: w.clock.Now(),
		})
	}
	equal(w, [2]int{w.rows("status_attestations"), w.rows("status_history")}, [2]int{3, 1})

	asked, at := w.introspection(revoked), w.clock.Now()
	original := must(w.call(s.Admin, routeOf(revoked, "revoke"), api.Revoke{IdempotencyKey: "k"}))
	w.refused("agreement_revoked", second(w.token(revoked)))
	w.refused("agreement_revoked", second(w.introspect(asked)))
	w.clock.Advance(24 * time.Hour)
	equal(w, string(must(w.call(s.Admin, routeOf(revoked, "revoke"), api.Revoke{IdempotencyKey: "k"}))),
		string(original))
	equal(w, must(revoked.Revoke(ctx)), agent.Status{State: "revoked", EffectiveAt: at, IssuedAt: w.clock.Now()})

	w.refused("agreement_expired", second(w.token(expired)))
	equal(w, must(expired.Revoke(ctx)), agent.Status{
		State: "expired", EffectiveAt: expired.Details().AccessExpiresAt, IssuedAt: w.clock.Now(),
	})
	equal(w, [2]int{w.rows("status_attestations"), w.rows("status_history")}, [2]int{6, 3})

	w.clock.Advance(-24*time.Hour - time.Second)
	w.refused("agreement_revoked", second(w.token(revoked)))
	w.refused("agreement_expired", second(w.token(expired)))
	equal(w, must(expired.Status(ctx)).State, "expired")
	w.clock.Advance(25 * time.Hour)
	equal(w, w.audit(revoked).State+w.audit(expired).State, "revokedexpired")
}

func TestAClockThatStepsBackLeavesTheLogsInOrder(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	w.clock.Advance(time.Hour)
	offer := w.offer()
	w.clock.Advance(-time.Minute)
	receipt := must(wire.ParseSigned[wire.Receipt](decode[api.Receipt](w.accept(acceptanceOf(offer))).Receipt))
	equal(w, receipt.Body.IssuedAt, offer.Body.IssuedAt)

	a := w.agree()
	w.clock.Advance(time.Minute)
	latest := must(a.Status(ctx)).IssuedAt
	must(a.Fetch(ctx, io.Discard))
	w.ok(w.Service.Drain(ctx))
	w.clock.Advance(-40 * time.Second)
	must(a.Fetch(ctx, io.Discard))
	w.ok(w.Service.Drain(ctx))
	equal(w, must(a.Report(ctx, agent.Event{Action: "retrieve"})).ReceivedAt, latest)
	equal(w, must(a.Revoke(ctx)).EffectiveAt, latest)
	w.clock.Advance(40 * time.Second)
	equal(w, w.audit(a).Reports.Total, 3)
}

func TestWithoutCurrentAuthorityOnlyExactRetriesAreAnswered(t *testing.T) {
	w := start(t, "paid")
	s, a, ended := w.Service, w.agree(), w.agree()
	older := w.siteFile(wire.AuthorityURLPath)
	must(w.Site.Renew())
	current := w.siteFile(wire.AuthorityURLPath)
	unpaid := must(s.Accept(t.Context(), w.folder(), w.Request()))
	asked, accepted, report := w.introspection(a), w.paidAcceptance(w.offer()), w.report(a)
	payment := api.Payment{Payment: *decode[api.Status](w.call(s.Agent, routeOf(a, "status"), nil)).Payment}

	retries := []func() ([]byte, error){
		func() ([]byte, error) { return w.call(s.Agent, "agreements", accepted) },
		func() ([]byte, error) { return w.call(s.Agent, routeOf(a, "receipt"), nil) },
		func() ([]byte, error) { return w.send(s.Agent, report) },
		func() ([]byte, error) {
			return w.call(s.Agent, routeOf(ended, "revoke"), api.Revoke{IdempotencyKey: "k"})
		},
		func() ([]byte, error) { return w.call(s.Payer, routeOf(a, "payments"), payment) },
	}
	var originals []string
	for _, retry := range retries {
		originals = append(originals, string(must(retry())))
	}
	pending, statement := w.paidAcceptance(w.offer()), w.statement(unpaid)
	for _, outage := range []struct {
		code  string
		cause func()
	}{
		{"authority_unavailable", func() { w.serveInstead(wire.AuthorityURLPath, nil) }},
		{"authority_unavailable", func() { w.serveInstead(wire.AuthorityURLPath, []byte("<html>")) }},
		{"authority_conflict", func() { w.serveInstead(wire.AuthorityURLPath, older) }},
		{"authority_conflict", func() { w.serveInstead(wire.AuthorityURLPath, append(current, ' ')) }},
		{"not_appointed", func() { w.Origin.Intercept(nil); must(w.Site.Withdraw(s.ID)) }},
		// A withdrawal is remembered, although every operation that saw it was refused.
		{"authority_conflict", func() { w.serveInstead(wire.AuthorityURLPath, current) }},
	} {
		outage.cause()
		w.refused(outage.code, second(w.call(s.Agent, "offers", w.request())))
		w.refused(strings.Replace(outage.code, "not_appointed", "offer_stale", 1),
			second(w.call(s.Agent, "agreements", pending)))
		w.refused(outage.code, second(w.token(a)))
		asked.RequestID += "x"
		w.refused(outage.code, second(w.introspect(asked)))
		w.refused(outage.code, second(w.call(s.Agent, routeOf(a, "status"), nil)))
		w.refused(outage.code, second(w.call(s.Agent, routeOf(a, "revoke"), api.Revoke{IdempotencyKey: "k"})))
		w.refused(outage.code, second(w.send(s.Agent, w.report(a))))
		equal(w, w.refused(outage.code, w.pay(unpaid, w.PaymentKey, statement)).Retryable, true)
		for i, retry := range retries {
			equal(w, string(must(retry())), originals[i])
		}
	}
}

func TestTheOriginsCertificateIsVerified(t *testing.T) {
	w := start(t, "free")
	w.fails("certificate", second(w.Service.Store.Refresh(t.Context(), &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}},
	})))
	// Nor is a history with a gap taken, since the gap could hide a withdrawal.
	w.serveInstead(wire.RevisionURLPath(1), nil)
	w.refused("authority_unavailable", second(w.Service.Store.Refresh(t.Context(), w.HTTP)))
	equal(w, w.rows("revisions"), 0)
}
