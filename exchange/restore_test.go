package exchange_test

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func (w *world) backup() string {
	path := filepath.Join(w.t.TempDir(), "back up #1?.db")
	w.ok(w.Service.Store.Backup(w.t.Context(), path))
	return path
}

// export returns the audit of a bundle that no later one replaces.
func (w *world) export(a *agent.Agreement) *loopback.Audit {
	w.t.Helper()
	audit, path := w.audit(a), filepath.Join(w.t.TempDir(), "exported.odexa.tar.zst")
	w.ok(os.Rename(audit.BundlePath, path))
	audit.BundlePath = path
	return audit
}

func (w *world) serviceConfig() service.Config {
	return service.Config{
		Keys: []crypto.Signer{w.Service.Key}, Terms: []byte(loopback.Terms), HTTP: w.HTTP, Clock: w.Clock,
	}
}

// restore has a restored store serve in the place of the old one.
func (w *world) restore(from service.Recovery) (*service.Restored, error) {
	dir := w.t.TempDir()
	name, files := filepath.Join(dir, "restored.db"), 1
	if w.NewStore != nil {
		name, files = w.NewStore(), 0
	}
	restored, err := service.Restore(w.t.Context(), name, from, w.serviceConfig())
	if err != nil {
		equal(w, len(must(os.ReadDir(dir))), 0)
		equal(w, second(service.Open(w.t.Context(), name)) != nil, true)
		return nil, err
	}
	equal(w, len(must(os.ReadDir(dir))), files)
	w.serveFrom(name)
	return restored, nil
}

// serveFrom has another store serve in the place of the old one.
func (w *world) serveFrom(path string) {
	s := w.Service
	s.Handler.Close()
	w.ok(s.Store.Close())
	s.StorePath, s.Store = path, must(service.Open(w.t.Context(), path))
	handler := must(service.New(s.Store, w.serviceConfig()))
	s.Handler = handler
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) { handler.ServeHTTP(rw, r) })
}

// letInAgain gives the agent a new credential, and opens an agreement with it.
func (w *world) letInAgain(a *agent.Agreement) *agent.Agreement {
	s := w.Service
	s.Agent = must(w.reissue(s.Agent, s.Agent.Key))
	s.Client = must(s.ClientOf(s.Agent))
	return must(s.Client.Open(filepath.Dir(a.KeptPath())))
}

func (w *world) listed(filter service.AgreementFilter) (all []service.ListedAgreement) {
	filter.At = w.clock.Now()
	w.ok(w.Service.Store.Agreements(w.t.Context(), filter, func(a service.ListedAgreement) error {
		all = append(all, a)
		return nil
	}))
	return all
}

// dump returns a table's rows, sorted.
func (w *world) dump(table string) (all []string) {
	db := pgtest.Open(w.t, w.Service.StorePath)
	defer db.Close()
	rows := must(db.Query("SELECT * FROM " + table))
	defer rows.Close()
	columns := must(rows.Columns())
	for rows.Next() {
		cells := make([]any, len(columns))
		targets := make([]any, len(cells))
		for i := range cells {
			targets[i] = &cells[i]
		}
		w.ok(rows.Scan(targets...))
		// Only PostgreSQL shows it.
		if i := slices.Index(columns, "rowid"); i >= 0 {
			cells = slices.Delete(cells, i, i+1)
		}
		all = append(all, fmt.Sprint(cells))
	}
	slices.Sort(all)
	return all
}

func TestARestoreAfterARevocationAndLaterReportsFindsNoFork(t *testing.T) {
	for _, profile := range []string{"free", "storage-paid-asset"} {
		t.Run(profile, func(t *testing.T) {
			w, ctx := start(t, profile), t.Context()
			s, use := w.Service, agent.Event{Action: "retrieve"}
			a := w.agree()
			must(a.Report(ctx, use))
			older := w.export(a)
			asked := w.introspection(a)
			backup := w.backup()

			w.clock.Advance(time.Minute)
			must(a.Fetch(ctx, io.Discard))
			w.ok(s.Drain(ctx))
			revokedAt := must(a.Revoke(ctx)).EffectiveAt
			late := w.report(a)
			original := must(w.send(s.Agent, late))
			w.ok(s.Store.Disable(ctx, "gateway"))
			exported := w.export(a)

			w.clock.Advance(time.Minute)
			restored := must(w.restore(service.Recovery{
				Backup: backup, Bundles: []string{exported.BundlePath, older.BundlePath}, Kept: []string{a.KeptPath()},
			}))
			equal(w, [4]int{restored.Bundles, restored.Records, restored.Revoked, len(restored.Incomplete)},
				[4]int{2, 4, 0, 0})
			equal(w, strings.Join(restored.Disabled, " "), "admin agent gateway payer")
			for _, party := range []loopback.Party{s.Agent, s.Gateway, s.Payer, s.Admin} {
				w.refused("unauthenticated", second(w.call(party, routeOf(a, "receipt"), nil)))
			}
			s.Gateway = must(w.reissue(s.Gateway, s.Gateway.Key))
			w.refused("invalid_token", second(w.introspect(asked)))

			a = w.letInAgain(a)
			w.refused("agreement_revoked", second(a.Fetch(ctx, io.Discard)))
			equal(w, must(a.Status(ctx)).EffectiveAt, revokedAt)
			equal(w, string(must(w.send(s.Agent, late))), string(original))
			equal(w, must(a.Report(ctx, use)).Sequence, 4)
			w.clock.Advance(2 * time.Minute)
			next := w.export(a)
			equal(w, next.State, "revoked")
			equal(w, must(verify.Compare(exported.Evidence, next.Evidence)).Relation, verify.Consistent)
		})
	}
}

