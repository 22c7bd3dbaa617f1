package exchange_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func TestReportsThatWouldSpoilTheBundleAreRefused(t *testing.T) {
	w := start(t, "free")
	s, a := w.Service, w.agree()
	sound := w.report(a)
	send := func(edit func(*wire.Report)) error { return second(w.send(s.Agent, edited(sound, edit))) }
	w.refused("not_found", send(func(r *wire.Report) { r.AgreementID = "other" }))
	w.refused("wrong_client", send(func(r *wire.Report) { r.ReporterID = "other" }))
	w.refused("wrong_role", second(w.send(s.Agent, w.deliveryReport(a, "x"))))
	w.refused("wrong_role", second(w.send(s.Gateway, sound)))
	w.refused("record_mismatch", send(func(r *wire.Report) { r.Binding.Issuer = "https://other.example" }))
	w.refused("record_mismatch", send(func(r *wire.Report) { r.ResourceURL += "x" }))
	w.refused("record_mismatch", send(func(r *wire.Report) { r.PolicyRevision++ }))
	w.refused("profile_mismatch", send(func(r *wire.Report) { r.EventProfile = new(wire.StorageSessions) }))
	w.refused("profile_mismatch", send(func(r *wire.Report) { r.AssetDigest = new(wire.Digest) }))
	w.refused("malformed_record", send(func(r *wire.Report) { r.EventType = wire.DeliverySent }))
	equal(w, w.refused("bad_chronology", send(func(r *wire.Report) { r.OccurredAt += 61 })).Retryable, true)

	signer, payload := must(api.PartySigner(s.Agent.Key)), wire.Encode(sound)
	post := func(signer wire.Signer, payload []byte) ([]byte, error) {
		return w.call(s.Agent, "events", api.Event{Report: must(signer.SignPayload(wire.KindReport, payload))})
	}
	w.refused("untrusted_party", second(post(must(api.PartySigner(newKey())), payload)))
	w.refused("bad_signature", second(post(wire.Signer{Kid: signer.Kid, Key: newKey()}, payload)))
	// The terms are the stored offer's: a report has no member in which to state others.
	w.refused("malformed_record",
		second(post(signer, bytes.Replace(payload, []byte("{"), []byte(`{"retention_seconds":9,`), 1))))

	// Spaces make a report as long as one likes. The longest that is taken must export.
	padded := func(spaces int) []byte { return slices.Concat(payload, bytes.Repeat([]byte(" "), spaces)) }
	intake := decode[api.Acknowledgement](w.send(s.Agent,
		edited(sound, func(r *wire.Report) { r.EventID = wire.ID(strings.ToLower(string(r.EventID))) }))).Intake
	spaces := (wire.MaxLineBytes-len(intake)-len(sign(s.Agent.Key, sound).Token))*3/4 - 60
	w.refused("limit_exceeded", second(post(signer, padded(spaces))))
	for second(post(signer, padded(spaces))) != nil {
		spaces--
	}
	w.refused("duplicate_record", second(post(signer, payload)))
	equal(w, w.audit(a).Reports.Total, 2)
}

func TestADeliveryReportIsBoundToItsAdmission(t *testing.T) {
	w := start(t, "free")
	s, a, other := w.Service, w.agree(), w.agree()
	another := must(s.Provision(t.Context(), "second-gateway", exchange.Gateway))
	denied := edited(w.introspection(a), func(i *api.Introspection) { i.Purposes = wire.Words{"research"} })
	w.refused("outside_scope", second(w.introspect(denied)))
	request := decode[api.Admitted](w.introspect(w.introspection(a))).RequestID
	sound := w.deliveryReport(a, request)
	for _, report := range []wire.Report{
		w.deliveryReport(a, "never-asked"), w.deliveryReport(a, denied.RequestID), w.deliveryReport(other, request),
		edited(sound, func(r *wire.Report) { r.Purposes = wire.Words{"research"} }),
		edited(sound, func(r *wire.Report) {
			r.Delivery = &wire.Delivery{RequestID: request, StartedAt: w.now() - 61}
		}),
		edited(sound, func(r *wire.Report) { r.OccurredAt-- }),
	} {
		w.refused("unbound_delivery", second(w.send(s.Gateway, report)))
	}
	w.refused("unbound_delivery",
		second(w.send(another, edited(sound, func(r *wire.Report) { r.ReporterID = "second-gateway" }))))
	// A refusal that comes after the admission was marked as reported must undo that.
	w.refused("bad_chronology", second(w.send(s.Gateway, edited(sound, func(r *wire.Report) { r.OccurredAt += 61 }))))
	equal(w, string(must(w.send(s.Gateway, sound))), string(must(w.send(s.Gateway, sound))))
	w.refused("unbound_delivery", second(w.send(s.Gateway, w.deliveryReport(a, request))))
	equal(w, w.audit(a).Deliveries.Sent, 1)
}

