package exchange_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

var assent = agent.Assent{TermsDigest: wire.DigestOf([]byte(loopback.Terms)).String()}

func TestTheAgentVerifiesTheOfferItself(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	client, dir := w.Service.Client, w.folder()
	for _, c := range []struct {
		want string
		edit func(*wire.Offer)
	}{
		{"not those that the origin's policy sets", func(o *wire.Offer) { o.RetentionSeconds++ }},
		{"not those that the origin's policy sets", func(o *wire.Offer) { o.ReportUsage = nil }},
		{"not those that the origin's policy sets", func(o *wire.Offer) {
			o.ReportUsage[0].Endpoint = "https://other.example/"
		}},
		{"price does not belong", func(o *wire.Offer) { o.Price = &wire.Price{Currency: "EUR", PayeeID: "p"} }},
		{"use_seconds", func(o *wire.Offer) { o.UseSeconds-- }},
		{"binding", func(o *wire.Offer) { o.Binding.ServiceID = "other" }},
		{"offer_stale", func(o *wire.Offer) { o.PolicyDigest[0] ^= 1 }},
		{"offer_stale", func(o *wire.Offer) { o.AuthorityDigest[0] ^= 1 }},
		{"check both clocks", func(o *wire.Offer) { o.IssuedAt, o.ExpiresAt = o.IssuedAt+61, o.ExpiresAt+61 }},
	} {
		w.rewrite("offers", func(body []byte) []byte {
			return wire.Encode(edited(*decode[wire.Offer](body, nil), c.edit))
		})
		w.fails(c.want, second(client.Offer(ctx, dir, w.Request())))
	}
	w.rewrite("contexts", func([]byte) []byte { return []byte("Anything goes.") })
	client = must(w.Service.ClientOf(w.Service.Agent)) // which has not seen the true terms
	w.fails("terms_digest", second(client.Offer(ctx, dir, w.Request())))
	w.fails("holds no offer", second(client.Accept(ctx, dir, assent)))

	w.Provider.Intercept(nil)
	equal(w, string(must(client.Offer(ctx, dir, w.Request())).Text), loopback.Terms)
	w.fails("nothing was signed", second(client.Accept(ctx, dir, agent.Assent{TermsDigest: wire.Digest{}.String()})))
	equal(w, w.rows("agreements"), 0)
}

func TestALostOrFalseReceiptIsAskedForAgain(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	client, dir := w.Service.Client, w.folder()
	must(client.Offer(ctx, dir, w.Request()))
	w.clock.Advance(time.Minute)
	w.refused("offer_expired", second(client.Accept(ctx, dir, assent)))
	must(client.Offer(ctx, dir, w.Request()))

	w.rewrite("agreements", lose)
	w.fails("502", second(client.Accept(ctx, dir, assent)))
	for want, forge := range map[string]func(wire.Receipt) string{
		"unauthorized_signer": func(r wire.Receipt) string { return sign(newKey(), r).Token },
		"use_expires_at":      func(r wire.Receipt) string { r.UseExpiresAt++; return sign(w.Service.Key, r).Token },
		"acceptance_digest": func(r wire.Receipt) string {
			r.AcceptanceDigest[0] ^= 1
			return sign(w.Service.Key, r).Token
		},
		"bad_signature": func(r wire.Receipt) string {
			return must(wire.Sign(wire.Signer{Kid: must(api.PartySigner(w.Service.Key)).Kid, Key: newKey()}, r)).Token
		},
	} {
		w.rewrite("agreements", func(body []byte) []byte {
			reply := decode[api.Receipt](body, nil)
			reply.Receipt = forge(*must(wire.ParseSigned[wire.Receipt](reply.Receipt)).Body)
			return wire.Encode(reply)
		})
		w.fails(want, second(client.Accept(ctx, dir, assent)))
	}
	equal(w, errors.Is(second(client.Offer(ctx, dir, w.Request())), agent.ErrPending), true)
	equal(w, errors.Is(second(client.Open(dir)), agent.ErrPending), true)

	// Even long after, and after a handover, it is the one original agreement.
	w.Provider.Intercept(nil)
	issued := w.clock.Now()
	w.clock.Advance(time.Hour)
	old := must(w.HandOver(ctx))
	a := must(client.Accept(ctx, dir, assent))
	equal(w, a.Details().IssuedAt, issued)
	w.Service = old
	equal(w, w.rows("agreements"), 1)
	w.fails("already holds an agreement", second(client.Offer(ctx, dir, w.Request())))
}

