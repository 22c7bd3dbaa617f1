package exchange_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

func TestOffersThatAreRefused(t *testing.T) {
	w := start(t, "free")
	ask := func(edit func(*wire.Request)) error {
		return second(w.call(w.Service.Agent, "offers", edited(w.request(), edit)))
	}
	w.refused("wrong_client", ask(func(r *wire.Request) { r.PrincipalID = "someone" }))
	w.refused("record_mismatch", ask(func(r *wire.Request) { r.Binding.DelegationID = nil }))
	w.refused("record_mismatch", ask(func(r *wire.Request) { r.ResourceURL = "https://other.example/articles/x" }))
	w.refused("policy_denied", ask(func(r *wire.Request) { r.Purposes = wire.Words{"training"} }))
	w.refused("policy_denied", ask(func(r *wire.Request) { r.UseSeconds = 400 * 86400 }))
	// An ordinary service stays closed to the storage member.
	w.refused("profile_mismatch", ask(func(r *wire.Request) { r.ReportingProfile = new(wire.StorageSessions) }))

	// A free service does not give away what has a price.
	priced := w.Rule()
	priced.Allow.Price = &wire.Price{Amount: 1, Currency: "EUR", PayeeID: "p"}
	w.ok(w.SetPolicy(priced))
	w.refused("profile_mismatch", ask(func(*wire.Request) {}))

	// Nor does it demand reports that it may not collect, or act outside its prefixes.
	w.ok(w.SetPolicy(w.Rule()))
	must(w.Site.Appoint(origin.Appointment{ServiceID: w.Service.ID, Capabilities: []string{"issue_agreements"}}))
	w.refused("not_appointed", ask(func(*wire.Request) {}))
	must(w.Site.Appoint(origin.Appointment{
		ServiceID: w.Service.ID, Capabilities: []string{"issue_agreements", "receive_events"},
		Prefixes: []string{w.Origin.URL + "/other/"},
	}))
	w.refused("not_appointed", ask(func(*wire.Request) {}))
	equal(w, w.rows("offers"), 0)
}

func TestStorageIsChosenExplicitlyAndOwesOneDestination(t *testing.T) {
	w := start(t, "storage-free")
	s := w.Service
	w.refused("profile_mismatch",
		second(w.call(s.Agent, "offers", edited(w.request(), func(r *wire.Request) { r.ReportingProfile = nil }))))
	w.refused("profile_mismatch", second(w.call(s.Agent,
		"offers", edited(w.request(), func(r *wire.Request) { r.ReportingProfile = new("storage_sessions_v2") }))))
	offer := w.offer()
	equal(w, offer.Body.Price, nil)
	w.refused("profile_mismatch",
		second(w.accept(edited(acceptanceOf(offer), func(a *wire.Acceptance) { a.ReportingProfile = nil }))))
	// The offer without its storage member is not the offer.
	projected := wire.DigestOf(wire.Encode(edited(offer.Body, func(o *wire.Offer) { o.ReportingProfile = nil })))
	w.refused("not_found", second(w.accept(edited(acceptanceOf(offer), func(a *wire.Acceptance) {
		a.OfferDigest = projected
	}))))
	a := w.agree()
	w.refused("profile_mismatch",
		second(w.send(s.Agent, edited(w.report(a), func(r *wire.Report) { r.EventProfile = nil }))))
	delivery := w.deliveryReport(a, decode[api.Admitted](w.introspect(w.introspection(a))).RequestID)
	w.refused("malformed_record", second(w.send(s.Gateway,
		edited(delivery, func(r *wire.Report) { r.EventProfile = new(wire.StorageSessions) }))))
	must(w.send(s.Gateway, delivery))

	withDuties := func(duties ...policy.Duty) ([]byte, error) {
		rule := w.Rule()
		rule.Allow.ReportUsage = duties
		w.ok(w.SetPolicy(rule))
		return w.call(s.Agent, "offers", w.request())
	}
	ours, theirs := policy.Duty{DeadlineSeconds: 600}, policy.Duty{
		Endpoint: "https://auditor.example/events", DeadlineSeconds: 60,
	}
	w.refused("record_mismatch", second(withDuties()))
	w.refused("record_mismatch", second(withDuties(theirs)))
	w.refused("record_mismatch", second(withDuties(ours, theirs)))
	events := wire.URL(s.BaseURL + "events")
	combined := decode[wire.Offer](withDuties(ours, policy.Duty{Endpoint: events, DeadlineSeconds: 90})).ReportUsage
	equal(w, [1]wire.Destination(combined), [1]wire.Destination{{Endpoint: events, DeadlineSeconds: 90}})
}

