package exchange_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func TestAListOfReportsIsTakenInOrderOrNotAtAll(t *testing.T) {
	t.Run("with a key in memory", func(t *testing.T) { sendLists(start(t, "free")) })
	t.Run("with a key in a device", func(t *testing.T) {
		w, _ := startWithDevice(t)
		sendLists(w)
	})
}

func sendLists(w *world) {
	s, a := w.Service, w.agree()
	send := func(reports ...string) ([]byte, error) { return w.call(s.Agent, "events", api.Event{Reports: reports}) }
	report := func(related ...agent.Ref) agent.Report {
		return must(a.Sign(agent.Event{Action: "retrieve", Related: related}))
	}
	first := report()
	follower := report(first.Ref)
	w.refused("missing_related", second(send(report().JWS, follower.JWS, first.JWS)))
	w.refused("malformed_request", second(send(first.JWS, sign(s.Agent.Key, w.report(w.agree())).Token)))
	w.refused("malformed_request", second(send(slices.Repeat([]string{first.JWS}, api.MaxReports+1)...)))
	w.refused("malformed_request", second(send()))
	w.refused("malformed_request",
		second(w.call(s.Agent, "events", api.Event{Report: first.JWS, Reports: []string{follower.JWS}})))
	equal(w, w.rows("intakes"), 0)

	answer := must(send(first.JWS, follower.JWS, first.JWS))
	original := decode[api.Acknowledgements](answer, nil).List
	equal(w, original[1].PayloadDigest.String(), follower.PayloadDigest)
	equal(w, original[2], original[0])
	w.clock.Advance(time.Second)
	mixed := decode[api.Acknowledgements](send(follower.JWS, report().JWS)).List
	equal(w, mixed[0], original[1])
	equal(w, mixed[1].ReceivedAt, w.now())
	equal(w, w.audit(a).Reports.Total, 3)

	w.serveInstead(wire.AuthorityURLPath, nil)
	equal(w, string(must(send(first.JWS, follower.JWS, first.JWS))), string(answer))
}

// countPosts counts the requests to a route of the service. refuse, unless it is nil, may refuse one by its body.
func (w *world) countPosts(route string, refuse func(body []byte) error) *atomic.Int32 {
	count := new(atomic.Int32)
	intercept := func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/"+route) {
			count.Add(1)
			body := must(io.ReadAll(r.Body))
			r.Body = io.NopCloser(bytes.NewReader(body))
			if refuse != nil && refuse(body) != nil {
				api.WriteProblem(reply, refuse(body))
				return
			}
		}
		next.ServeHTTP(reply, r)
	}
	w.Origin.Intercept(intercept)
	w.Provider.Intercept(intercept)
	return count
}

func TestWaitingReportsShareARequestUnlessTheServiceTakesNoLists(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	flushThree := func() {
		for range 3 {
			must(a.Retrieve(t.Context(), io.Discard, agent.Conditions{}))
		}
		equal(w, len(must(a.Flush(t.Context()))), 3)
		equal(w, len(must(agent.Outbox(a.Dir()))), 0)
	}
	posts := w.countPosts("events", nil)
	flushThree()
	equal(w, posts.Load(), 1)

	posts = w.countPosts("events", func(body []byte) error {
		if bytes.HasPrefix(body, []byte(`{"reports"`)) {
			return api.MalformedRequest.Because("unknown member")
		}
		return nil
	})
	flushThree()
	flushThree()
	equal(w, posts.Load(), 1+3+3)
	w.ok(w.Service.Drain(t.Context()))
	audit := w.audit(a)
	equal(w, audit.Reports.Client, 9)
	equal(w, len(audit.Findings)+len(audit.Gaps), 0)
}

func TestAFirstTokenComesOnlyWithANewFreeAgreement(t *testing.T) {
	accept := func(w *world, body api.Accept, headers ...string) *api.Token {
		credential := w.Service.Agent.Credential
		url := credential.BaseURL + "agreements"
		answer, err := w.do(http.MethodPost, url, credential.Secret, wire.Encode(body), headers...)
		return decode[api.Receipt](answer, err).Token
	}
	t.Run("free", func(t *testing.T) {
		w := start(t, "free")
		acceptance := func() api.Accept {
			return api.Accept{Acceptance: sign(w.Service.Agent.Key, acceptanceOf(w.offer())).Token}
		}
		equal(w, accept(w, acceptance()), nil)
		body := acceptance()
		equal(w, accept(w, body, api.TokenHeader, "true").ExpiresAt, w.now().Add(300))
		equal(w, accept(w, body, api.TokenHeader, "true"), nil)
		equal(w, w.rows("tokens"), 1)
	})
	t.Run("paid", func(t *testing.T) {
		w := start(t, "paid")
		offer := w.offer()
		body := w.acceptanceWith(offer, sign(w.Service.Payer.Key, w.mandateFor(offer)))
		equal(w, accept(w, body, api.TokenHeader, "true"), nil)
		equal(w, w.rows("tokens"), 0)
	})
}

func TestAFirstTokenIsUsedOnceWhileItIsFresh(t *testing.T) {
	w := start(t, "free")
	agree := func() *agent.Agreement {
		return must(w.Service.Client.Agree(t.Context(), w.folder(), w.Request(), func(*agent.Offer) (agent.Assent, error) {
			return agent.Assent{TermsDigest: wire.DigestOf([]byte(loopback.Terms)).String()}, nil
		}))
	}
	fetch := func(a *agent.Agreement) error { return second(a.Fetch(t.Context(), io.Discard)) }
	tokens := w.countPosts("tokens", nil)
	a := agree()
	w.ok(fetch(a))
	equal(w, tokens.Load(), 0)
	w.ok(fetch(a))
	equal(w, tokens.Load(), 1)

	a = agree()
	w.clock.Advance(31 * time.Second)
	w.ok(fetch(a))
	equal(w, tokens.Load(), 2)

	a = agree()
	must(a.Revoke(t.Context()))
	w.refused("agreement_revoked", fetch(a))

	a = agree()
	w.ok(w.SetPolicy(w.Rule()))
	w.refused("policy_changed", fetch(a))
}

func TestTheSoundIntakesOfAFaultyAnswerAreKept(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	for range 3 {
		must(a.Retrieve(t.Context(), io.Discard, agent.Conditions{}))
	}
	w.rewrite("events", func(answer []byte) []byte {
		reply := decode[api.Acknowledgements](answer, nil)
		reply.List[0].ReceivedAt++
		return wire.Encode(reply)
	})
	w.fails("does not repeat its intake", second(a.Flush(t.Context())))
	equal(w, bytes.Count(must(os.ReadFile(a.KeptPath())), []byte("\n")), 2)
	equal(w, len(must(agent.Outbox(a.Dir()))), 3)
}
