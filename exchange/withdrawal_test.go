package exchange_test

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// startLogged also returns a way to count a text in the service's log.
func startLogged(t *testing.T) (w *world, logged func(string) int) {
	t.Parallel()
	file := must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { file.Close() })
	w = startWith(t, loopback.Options{Delegated: true, Log: slog.New(slog.NewTextHandler(file, nil))})
	return w, func(text string) int { return strings.Count(string(must(os.ReadFile(file.Name()))), text) }
}

// holdUpload keeps the origin serving its present authority, until Intercept(nil).
func (w *world) holdUpload() {
	w.serveInstead(wire.AuthorityURLPath, w.siteFile(wire.AuthorityURLPath))
}

func (w *world) exportHint(a *agent.Agreement) error {
	faults, ok := errors.AsType[wire.Faults](second(w.Service.Audit(w.t.Context(), a)))
	equal(w, ok, true)
	return errors.New(faults[0].Hint)
}

func TestALateUploadVoidsTheAgreementsMadeMeanwhile(t *testing.T) {
	w, logged := startLogged(t)
	s, ctx := w.Service, t.Context()
	s.Handler.Refresh(ctx)
	w.holdUpload()
	// A rotation leaves the service every capability, so nothing else refuses for it.
	must(w.Site.RotateKey(s.ID, &s.NextKey.PublicKey, 0))
	w.clock.Advance(300 * time.Second)
	inTime := w.agree()
	w.clock.Advance(time.Second)
	void, idle := w.agree(), w.agree()
	asked, taken := w.introspection(void), w.report(void)
	must(w.send(s.Agent, taken))
	w.Origin.Intercept(nil)

	w.refused("unauthorized_signer", second(w.send(s.Agent, w.report(void))))
	w.refused("unauthorized_signer", second(w.token(void)))
	w.refused("unauthorized_signer", second(w.introspect(asked)))
	w.refused("unauthorized_signer", second(w.get(w.Resource, asked.Token)))
	w.refused("unauthorized_signer", second(w.call(s.Agent, routeOf(void, "status"), nil)))
	w.fails("make a new agreement", second(w.call(s.Admin, routeOf(void, "revoke"), api.Revoke{IdempotencyKey: "k"})))
	must(w.send(s.Agent, taken))
	equal(w, [3]int{w.rows("intakes"), w.rows("status_history"), w.rows("admissions")}, [3]int{1, 0, 0})
	w.refused("unauthorized_signer", second(void.Status(ctx)))
	w.fails("withdrew its right", second(s.Client.Open(filepath.Dir(void.KeptPath()))))

	s.Handler.Refresh(ctx)
	namedVoid := func(a *agent.Agreement) int { return logged(`cannot be exported" agreement=` + string(idOf(a))) }
	equal(w, [3]int{namedVoid(inTime), namedVoid(void), namedVoid(idle)}, [3]int{0, 1, 1})
	s.Key = s.NextKey
	w.fails("over 5 minutes after writing it", w.exportHint(void))
	must(inTime.Report(ctx, agent.Event{Action: "retrieve"}))
	equal(w, w.audit(inTime).Reports.Total, 1)
}

func TestARevisionThatWasNeverServedCanBeDiscarded(t *testing.T) {
	w := start(t, "free")
	served := w.siteFile(wire.AuthorityURLPath)
	w.holdUpload()
	mistake := must(w.Site.Appoint(origin.Appointment{
		ServiceID: w.Service.ID, Capabilities: []string{"export_evidence"}, Key: &w.Service.Agent.Key.PublicKey,
	}))
	w.clock.Advance(time.Hour)
	a := w.agree()
	w.ok(os.Remove(filepath.Join(w.SiteDir, wire.RevisionURLPath(wire.Int(mistake.Revision)))))
	w.ok(os.WriteFile(filepath.Join(w.SiteDir, wire.AuthorityURLPath), served, 0o666))
	site := must(origin.Open(w.SiteDir, origin.Options{Clock: w.Clock}))
	must(site.HandOver(w.Service.ID, origin.Appointment{
		ServiceID: "next", BaseURL: w.Origin.URL, Key: &newKey().PublicKey,
	}))
	w.Origin.Intercept(nil)
	must(a.Report(t.Context(), agent.Event{Action: "retrieve"}))
	equal(w, w.audit(a).Reports.Total, 1)
}

func TestARowBetweenTheWritingAndTheUploadOfAClashDoesNoHarm(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	w.holdUpload()
	w.listKeyOf(w.Service.Agent)
	must(w.Site.Withdraw("mistake"))
	must(w.send(w.Service.Agent, w.report(a)))
	w.Origin.Intercept(nil)
	must(w.send(w.Service.Agent, w.report(a)))
	equal(w, w.audit(a).Reports.Total, 2)
}

func TestAnExportThatTheOriginEndedNamesTheStepBack(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	export := func(origin.Published) error {
		must(s.Store.Refresh(ctx, w.HTTP))
		w.clock.Advance(time.Hour)
		return second(s.Audit(ctx, a))
	}
	w.fails("`origin appoint --prefix`", export(must(w.Site.Appoint(origin.Appointment{
		ServiceID: s.ID, Prefixes: []string{w.Origin.URL + "/other/"},
	}))))
	w.ok(export(must(w.Site.Appoint(origin.Appointment{ServiceID: s.ID, Prefixes: []string{w.Origin.URL + "/"}}))))
	w.fails("must grant", export(must(w.Site.Appoint(origin.Appointment{
		ServiceID: s.ID, Capabilities: []string{"issue_status"},
	}))))
	w.fails("has withdrawn", export(must(w.Site.Withdraw(s.ID))))
	w.ok(export(must(w.Site.Appoint(origin.Appointment{
		ServiceID: s.ID, BaseURL: s.BaseURL, DelegationID: s.Agent.Credential.DelegationID,
		Capabilities: []string{"export_evidence"}, Key: &s.Key.PublicKey,
	}))))
	w.clock.Advance(365 * 24 * time.Hour)
	w.fails("`origin renew`", second(s.Audit(ctx, a)))
}

func TestAServiceWarnsWhenTheOriginListsNoneOfItsKeys(t *testing.T) {
	w, logged := startLogged(t)
	w.Service.Handler.Refresh(t.Context())
	equal(w, logged("WARN"), 0)
	must(w.Site.RotateKey(w.Service.ID, &newKey().PublicKey, 0))
	w.Service.Handler.Refresh(t.Context())
	equal(w, logged("lists none of its keys"), 1)
}

func TestAnOriginThatLostItsPolicyCarriesOn(t *testing.T) {
	w := start(t, "free")
	w.agree()
	w.ok(os.Remove(filepath.Join(w.SiteDir, wire.PolicyURLPath)))
	w.ok(w.SetPolicy(w.Rule()))
	must(w.agree().Fetch(t.Context(), io.Discard))
}