func TestTheAgentVerifiesIntakesAndStatuses(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	report := must(a.Sign(agent.Event{Action: "retrieve"}))
	for want, forge := range map[string]func(wire.Intake) api.Acknowledgement{
		"unauthorized_signer": func(i wire.Intake) api.Acknowledgement { return api.Acknowledge(sign(s.Agent.Key, i)) },
		"the intake names": func(i wire.Intake) api.Acknowledgement {
			i.PayloadDigest[0] ^= 1
			return api.Acknowledge(sign(s.Key, i))
		},
		"agreement_id": func(i wire.Intake) api.Acknowledgement {
			i.AgreementID = "x"
			return api.Acknowledge(sign(s.Key, i))
		},
		"does not repeat": func(i wire.Intake) api.Acknowledgement {
			return edited(api.Acknowledge(sign(s.Key, i)), func(a *api.Acknowledgement) { a.ReceivedAt-- })
		},
	} {
		w.rewrite("events", func(body []byte) []byte {
			return wire.Encode(forge(*must(wire.ParseSigned[wire.Intake](decode[api.Acknowledgement](body,
				nil).Intake)).Body))
		})
		w.fails(want, second(a.Publish(ctx, report.JWS)))
	}
	equal(w, len(must(os.ReadFile(a.KeptPath()))), 0)

	active := must(w.call(s.Agent, routeOf(a, "status"), nil))
	w.rewrite("agreements/", func([]byte) []byte { return active })
	w.fails("says that the agreement is active", second(a.Revoke(ctx)))
	w.clock.Advance(61 * time.Second)
	w.fails("check both clocks", second(a.Status(ctx)))
	w.Provider.Intercept(nil)
	equal(w, must(a.Status(ctx)).State, "revoked")
	revived := edited(*must(wire.ParseSigned[wire.Status](decode[api.Status](active, nil).Status)).Body,
		func(s *wire.Status) { s.IssuedAt = w.now() })
	w.rewrite("status", func([]byte) []byte { return wire.Encode(api.Status{Status: sign(s.Key, revived).Token}) })
	w.fails("follows a status that ended", second(a.Status(ctx)))

	// What the service signed and did not store is in the kept file, for the auditor.
	w.clock.Advance(2 * time.Minute)
	w.fails("omitted_record", second(s.Audit(ctx, a)))
}

func TestACredentialGoesOnlyToTheAppointedService(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	w.Origin.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if api.Bearer(r) == s.Agent.Credential.Secret || r.URL.Path != loopback.ResourcePath && api.Bearer(r) != "" {
			t.Errorf("%s was sent a secret", r.URL)
		}
		next.ServeHTTP(rw, r)
	})
	must(a.Fetch(ctx, io.Discard))
	w.Protect(s.Guard, http.RedirectHandler("/moved", http.StatusFound))
	w.fails("302", second(a.Fetch(ctx, io.Discard)))
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(rw, r, w.Origin.URL+"/collect", http.StatusTemporaryRedirect)
	})
	w.fails("307", second(a.Status(ctx)))

	before := w.Provider.Requests()
	appointment := origin.Appointment{
		ServiceID: s.ID, BaseURL: s.BaseURL, DelegationID: "another", Key: &s.Key.PublicKey,
	}
	for _, next := range []*origin.Appointment{nil, &appointment} {
		if next == nil {
			must(w.Site.Withdraw(s.ID))
		} else {
			must(w.Site.Appoint(*next))
		}
		w.refused("not_appointed", second(a.Status(ctx)))
		w.refused("not_appointed", second(a.Report(ctx, agent.Event{Action: "retrieve"})))
		w.refused("not_appointed", second(s.Agree(ctx, w.folder())))
	}
	equal(w, w.Provider.Requests(), before)
}