func TestARestoreTakesBackWholeAgreementsWithTheirIndexes(t *testing.T) {
	w, ctx := start(t, "storage-paid-asset"), t.Context()
	s, backup := w.Service, w.backup()
	s.Agent = must(s.Provision(ctx, "newcomer", exchange.Agent))
	s.Client = must(s.ClientOf(s.Agent))
	a := w.agree()
	must(a.Fetch(ctx, io.Discard))
	w.ok(s.Drain(ctx))
	must(w.Site.Renew())
	// More than one segment of a log.
	var sending sync.WaitGroup
	sound := w.report(a)
	for sender := range 16 {
		sending.Go(func() {
			for i := range 65 {
				must(w.send(s.Agent, edited(sound, func(r *wire.Report) {
					r.EventID = wire.ID(fmt.Sprint(sender, "-", i))
				})))
			}
		})
	}
	sending.Wait()
	must(a.Revoke(ctx))
	tables := []string{"agreements", "payments", "status_attestations", "admissions", "intakes", "assets", "parties",
		"documents",
		"ledgers", "offers", "status_history", "events", "payment_ids", "asset_versions"}
	before := map[string][]string{}
	for _, table := range tables {
		before[table] = w.dump(table)
	}
	exported := w.export(a)

	restored := must(w.restore(service.Recovery{Backup: backup, Bundles: []string{exported.BundlePath}}))
	equal(w, restored.Agreements, 1)
	for _, table := range tables {
		if !slices.Equal(w.dump(table), before[table]) {
			t.Errorf("the table %s differs after the restore", table)
		}
	}
	equal(w, *w.export(a).SnapshotID, *exported.SnapshotID)
	clients := must(s.Store.Clients(ctx))
	equal(w, fmt.Sprint(clients[3].ClientID, clients[3].PrincipalID, clients[3].Disabled, clients[3].Agreements),
		fmt.Sprint("newcomer", "principal-of-newcomer", true, 1))
}

func TestARestoreEndsAccessThatItCannotKnowToBeSound(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s := w.Service
	expired := w.agree()
	w.clock.Advance(25 * time.Hour)
	a, open := w.agree(), acceptanceOf(w.offer())
	backup := w.backup()
	must(w.call(s.Admin, routeOf(a, "revoke"), api.Revoke{IdempotencyKey: "lost"}))

	restored := must(w.restore(service.Recovery{Backup: backup}))
	equal(w, [2]int{restored.Revoked, len(restored.Unsigned)}, [2]int{1, 0})
	equal(w, w.audit(a).State+" "+w.audit(expired).State, "revoked expired")
	a = w.letInAgain(a)
	w.refused("agreement_revoked", second(w.token(a)))
	w.refused("not_found", second(w.accept(open)))
	must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	must(w.token(w.agree()))
}

func TestAccessEndsEvenIfNoRevocationCanBeSigned(t *testing.T) {
	w := start(t, "free")
	a, id := w.agree(), w.Service.ID
	must(w.Site.Appoint(origin.Appointment{
		ServiceID: id, Capabilities: []string{"issue_agreements", "export_evidence"},
	}))
	restored := must(w.restore(service.Recovery{Backup: w.backup()}))
	equal(w, restored.Unsigned[0].AgreementID, string(idOf(a)))
	a = w.letInAgain(a)
	w.fails("restored from a backup", w.refused("agreement_revoked", second(w.token(a))))
	equal(w, w.listed(service.AgreementFilter{})[0].State, "revoked")
	must(w.Site.Appoint(origin.Appointment{ServiceID: id, Capabilities: []string{"issue_status"}}))
	equal(w, must(a.Status(t.Context())).State, "revoked")
}