func TestRefsMustResolveAndLineageIsBounded(t *testing.T) {
	w, ctx := start(t, "storage-free"), t.Context()
	a, other := w.agree(), w.agree()
	content := must(a.Fetch(ctx, io.Discard))
	root, retrieval := must(a.Sign(write(content, "root", nil))), must(a.Report(ctx,
		agent.Event{Action: "retrieve"})).Ref
	session := func(write agent.Ref) agent.Event {
		return agent.Event{
			Type: "storage.started", Action: "store", Session: &agent.Session{SessionID: "s", Write: write},
		}
	}
	related := func(ref agent.Ref) agent.Event { return agent.Event{Action: "retrieve", Related: []agent.Ref{ref}} }
	publish := func(in *agent.Agreement, event agent.Event) error {
		return second(in.Publish(ctx, must(in.Sign(event)).JWS))
	}

	early := map[string]agent.Report{
		"missing_parent": must(a.Sign(write(content, "child", &root.Ref))),
		"missing_write":  must(a.Sign(session(root.Ref))), "missing_related": must(a.Sign(related(root.Ref))),
	}
	for code, report := range early {
		equal(w, w.refused(code, second(a.Publish(ctx, report.JWS))).Retryable, true)
	}
	must(a.Publish(ctx, root.JWS))
	for _, report := range early {
		must(a.Publish(ctx, report.JWS))
	}
	w.refused("missing_related", publish(other, related(root.Ref)))
	// These can never resolve.
	altered := edited(root.Ref, func(r *agent.Ref) { r.PayloadDigest = retrieval.PayloadDigest })
	equal(w, w.refused("missing_parent", publish(a, write(content, "x", &altered))).Retryable, false)
	equal(w, w.refused("missing_parent", publish(a, write(content, "x", &retrieval))).Retryable, false)
	equal(w, w.refused("missing_write", publish(a, session(retrieval))).Retryable, false)

	parent := root.Ref
	for depth := 2; depth <= wire.MaxLineage; depth++ {
		parent = must(a.Publish(ctx, must(a.Sign(write(content, fmt.Sprint(depth), &parent))).JWS)).Ref
	}
	w.refused("lineage_too_deep", publish(a, write(content, "65", &parent)))
	equal(w, w.audit(a).Storage.MaxLineage, wire.MaxLineage)
}

func TestBreachesAndContradictionsAreCollected(t *testing.T) {
	w, ctx := start(t, "storage-free"), t.Context()
	a := w.agree()
	session := w.keepCopy(a, must(a.Fetch(ctx, io.Discard)))
	w.ok(w.Service.Drain(ctx))
	must(a.Revoke(ctx))
	w.clock.Advance(91 * 24 * time.Hour)
	must(a.Report(ctx, agent.Event{Type: "storage.ended", Action: "store", Session: session}))
	must(a.Report(ctx, agent.Event{
		Type: "storage.ended", Action: "store", Session: session, OccurredAt: a.Details().IssuedAt,
	}))
	must(a.Report(ctx, agent.Event{Action: "train"}))
	w.refused("agreement_revoked", second(w.token(a)))

	audit := w.audit(a)
	var kinds []metrics.FindingKind
	for _, finding := range audit.Findings {
		kinds = append(kinds, finding.Kind)
	}
	equal(w, fmt.Sprint(kinds), "[outside_scope report_late retention_exceeded used_after_expiry]")
	equal(w, fmt.Sprint(audit.Unresolved[0].Reasons), "[multiple_ends]")
}

