package exchange_test

import (
	"crypto/ecdsa"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func (w *world) mandateFor(offer *wire.Doc[wire.Offer]) wire.Mandate {
	return wire.Mandate{
		Binding: w.binding(), PayerID: "payer", ClientID: "agent", OfferDigest: offer.Digest,
		Currency: loopback.Currency, MaxAmount: loopback.Amount, ExpiresAt: w.now() + 3600,
	}
}

func (w *world) acceptanceWith(offer *wire.Doc[wire.Offer], mandate *wire.Signed[wire.Mandate]) api.Accept {
	acceptance := edited(acceptanceOf(offer), func(a *wire.Acceptance) { a.MandateDigest = &mandate.Digest })
	return api.Accept{Acceptance: sign(w.Service.Agent.Key, acceptance).Token, Mandate: &mandate.Token}
}

func (w *world) paidAcceptance(offer *wire.Doc[wire.Offer]) api.Accept {
	return w.acceptanceWith(offer, sign(w.Service.Payer.Key, w.mandateFor(offer)))
}

// statement is a sound confirmation, not yet signed.
func (w *world) statement(a *agent.Agreement) wire.Payment {
	mandate := must(wire.ParseEnvelope(*decode[api.Receipt](w.call(w.Service.Payer, routeOf(a, "receipt"),
		nil)).Mandate))
	return wire.Payment{
		Binding: w.binding(), AuthorityDigest: wire.DigestOf(w.siteFile(wire.AuthorityURLPath)), AgreementID: idOf(a),
		MandateDigest: mandate.Digest,
		PaymentID:     "invoice", State: wire.Confirmed, Amount: loopback.Amount, Currency: loopback.Currency,
		IssuedAt: w.now(),
	}
}

func (w *world) pay(a *agent.Agreement, key *ecdsa.PrivateKey, statement wire.Payment) error {
	return second(w.call(w.Service.Admin, routeOf(a, "payments"), api.Payment{Payment: sign(key, statement).Token}))
}

func TestAPaidAgreementNeedsASeparatePayersMandate(t *testing.T) {
	w := start(t, "storage-paid")
	s, offer := w.Service, w.offer()
	with := func(key *ecdsa.PrivateKey, edit func(*wire.Mandate)) error {
		return second(w.call(s.Agent,
			"agreements", w.acceptanceWith(offer, sign(key, edited(w.mandateFor(offer), edit)))))
	}
	w.refused("payment_gate", second(w.accept(acceptanceOf(offer))))
	w.refused("untrusted_party", with(s.Agent.Key, func(m *wire.Mandate) { m.PayerID = "agent" }))
	w.refused("untrusted_party", with(s.Agent.Key, func(*wire.Mandate) {}))
	w.refused("payment_gate", with(s.Payer.Key, func(m *wire.Mandate) { m.MaxAmount-- }))
	w.refused("payment_gate", with(s.Payer.Key, func(m *wire.Mandate) { m.Currency = "USD" }))
	w.refused("payment_gate", with(s.Payer.Key, func(m *wire.Mandate) { m.ExpiresAt = w.now() }))
	w.refused("record_mismatch", with(s.Payer.Key, func(m *wire.Mandate) { m.OfferDigest[0] ^= 1 }))
	w.refused("record_mismatch", with(s.Payer.Key, func(m *wire.Mandate) { m.ClientID = "other" }))
	w.fails(
		"allows 499 minor units of EUR, but the price is 500 minor units of EUR",
		second(payment.Mandate(s.Payer.Credential, s.Payer.Key,
			offer.Bytes, payment.Limit{Amount: 499, Currency: "EUR", ExpiresAt: w.clock.Now()})))
	w.ok(s.Store.Disable(t.Context(), "payer"))
	w.refused("untrusted_party", with(s.Payer.Key, func(*wire.Mandate) {}))
	equal(w, w.rows("agreements"), 0)

	// A paid service makes no free agreement either.
	free := w.Rule()
	free.Allow.Price = nil
	w.ok(w.SetPolicy(free))
	w.refused("profile_mismatch", second(w.call(s.Agent, "offers", w.request())))
}

func TestNoAccessUntilAnAppointedServiceConfirms(t *testing.T) {
	w, ctx := start(t, "storage-paid"), t.Context()
	s := w.Service
	w.clock.Advance(time.Hour)
	a, other := must(s.Accept(ctx, w.folder(), w.Request())), must(s.Accept(ctx, w.folder(), w.Request()))
	w.clock.Advance(10 * time.Second)
	sound := w.statement(a)
	pay := func(edit func(*wire.Payment)) error { return w.pay(a, w.PaymentKey, edited(sound, edit)) }
	w.refused("unauthorized_signer", w.pay(a, s.Key, sound))
	w.refused("unauthorized_signer", w.pay(a, s.Payer.Key, sound))
	w.refused("untrusted_authority", pay(func(p *wire.Payment) { p.AuthorityDigest[0] ^= 1 }))
	w.refused("payment_gate", pay(func(p *wire.Payment) { p.Amount++ }))
	w.refused("payment_gate", pay(func(p *wire.Payment) { p.Currency = "USD" }))
	w.refused("record_mismatch", pay(func(p *wire.Payment) { p.MandateDigest[0] ^= 1 }))
	w.refused("record_mismatch", w.pay(other, w.PaymentKey, sound))
	w.refused("bad_chronology", pay(func(p *wire.Payment) { p.IssuedAt -= 71 }))
	equal(w, w.refused("bad_chronology", pay(func(p *wire.Payment) { p.IssuedAt++ })).Retryable, true)
	w.refused("payment_required", second(a.Fetch(ctx, io.Discard)))

	w.ok(pay(func(p *wire.Payment) { p.PaymentID, p.State = "bounced", wire.Failed }))
	w.refused("payment_required", second(a.Fetch(ctx, io.Discard)))
	w.refused("idempotency_conflict", pay(func(p *wire.Payment) { p.PaymentID = "bounced" }))
	equal(w, w.refused("bad_chronology", pay(func(p *wire.Payment) { p.IssuedAt-- })).Retryable, false)
	equal(w, w.audit(a).Payment.State, "failed")

	w.ok(pay(func(*wire.Payment) {}))
	w.refused("payment_gate", pay(func(p *wire.Payment) { p.PaymentID = "twice" }))
	must(a.Fetch(ctx, io.Discard))
	equal(w, w.audit(a).Payment.State, "confirmed")

	// A withdrawn payment service cannot reach back to a revision that listed it.
	backdated := w.statement(other)
	must(w.Site.Withdraw("payments"))
	w.refused("unauthorized_signer", w.pay(other, w.PaymentKey, backdated))
	w.fails("may not state payments", s.Pay(ctx, other))
	equal(w, w.audit(other).Payment.State, "none")
}

func TestAFreeAgreementTakesNoPayment(t *testing.T) {
	w := start(t, "storage-free")
	a, offer := w.agree(), w.offer()
	w.refused("profile_mismatch", second(w.call(w.Service.Admin, routeOf(a, "payments"), api.Payment{Payment: "x"})))
	w.refused("profile_mismatch", second(w.call(w.Service.Agent, "agreements", w.paidAcceptance(offer))))
}

func TestAPaymentThatIsStatedAgainGetsTheOriginal(t *testing.T) {
	w := start(t, "paid")
	a := must(w.Service.Accept(t.Context(), w.folder(), w.Request()))
	statement := payment.Statement{
		AgreementID: string(idOf(a)), PaymentID: "invoice", Amount: loopback.Amount, Currency: loopback.Currency,
	}
	record := func() (string, error) {
		return payment.Record(t.Context(),
			payment.Config{Key: w.PaymentKey, Credential: w.Service.Admin.Credential, HTTP: w.HTTP, Clock: w.Clock},
			statement)
	}
	first := must(record())
	w.clock.Advance(time.Hour)
	must(w.Site.Renew())
	equal(w, must(record()), first)
	statement.Failed = true
	w.refused("idempotency_conflict", second(record()))
	equal(w, w.rows("payments"), 1)
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			next.ServeHTTP(rw, r)
		} else {
			rw.Write(wire.Encode(api.Payment{Payment: first}))
		}
	})
	w.fails("another statement", second(record()))
}

func TestAMandateForAResavedOfferIsRefusedWithTheCause(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	dir := w.folder()
	offer := must(w.Service.Client.Offer(ctx, dir, w.Request()))
	resaved := append(must(os.ReadFile(filepath.Join(dir, "offer.json"))), '\n')
	mandate := sign(w.Service.Payer.Key, w.mandateFor(must(wire.ParseDoc[wire.Offer](resaved))))
	assent := agent.Assent{TermsDigest: offer.TermsDigest, Mandate: mandate.Token}
	w.fails("a re-saved copy", second(w.Service.Client.Accept(ctx, dir, assent)))
}