func TestKeptRecordsAreTakenBackOrNamed(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	mended, lacking := must(w.Service.Accept(ctx, w.folder(), w.Request())), w.agree()
	backup := w.backup()
	w.clock.Advance(time.Minute)
	w.ok(w.Service.Pay(ctx, mended))
	must(mended.Status(ctx))
	revokedAt := must(mended.Revoke(ctx)).EffectiveAt
	must(w.send(w.Service.Agent, w.report(lacking))) // which nobody keeps, so that the next cannot follow the log
	must(lacking.Report(ctx, agent.Event{Action: "retrieve"}))
	absent := w.agree()
	must(absent.Status(ctx))
	forged := filepath.Join(t.TempDir(), "forged.jsonl")
	status := *must(wire.ParseSigned[wire.Status](decode[api.Status](w.call(w.Service.Agent, routeOf(lacking, "status"),
		nil)).Status))
	w.ok(os.WriteFile(forged,
		[]byte(must(wire.Sign(wire.Signer{Kid: status.Kid, Key: newKey()}, *status.Body)).Token+"\r\n"), 0o666))

	w.clock.Advance(time.Hour)
	if _, err := w.restore(service.Recovery{Backup: backup, Kept: []string{forged}}); err == nil ||
		!strings.Contains(err.Error(), "none of the kept records") {
		t.Errorf("kept records of which none applies gave %v", err)
	}
	from := service.Recovery{
		Backup: backup, Kept: []string{mended.KeptPath(), lacking.KeptPath(), absent.KeptPath(), forged},
	}
	restored := must(w.restore(from))
	reasons := map[wire.ID]string{}
	for _, issue := range restored.Incomplete {
		reasons[wire.ID(issue.AgreementID)] = issue.Reason
	}
	equal(w, [3]int{len(reasons), restored.Records, restored.KeptSkipped}, [3]int{2, 3, 1})
	equal(w, reasons[idOf(lacking)], "acknowledged records are lost (reports: 1, statuses: 0, payments: 0)")
	equal(w, reasons[idOf(absent)], "neither the backup nor a bundle holds it")
	// The restore's verdict is the auditor's.
	equal(w, w.audit(mended).Payment.State, "confirmed")
	equal(w, must(w.letInAgain(mended).Status(ctx)).EffectiveAt, revokedAt)
	w.fails("omitted_record", second(w.Service.Audit(ctx, lacking)))

	w.ok(os.WriteFile(forged, []byte("{\"intake_jws\":\n"), 0o666))
	w.fails("forged.jsonl: line 1", second(w.restore(from)))
}

func TestKeptReportsArePutBackExactly(t *testing.T) {
	w, ctx := start(t, "storage-paid-asset"), t.Context()
	s, a := w.Service, w.agree()
	backup := w.backup()
	var reports, acknowledgements []string
	// keptFile holds each acknowledgement, last first, beside what edit makes of its report.
	keptFile := func(edit func(i int, report string) string) []string {
		var lines []string
		for i, acknowledgement := range slices.Backward(acknowledgements) {
			lines = append(lines, `{"report_jws":"`+edit(i, reports[i])+`",`+acknowledgement[1:])
		}
		path := filepath.Join(t.TempDir(), "kept.jsonl")
		w.ok(os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o666))
		return []string{path}
	}
	for range 3 {
		w.clock.Advance(time.Minute)
		report := sign(s.Agent.Key, w.report(a)).Token
		reports = append(reports, report)
		acknowledgements = append(acknowledgements, string(must(w.call(s.Agent, "events", api.Event{Report: report}))))
	}
	before := w.dump("intakes")
	w.clock.Advance(time.Hour)

	second := must(wire.ParseSigned[wire.Report](reports[1]))
	for _, wrong := range []string{
		"", "no.such.report", reports[2], must(wire.Sign(wire.Signer{Kid: second.Kid, Key: newKey()}, *second.Body)).Token,
	} {
		restored := must(w.restore(service.Recovery{Backup: backup, Kept: keptFile(func(i int, report string) string {
			if i == 1 {
				return wrong
			}
			return report
		})}))
		equal(w, restored.Incomplete[0].Reason, "acknowledged records are lost (reports: 2, statuses: 0, payments: 0)")
		equal(w, w.rows("intakes"), 1)
	}

	whole := keptFile(func(_ int, report string) string { return report })
	restored := must(w.restore(service.Recovery{Backup: backup, Kept: whole}))
	equal(w, [2]int{restored.Records, len(restored.Incomplete)}, [2]int{3, 0})
	equal(w, slices.Equal(w.dump("intakes"), before), true)
	a = w.letInAgain(a)
	equal(w, string(must(w.call(s.Agent, "events", api.Event{Report: reports[1]}))), acknowledgements[1])
	equal(w, must(a.Report(ctx, agent.Event{Action: "retrieve"})).Sequence, 4)
	w.audit(a)
}