func TestAnOfferNeedsItsWholeMinute(t *testing.T) {
	w := start(t, "free")
	brief := must(origin.Open(w.SiteDir, origin.Options{Clock: w.Clock, Validity: 100 * time.Second}))
	for _, c := range []struct {
		code    string
		shorten func()
	}{
		{"policy_unavailable", func() {
			must(brief.SetPolicy(wire.Encode(map[string]any{"rules": []policy.Rule{w.Rule()}})))
		}},
		{"not_appointed", func() { must(brief.Renew()) }},
		{"not_appointed", func() { must(w.Site.RotateKey(w.Service.ID, &newKey().PublicKey, 100*time.Second)) }},
	} {
		c.shorten()
		w.clock.Advance(40 * time.Second)
		equal(w, w.offer().Body.ExpiresAt, w.now()+60)
		w.clock.Advance(time.Second)
		w.refused(c.code, second(w.call(w.Service.Agent, "offers", w.request())))
		w.ok(w.SetPolicy(w.Rule()))
		must(w.Site.Renew())
	}
}

func TestAcceptanceBindsTheExactOffer(t *testing.T) {
	w := start(t, "free")
	s, sound := w.Service, acceptanceOf(w.offer())
	accept := func(edit func(*wire.Acceptance)) error { return second(w.accept(edited(sound, edit))) }
	w.refused("not_found", accept(func(a *wire.Acceptance) { a.OfferDigest[0] ^= 1 }))
	w.refused("record_mismatch", accept(func(a *wire.Acceptance) { a.Nonce = "other" }))
	w.refused("record_mismatch", accept(func(a *wire.Acceptance) { a.PrincipalID = "other" }))
	w.refused("record_mismatch", accept(func(a *wire.Acceptance) { a.Binding.ServiceID = "other" }))
	w.refused("wrong_client", accept(func(a *wire.Acceptance) { a.ClientID = "other" }))
	w.refused("wrong_client", accept(func(a *wire.Acceptance) { a.ReporterID = "gateway" }))
	w.refused("profile_mismatch", accept(func(a *wire.Acceptance) { a.ReportingProfile = new(wire.StorageSessions) }))
	w.refused("profile_mismatch", accept(func(a *wire.Acceptance) { a.MandateDigest = new(wire.Digest) }))
	post := func(token string) error { return second(w.call(s.Agent, "agreements", api.Accept{Acceptance: token})) }
	signer := must(api.PartySigner(s.Agent.Key))
	w.refused("malformed_record", post(must(signer.SignPayload(wire.KindAcceptance,
		wire.Encode(edited(sound, func(a *wire.Acceptance) { a.Intent = "consider" }))))))
	w.refused("untrusted_party", post(sign(s.Gateway.Key, sound).Token))
	w.refused("bad_signature", post(must(wire.Sign(wire.Signer{Kid: signer.Kid, Key: newKey()}, sound)).Token))
	equal(w, w.rows("agreements"), 0)

	// Each call signs anew, so these are different encodings of one payload, racing.
	receipts := make([]string, 8)
	var racers sync.WaitGroup
	for i := range receipts {
		racers.Go(func() { receipts[i] = string(must(w.accept(sound))) })
	}
	racers.Wait()
	w.clock.Advance(time.Hour)
	for _, receipt := range receipts {
		equal(w, receipt, string(must(w.accept(sound))))
	}
	w.refused("offer_taken", accept(func(a *wire.Acceptance) { a.IdempotencyKey = "another" }))
	w.refused("idempotency_conflict", second(w.accept(edited(acceptanceOf(w.offer()), func(a *wire.Acceptance) {
		a.IdempotencyKey = sound.IdempotencyKey
	}))))
	equal(w, w.rows("agreements"), 1)
}

