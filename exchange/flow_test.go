package exchange_test

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestEveryProfileDirectAndDelegated(t *testing.T) {
	t.Parallel()
	for i, profile := range wire.Profiles() {
		for _, delegated := range []bool{false, true} {
			if testing.Short() && (i%7 != 0 || delegated != profile.Paid) {
				continue
			}
			t.Run(fmt.Sprintf("%s delegated=%t", profile, delegated), func(t *testing.T) {
				t.Parallel()
				playWholeFlow(startWith(t, loopback.Options{Profile: profile, Delegated: delegated}))
			})
		}
	}
}

func playWholeFlow(w *world) {
	ctx := w.t.Context()
	a := must(w.Service.Client.Open(filepath.Dir(w.agree().KeptPath())))
	var body strings.Builder
	content := must(a.Fetch(ctx, &body))
	equal(w, body.String(), loopback.Content)
	equal(w, content.AcquiredAt, w.clock.Now())
	w.ok(w.Service.Drain(ctx))
	must(a.Report(ctx, agent.Event{Action: "retrieve", AssetDigest: a.Details().AssetDigest}))
	reports := 2
	if w.Profile.Storage {
		session := w.keepCopy(a, content)
		w.clock.Advance(10 * time.Second)
		must(a.Report(ctx, agent.Event{Type: "storage.ended", Action: "store", Session: session}))
		reports += 3
	}
	status := must(a.Status(ctx))
	equal(w, status.State, "active")
	equal(w, status.PaymentID != "", w.Profile.Paid)
	equal(w, must(a.Revoke(ctx)).State, "revoked")
	w.refused("agreement_revoked", second(a.Fetch(ctx, io.Discard)))

	audit := w.audit(a)
	equal(w, audit.State, "revoked")
	equal(w, audit.Reports.Total, reports)
	equal(w, audit.Deliveries.Sent, 1)
	equal(w, len(audit.Findings)+len(audit.Unresolved), 0)
	kept := verify.KeptCount{Checked: reports - 1 + 2}
	if w.Profile.Paid {
		kept.Checked++
		equal(w, audit.Payment.State, "confirmed")
	}
	equal(w, *audit.Evidence.Summary().Kept, kept)
	if w.Profile.Storage {
		equal(w, audit.Storage.ByteSeconds, fmt.Sprint(10*len(loopback.Content)))
	}
	if w.Profile.Asset {
		equal(w, audit.Assets.Published, 2)
	}
	equal(w, w.Provider.Requests() > 0, w.Delegated)
	w.importInto(filepath.Join(w.Dir, "archive.db"), audit)
}

// importInto returns how many snapshots the archive then holds.
func (w *world) importInto(path string, audit *loopback.Audit) int {
	db, source := must(archive.OpenOrCreate(w.t.Context(), path)), must(bundle.Open(audit.BundlePath))
	defer db.Close()
	defer source.Close()
	only := []types.Incoming{{Open: func() (verify.Source, *verify.Stamps, error) { return source, nil, nil }}}
	refuse := func(_ int, _ *types.Imported, err error) error { return err }
	w.ok(db.Import(w.t.Context(), only, must(trust.Load(audit.TrustPath)), types.ImportOptions{}, refuse))
	w.ok(second(db.Export(w.t.Context(), audit.Evidence.SnapshotID(), io.Discard, types.ExportOptions{})))
	_, imports, err := db.Head(w.t.Context())
	return must(imports, err)
}

func write(content agent.Content, name string, parent *agent.Ref) agent.Event {
	return agent.Event{Action: "store", Copy: &agent.Copy{
		CopyID: name, Parent: parent, AcquiredAt: content.AcquiredAt, ContentDigest: content.Digest,
		Bytes: content.Bytes, Medium: "disk",
	}}
}

func (w *world) keepCopy(a *agent.Agreement, content agent.Content) *agent.Session {
	session := &agent.Session{
		SessionID: "session", Write: must(a.Report(w.t.Context(), write(content, "copy", nil))).Ref,
	}
	must(a.Report(w.t.Context(), agent.Event{Type: "storage.started", Action: "store", Session: session}))
	return session
}

func TestAfterHandoverTheOldServiceCollectsAndIssuesNothing(t *testing.T) {
	w, ctx := start(t, "storage-free"), t.Context()
	a := w.agree()
	session := w.keepCopy(a, must(a.Fetch(ctx, io.Discard)))
	offer, asked, request := w.offer(), w.introspection(a), w.request()
	old := must(w.HandOver(ctx))

	w.refused("not_appointed", second(w.call(old.Agent, "offers", request)))
	w.refused("offer_stale", second(w.call(old.Agent,
		"agreements", map[string]string{"acceptance_jws": sign(old.Agent.Key, acceptanceOf(offer)).Token})))
	w.refused("not_appointed", second(w.call(old.Agent, "tokens", map[string]wire.ID{"agreement_id": idOf(a)})))
	w.refused("not_appointed", second(w.call(old.Gateway, "introspect", asked)))
	w.refused("not_appointed", second(old.Agree(ctx, w.folder())))

	w.clock.Advance(30 * time.Minute)
	w.ok(old.Drain(ctx))
	must(a.Report(ctx, agent.Event{Type: "storage.ended", Action: "store", Session: session}))
	equal(w, must(a.Revoke(ctx)).State, "revoked")
	audit := must(old.Audit(ctx, a))
	equal(w, audit.Reports.Total, 4)
	equal(w, audit.Storage.Retention, "within")
	equal(w, len(audit.Findings), 0)

	next := w.agree()
	must(next.Fetch(ctx, io.Discard))
	w.ok(w.Service.Drain(ctx))
	equal(w, next.Details().ServiceID, "service-2")
	equal(w, w.audit(next).Deliveries.Sent, 1)
	path := filepath.Join(w.Dir, "archive.db")
	equal(w, [2]int{w.importInto(path, audit), w.importInto(path, w.audit(next))}, [2]int{1, 2})
}

func TestRotationKeepsAgreementsWorkingAndEveryRevisionIsKept(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a := w.agree()
	first := must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	must(w.Site.Renew())
	must(w.Site.RotateKey(w.Service.ID, &w.Service.NextKey.PublicKey, 0))
	must(w.Site.Renew())
	w.clock.Advance(10 * time.Minute)
	must(a.Fetch(ctx, io.Discard))
	later := must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	if must(wire.ParseEnvelope(first.IntakeJWS)).Kid == must(wire.ParseEnvelope(later.IntakeJWS)).Kid {
		t.Error("the retired key still signs")
	}
	equal(w, w.rows("documents WHERE kind = 'authority'"), 5)
	w.Service.Key = w.Service.NextKey
	equal(w, len(w.audit(a).Findings), 0)
}

func TestAnIdleServiceExportsAfterARefresh(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	w.clock.Advance(300 * 24 * time.Hour)
	must(w.Site.Appoint(origin.Appointment{
		ServiceID: w.Service.ID, BaseURL: w.Service.BaseURL, DelegationID: w.Service.Agent.Credential.DelegationID,
		Capabilities: []string{"export_evidence"}, Key: &w.Service.Key.PublicKey,
	}))
	w.clock.Advance(300 * 24 * time.Hour)
	w.fails("valid from", second(w.Service.Audit(t.Context(), a)))
	equal(w, must(w.Service.Store.Refresh(t.Context(), w.HTTP)), 3)
	equal(w, w.audit(a).State, "expired")
}