func TestARestoreThatIsInDoubtMakesNothing(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a, use := w.agree(), agent.Event{Action: "retrieve"}
	backup := w.backup()
	pristine := must(os.ReadFile(backup))
	w.fails("service restore", second(service.Open(ctx, backup)))
	must(w.send(w.Service.Agent, w.report(a)))
	oneSide := w.export(a).BundlePath
	with := func(bundles ...string) error {
		return second(w.restore(service.Recovery{Backup: backup, Bundles: bundles}))
	}

	cut := filepath.Join(t.TempDir(), "cut.odexa.tar.zst")
	w.ok(os.WriteFile(cut, must(os.ReadFile(oneSide))[:900], 0o666))
	_, isFault := errors.AsType[verify.Faults](with(oneSide, cut))
	equal(w, isFault, true)
	w.fails("not a database", second(w.restore(service.Recovery{Backup: oneSide})))
	w.serveInstead(wire.AuthorityURLPath, nil)
	w.refused("authority_unavailable", with(oneSide))
	w.Origin.Intercept(nil)

	from := service.Recovery{Backup: backup}
	w.fails("never replaced", second(service.Restore(ctx, w.Service.StorePath, from, w.serviceConfig())))
	w.fails("already exists", w.Service.Store.Backup(ctx, backup))
	beside := filepath.Join(t.TempDir(), "store.db")
	w.ok(os.WriteFile(beside+"-wal", nil, 0o600))
	w.fails("left from an earlier database", second(service.Restore(ctx, beside, from, w.serviceConfig())))
	w.fails("lists none of its keys", second(service.Restore(ctx, beside+"2", from,
		edited(w.serviceConfig(), func(c *service.Config) { c.Keys[0] = newKey() }))))

	// A restore without the bundle forks the log, and the two sides are never joined.
	w.ok(with())
	a = w.letInAgain(a)
	must(a.Report(ctx, use))
	w.fails("reports/000001.jsonl line 1: it contradicts", with(oneSide, w.export(a).BundlePath))
	equal(w, bytes.Equal(must(os.ReadFile(backup)), pristine), true)
}

func TestAgreementsAndClientsAreListed(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	s := w.Service
	expired := must(s.Accept(ctx, w.folder(), w.Request()))
	w.ok(w.pay(expired, w.PaymentKey, edited(w.statement(expired), func(p *wire.Payment) { p.State = wire.Failed })))
	w.clock.Advance(25 * time.Hour)
	paid, unpaid := w.agree(), must(s.Accept(ctx, w.folder(), w.Request()))
	must(paid.Fetch(ctx, io.Discard))
	w.ok(s.Drain(ctx))
	must(paid.Revoke(ctx))
	describe := func(filter service.AgreementFilter) (text string) {
		for _, a := range w.listed(filter) {
			text += fmt.Sprintln(a.AgreementID, a.State, a.Payment, a.Amount, a.Admissions, a.Reports)
		}
		return text
	}
	lines := []string{
		fmt.Sprintln(idOf(expired), "expired failed 500 0 0"), fmt.Sprintln(idOf(paid), "revoked confirmed 500 1 1"),
		fmt.Sprintln(idOf(unpaid), "active none 500 0 0"),
	}
	equal(w, describe(service.AgreementFilter{ClientID: "payer"}), strings.Join(lines, ""))
	equal(w, describe(service.AgreementFilter{Unpaid: true}), lines[0]+lines[2])
	equal(w, describe(service.AgreementFilter{ClientID: "gateway"}), lines[1])
	w.fails("has no client", s.Store.Agreements(ctx, service.AgreementFilter{ClientID: "agnet"}, nil))
	equal(w, must(s.Handler.Health(ctx)).Agreements, 3)

	w.ok(s.Store.Disable(ctx, "payer"))
	var clients string
	for _, c := range must(s.Store.Clients(ctx)) {
		clients += fmt.Sprintln(c.ClientID, c.PrincipalID, len(c.Prefixes), len(c.KeyIDs), c.Disabled, c.Agreements)
	}
	equal(w, clients, "admin  0 0 false 0\nagent principal-of-agent 0 1 false 3\ngateway  1 1 false 0\n"+
		"payer  0 1 true 0\n")
}