func TestOffersExpireAndGoStale(t *testing.T) {
	w := start(t, "free")
	timely, late := w.offer(), w.offer()
	w.clock.Advance(59 * time.Second)
	must(w.accept(acceptanceOf(timely)))
	w.clock.Advance(time.Second)
	w.refused("offer_expired", second(w.accept(acceptanceOf(late))))
	for _, change := range []func(){
		func() { must(w.Site.Renew()) },
		func() { w.ok(w.SetPolicy(w.Rule())) },
		func() { w.serveInstead(wire.PolicyURLPath, append(w.siteFile(wire.PolicyURLPath), ' ')) },
	} {
		offer := w.offer()
		change()
		w.refused("offer_stale", second(w.accept(acceptanceOf(offer))))
	}
	equal(w, w.rows("agreements"), 1)
}

// delayed runs operation, and lets time pass just before the clock's last reading in it: the third, after those of the
// observation and of the write lock.
func (w *world) delayed(by time.Duration, operation func() error) error {
	return w.delayedAt(3, by, operation)
}

func (w *world) delayedAt(last int32, by time.Duration, operation func() error) error {
	var reads atomic.Int32
	w.onRead.Store(new(func() {
		if reads.Add(1) == last {
			w.clock.Advance(by)
		}
	}))
	defer w.onRead.Store(nil)
	err := operation()
	equal(w, reads.Load(), last)
	return err
}

func TestDeadlinesAreCheckedAgainBeforeTheCommit(t *testing.T) {
	w := start(t, "free")
	s, a := w.Service, w.agree()
	const delay = 2 * time.Second
	until := func(at wire.Time) { w.clock.Advance(at.Std().Sub(w.clock.Now()) - time.Second) }

	offer := w.offer()
	until(offer.Body.ExpiresAt)
	w.refused("offer_expired", w.delayed(delay, func() error { return second(w.accept(acceptanceOf(offer))) }))

	brief := must(wire.ParseDoc[wire.Offer](must(w.call(s.Agent,
		"offers", edited(w.request(), func(r *wire.Request) { r.AccessSeconds = 1 })))))
	w.refused("agreement_expired", w.delayed(delay, func() error { return second(w.accept(acceptanceOf(brief))) }))
	equal(w, w.rows("agreements"), 1)

	asked := w.introspection(a)
	until(w.now() + 300)
	w.refused("invalid_token", w.delayed(delay, func() error { return second(w.introspect(asked)) }))
	asked = w.introspection(a)
	w.refused("invalid_token", w.delayed(30*time.Second, func() error { return second(w.introspect(asked)) }))

	report := w.report(a)
	w.refused("authority_unavailable",
		w.delayed(31*time.Second, func() error { return second(w.send(s.Agent, report)) }))

	expiry := wire.TimeOf(a.Details().AccessExpiresAt)
	until(expiry)
	asked = w.introspection(a)
	for _, operation := range []func() error{
		func() error { return second(w.token(a)) },
		func() error { return second(w.introspect(asked)) },
	} {
		until(expiry)
		w.refused("agreement_expired", w.delayed(delay, operation))
	}
	// The limit on statuses reads the clock once more.
	until(expiry)
	w.refused("agreement_expired",
		w.delayedAt(4, delay, func() error { return second(w.call(s.Agent, routeOf(a, "status"), nil)) }))

	must(w.Site.RotateKey(s.ID, &newKey().PublicKey, time.Second))
	w.refused("not_appointed", w.delayed(delay, func() error { return second(w.send(s.Agent, report)) }))
	equal(w, w.rows("admissions")+w.rows("status_attestations")+w.rows("intakes"), 0)
}