func TestReportsWaitInTheOutboxAndAreKeptOnce(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a := w.agree()
	dir := filepath.Dir(a.KeptPath())
	w.rewrite("events", lose)
	w.fails("agent flush", second(a.Report(ctx, agent.Event{EventID: "first", Action: "retrieve"})))
	w.serveInstead(wire.AuthorityURLPath, nil)
	w.refused("authority_unavailable", second(a.Report(ctx, agent.Event{EventID: "first", Action: "transform"})))
	w.refused("authority_unavailable", second(a.Report(ctx, agent.Event{EventID: "second", Action: "retrieve"})))
	reopened := must(w.Service.Client.Open(dir)) // with the origin still down
	w.Provider.Intercept(nil)
	w.Origin.Intercept(nil)
	sent, err := reopened.Flush(ctx)
	w.refused("duplicate_record", err)
	equal(w, len(sent), 2)
	equal(w, len(must(reopened.Flush(ctx))), 0)
	equal(w, len(must(filepath.Glob(filepath.Join(dir, "outbox", "*.refused")))), 1)

	// A crash cuts a line short; then two handles send one report at once.
	kept := must(os.ReadFile(a.KeptPath()))
	w.ok(os.WriteFile(a.KeptPath(), append(kept, kept[:100]...), 0o600))
	report := must(a.Sign(agent.Event{Action: "retrieve"}))
	var senders sync.WaitGroup
	for _, handle := range []*agent.Agreement{a, reopened, a, reopened} {
		senders.Go(func() { must(handle.Publish(ctx, report.JWS)) })
	}
	senders.Wait()
	equal(w, bytes.Count(must(os.ReadFile(a.KeptPath())), []byte("\n")), 3)

	// Getting a lost receipt again costs none of them.
	w.ok(os.Remove(filepath.Join(dir, "receipt.jws")))
	must(w.Service.Client.Accept(ctx, dir, assent))
	equal(w, w.audit(a).Evidence.Summary().Kept.Checked, 3)
}

func TestAChangedFolderIsRefused(t *testing.T) {
	w := start(t, "paid-asset")
	dir := filepath.Dir(w.agree().KeptPath())
	for _, name := range []string{
		"format", "policy.json", "terms.txt", "request.json", "offer.json", "mandate.jws", "acceptance.jws",
		"receipt.jws", "asset.jws", "authority/000002.json",
	} {
		path := filepath.Join(dir, name)
		original := must(os.ReadFile(path))
		w.ok(os.WriteFile(path, append(bytes.Clone(original), "\r\n"...), 0o600))
		w.fails(dir, second(w.Service.Client.Open(dir)))
		w.ok(os.Remove(path))
		w.fails(dir, second(w.Service.Client.Open(dir)))
		w.ok(os.WriteFile(path, original, 0o600))
	}
	must(w.Service.Client.Open(dir))
	other := must(w.Service.ClientOf(must(w.Service.Provision(t.Context(), "other", exchange.Agent))))
	w.fails(`belongs to client "agent"`, second(other.Open(dir)))
	w.fails("holds other files", second(other.Offer(t.Context(), w.SiteDir, w.Request())))
}

func TestContentMustBeTheAgreedAsset(t *testing.T) {
	w := start(t, "free-asset")
	a := w.agree()
	w.Protect(w.Service.Guard, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		io.WriteString(rw, strings.ToUpper(loopback.Content))
	}))
	w.fails("that of the agreed asset", second(a.Fetch(t.Context(), io.Discard)))
}

func TestAURLIsTakenInAnyCaseOfItsHost(t *testing.T) {
	w := start(t, "free")
	typed := strings.ToUpper(w.Origin.URL)
	request := w.Request()
	request.ResourceURL = typed + loopback.ResourcePath
	equal(w, must(w.Service.Accept(t.Context(), t.TempDir(), request)).Details().ResourceURL, w.Resource)
	must(w.Service.Provision(t.Context(), "edge", exchange.Gateway, typed+"/articles/"))
}

func TestARetriedAcceptanceGetsItsReceiptWhileTheOriginIsDown(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	client, lost, fresh := w.Service.Client, w.folder(), w.folder()
	must(client.Offer(ctx, lost, w.Request()))
	must(client.Offer(ctx, fresh, w.Request()))
	w.rewrite("agreements", lose)
	w.fails("502", second(client.Accept(ctx, lost, assent)))
	w.Provider.Intercept(nil)
	w.serveInstead(wire.AuthorityURLPath, nil)
	must(client.Accept(ctx, lost, assent))
	for range 2 {
		w.refused("authority_unavailable", second(client.Accept(ctx, fresh, assent)))
	}
	equal(w, w.rows("agreements"), 1)
}