func TestAssetsComeFromTheOriginWithTheirDependencies(t *testing.T) {
	w, ctx := start(t, "free-asset"), t.Context()
	a := w.agree()
	publish := func(name string, dependencies ...string) string {
		asset := origin.Asset{
			AssetID: name, VersionID: "1", ResourceURL: w.Origin.URL + "/articles/" + name,
			Content: strings.NewReader(name), Dependencies: dependencies,
		}
		return must(w.Site.PublishAsset(w.AssetKey, asset)).Digest
	}
	use := func(digest string) error {
		return second(a.Publish(ctx, must(a.Sign(agent.Event{Action: "transform", AssetDigest: digest})).JWS))
	}
	must(w.Site.Renew())
	base := publish("base")
	top := publish("top", publish("left", base), publish("right", base), a.Details().AssetDigest)
	basePath := api.AssetPath(must(wire.Parse[wire.Digest](base)))
	record := *must(wire.ParseSigned[wire.Asset](string(w.siteFile(basePath)))).Body

	equal(w, w.refused("missing_asset", use(wire.Digest{}.String())).Retryable, true)
	for _, served := range [][]byte{
		nil, []byte(sign(w.Service.Key, record).Token), w.siteFile(api.CurrentAssetPath(wire.URL(w.Resource))),
	} {
		w.serveInstead(basePath, served)
		w.refused("missing_asset", use(top))
	}
	w.Origin.Intercept(nil)
	w.ok(use(top))

	host := func(edit func(*wire.Asset)) error {
		asset := sign(w.AssetKey, edited(record, edit))
		w.serveInstead(api.AssetPath(asset.Digest), []byte(asset.Token))
		return use(asset.Digest.String())
	}
	w.refused("duplicate_record", host(func(a *wire.Asset) { a.Bytes++ }))
	w.refused("missing_asset", host(func(a *wire.Asset) { a.VersionID, a.Origin = "2", "https://other.example" }))
	equal(w, w.refused("bad_chronology",
		host(func(a *wire.Asset) { a.VersionID, a.PublishedAt = "2", w.now()+1 })).Retryable, true)
	equal(w, w.audit(a).Assets.Published, 6)

	// No offer names an asset that is missing, or that is another resource's.
	w.refused("missing_asset",
		second(w.call(w.Service.Agent, "offers", edited(w.request(), func(r *wire.Request) { r.ResourceURL += "x" }))))
	w.serveInstead(api.CurrentAssetPath(wire.URL(w.Resource)), w.siteFile(basePath))
	w.refused("record_mismatch", second(w.call(w.Service.Agent, "offers", w.request())))
}

func TestFullLogsRefuseMoreAndCanStillBeRevoked(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a := w.agree()
	asked := w.introspection(a)
	db := pgtest.Open(t, w.Service.StorePath)
	defer db.Close()
	var summary string
	w.ok(db.QueryRow("SELECT summary FROM ledgers").Scan(&summary))
	for _, full := range []*strings.Replacer{
		strings.NewReplacer(`"bytes":0`, fmt.Sprint(`"bytes":`, 64<<30)),
		strings.NewReplacer(`"reports":0`, `"reports":9999999`, `"statuses":0`, `"statuses":9999999`,
			`"admissions":0`, `"admissions":9999999`),
	} {
		must(db.Exec("UPDATE ledgers SET summary = $1", full.Replace(summary)))
		w.refused("limit_exceeded", second(w.send(w.Service.Agent, w.report(a))))
		w.refused("limit_exceeded", second(a.Status(ctx)))
		w.refused("limit_exceeded", second(w.introspect(asked)))
	}
	equal(w, must(a.Revoke(ctx)).State, "revoked")
	w.refused("limit_exceeded", second(a.Status(ctx)))
	equal(w, w.audit(a).State, "revoked")
}
