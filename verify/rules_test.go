package verify_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// set is the pattern and replacement that give the first such member a value.
func set(name, value string) [2]string {
	return [2]string{`"` + name + `":("[^"]*"|\[[^\]]*\]|\w+)`, `"` + name + `":` + value}
}

func at(clock string) string { return `"2026-03-01T` + clock + `Z"` }

var otherDigest = `"sha256:` + strings.Repeat("0", 64) + `"`

// Each case is authentic, and differs from the sample in one value. A case with
// no fault stands at the edge of what a rule allows.
func TestEachRuleAtItsEdge(t *testing.T) {
	t.Parallel()
	original := sample(t)
	const line1, line2, line4, line5 = reports + ":1", reports + ":2", reports + ":4", reports + ":5"
	for _, c := range []struct {
		path  string
		edit  [2]string
		fault string // code, then place if that is not path
	}{
		{wire.ManifestPath, set("source_scope", `"all_retained_free_material_for_one_agreement_at_sqlite_snapshot"`), "profile_mismatch"},
		{wire.ManifestPath, set("authority_digest", otherDigest), "untrusted_authority"},
		{wire.ManifestPath, set("agreement_id", `"b"`), "record_mismatch " + wire.ReceiptPath},
		{wire.ManifestPath, set("snapshot_at", at("12:30:00")), ""},
		{wire.ManifestPath, set("snapshot_at", at("12:29:59")), "bad_chronology " + statuses + ":1"},
		{authority, [2]string{`,"export_evidence"`, ``}, "unauthorized_signer " + wire.ManifestPath},
		{authority, [2]string{`"issue_agreements",`, ``}, "unauthorized_signer " + wire.ReceiptPath},
		{authority, [2]string{`"issue_status",`, ``}, "unauthorized_signer " + statuses + ":1"},
		{authority, set("expires_at", at("13:00:01")), ""},
		{authority, set("expires_at", at("13:00:00")), "unauthorized_signer " + wire.ManifestPath},
		{authority, set("not_before", at("12:00:00")), ""},
		{wire.PolicyPath, set("origin", `"https://other.example"`), "record_mismatch"},
		{wire.PolicyPath, set("revision", `2`), "record_mismatch " + wire.OfferPath},
		{wire.PolicyPath, set("revision", `-1`), "malformed_record"},
		{wire.PartiesPath, set("role", `"auditor"`), "malformed_record"},
		{wire.PartiesPath, [2]string{`\[(\{.*?\}\})`, `[$1,$1`}, "untrusted_party"},
		{wire.PartiesPath, [2]string{`\[(\{"party_id":"agent","role":")agent(","kid":")agent-1(.*?\}\})`, `[${1}agent${2}agent-1$3,${1}agent${2}agent-2$3`}, ""},
		{wire.PartiesPath, [2]string{`\[(\{"party_id":"agent","role":")agent(","kid":")agent-1(.*?\}\})`, `[${1}agent${2}agent-1$3,${1}payer${2}agent-2$3`}, "untrusted_party"},
		{wire.PartiesPath, [2]string{`"payer-1"`, `"payer-2"`}, "untrusted_party " + wire.MandatePath},
		{wire.RequestPath, set("actions", `["store","retrieve"]`), "record_mismatch " + wire.OfferPath},
		{wire.RequestPath, set("use_seconds", `1`), "record_mismatch " + wire.OfferPath},
		{wire.RequestPath, set("delegation_id", `"d"`), "record_mismatch"},
		{wire.RequestPath, set("reporting_profile", `"storage_sessions_v2"`), "profile_mismatch"},
		{wire.OfferPath, set("expires_at", at("12:01:01")), "record_mismatch"},
		{wire.OfferPath, set("terms_digest", otherDigest), "record_mismatch"},
		{wire.OfferPath, [2]string{`,"price":\{.*?\}`, ``}, "profile_mismatch"},
		{wire.OfferPath, set("report_usage", `[]`), "record_mismatch"},
		{wire.OfferPath, set("asset_digest", otherDigest), "missing_asset"},
		{wire.OfferPath, set("retention_seconds", `3155760001`), "malformed_record"},
		{wire.MandatePath, set("currency", `"USD"`), "payment_gate"},
		{wire.MandatePath, set("expires_at", at("12:00:01")), ""},
		{wire.MandatePath, set("expires_at", at("12:00:00")), "payment_gate"},
		{wire.MandatePath, set("client_id", `"x"`), "record_mismatch"},
		{wire.AcceptancePath, set("intent", `"decline"`), "malformed_record"},
		{wire.AcceptancePath, set("nonce", `"x"`), "record_mismatch"},
		{wire.AcceptancePath, set("principal_id", `"x"`), "record_mismatch"},
		{wire.AcceptancePath, set("mandate_digest", otherDigest), "record_mismatch"},
		{wire.ReceiptPath, set("acceptance_digest", otherDigest), "record_mismatch"},
		{wire.ReceiptPath, set("access_expires_at", at("23:00:00")), "record_mismatch"},
		{payments, set("amount", `251`), "payment_gate " + payments + ":1"},
		{payments, set("mandate_digest", otherDigest), "record_mismatch " + payments + ":1"},
		{payments, set("issued_at", at("12:10:00")), ""},
		{payments, set("issued_at", at("12:10:01")), "payment_gate " + admissions + ":1"},
		{payments, set("state", `"pending"`), "malformed_record " + payments + ":1"},
		{assets, set("origin", `"https://other.example"`), "record_mismatch " + assets + ":1"},
		{assets, [2]string{`/42"`, `/43"`}, "record_mismatch " + assets + ":2"},
		{assets, set("asset_id", `"article"`), "duplicate_record " + assets + ":2"},
		{assets, set("published_at", at("13:00:00")), ""},
		{assets, set("published_at", at("13:00:01")), "bad_chronology " + assets + ":1"},
		{statuses, set("version", `1`), "bad_lifecycle " + statuses + ":1"},
		{statuses, set("state", `"expired"`), "bad_lifecycle " + statuses + ":1"},
		{statuses, set("effective_at", at("12:30:01")), "bad_lifecycle " + statuses + ":1"},
		{statuses, set("effective_at", at("12:20:00")), ""},
		{statuses, set("effective_at", at("12:19:59")), "bad_lifecycle " + admissions + ":2"},
		{statuses, set("effective_at", at("11:59:59")), "bad_lifecycle " + statuses + ":1"},
		{statuses, set("receipt_digest", otherDigest), "record_mismatch " + statuses + ":1"},
		{statuses, set("authority_digest", otherDigest), "untrusted_authority " + statuses + ":1"},
		{admissions, set("actions", `["retrieve","train"]`), "bad_lifecycle " + admissions + ":1"},
		{admissions, set("actions", `["store"]`), "unbound_delivery " + line1},
		{admissions, set("admitted_at", at("12:10:01")), "unbound_delivery " + line1},
		{admissions, [2]string{`T12:20:00`, `T12:09:59`}, "bad_chronology " + admissions + ":2"},
		{admissions, [2]string{`\n`, "\r\n"}, ""},
		{admissions, [2]string{`\n`, "\n\n"}, "malformed_record " + admissions + ":2"},
		{admissions, [2]string{`\n$`, ""}, "inventory_mismatch"},
		{admissions, [2]string{`(.*\n)$`, "$1$1"}, "duplicate_record " + admissions + ":3"},
		{admissions, [2]string{`\n$`, "\n" + `{"request_id":"r","gateway_id":"agent","actions":["store"],"purposes":["search"],"admitted_at":` + at("12:25:00") + "}\n"}, "untrusted_party " + admissions + ":3"},
		{reports, set("started_at", at("12:09:00")), ""},
		{reports, set("started_at", at("12:08:59")), "unbound_delivery " + line1},
		{reports, set("started_at", at("12:10:01")), "unbound_delivery " + line1},
		{reports, set("occurred_at", at("12:11:00")), ""},
		{reports, set("occurred_at", at("12:11:01")), "bad_chronology " + line1},
		{reports, set("received_at", at("12:10:01")), "bad_chronology " + line2},
		{reports, set("policy_revision", `2`), "record_mismatch " + line1},
		{reports, set("resource_url", `"https://news.example/x"`), "record_mismatch " + line1},
		{reports, set("previous_digest", otherDigest), "bad_sequence " + line1},
		{reports, [2]string{`"sequence":5`, `"sequence":6`}, "bad_sequence " + line5},
		{reports, [2]string{`,"delivery":`, `,"event_profile":"storage_sessions_v1","delivery":`}, "malformed_record " + line1},
		{reports, [2]string{`,"delivery":`, `,"derived_from":[],"delivery":`}, "malformed_record " + line1},
		{reports, [2]string{`,"delivery":\{.*?\}`, ``}, "malformed_record " + line1},
		{reports, set("event_type", `"action.completed"`), "malformed_record " + line1},
		{reports, [2]string{`,"copy_context":\{.*?\}`, ``}, "malformed_record " + line2},
		{reports, [2]string{`"action":"store"`, `"action":"retrieve"`}, "malformed_record " + line2},
		{reports, set("medium", `"tape"`), "malformed_record " + line2},
		{reports, set("event_profile", `"x"`), "profile_mismatch " + line2},
		{reports, set("asset_digest", otherDigest), "missing_asset " + line2},
		{reports, [2]string{`"parent_write":\{"reporter_id":"agent"`, `"parent_write":{"reporter_id":"gateway"`}, "missing_parent " + line4},
		{reports, [2]string{`,"copy_context"`, `,"derived_from":[{"reporter_id":"a","event_id":"e","payload_digest":` + otherDigest + `}],"copy_context"`}, "missing_related " + line2},
		{reports, set("related_events", `[`+strings.Repeat(`,{"reporter_id":"a","event_id":"e","payload_digest":`+otherDigest+`}`, 17)[1:]+`]`), "malformed_record " + line1},
	} {
		t.Run(c.path+" "+c.edit[1], func(t *testing.T) {
			b := original.Clone()
			b.Edit(c.path, c.edit[0], c.edit[1])
			_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{})
			switch {
			case c.fault == "":
				wantFaults(t, err)
			case strings.Contains(c.fault, " "):
				wantFaults(t, err, c.fault)
			default:
				wantFaults(t, err, c.fault+" "+c.path)
			}
		})
	}
}

func TestInventory(t *testing.T) {
	t.Parallel()
	b := sample(t)
	index := func(path string) int {
		return slices.IndexFunc(b.All(), func(f forge.File) bool { return f.Path == path })
	}
	roots := rootsOf(b)

	// Whichever member is missing and whichever altered, all three are named.
	for _, missing := range b.Files {
		for _, altered := range b.Files {
			if missing.Path == altered.Path {
				continue
			}
			damaged := b.Clone()
			damaged.Remove(missing.Path)
			damaged.File(altered.Path).Data = bytes.ToUpper(altered.Data)
			damaged.File("extra").Data = []byte("x")
			_, err := verifyFiles(t, damaged.All(), roots, verify.Options{})
			want := []string{missing.Path, altered.Path, "extra"}
			slices.SortFunc(want, wire.ComparePaths)
			wantFaults(t, err, "inventory_mismatch "+want[0], "inventory_mismatch "+want[1], "inventory_mismatch "+want[2])
		}
	}

	// An extra file may be of any ordinary size.
	damaged := b.Clone()
	damaged.Remove(reports)
	damaged.File("video").Data = make([]byte, 2*wire.MaxFileBytes)
	_, err := verifyFiles(t, damaged.All(), roots, verify.Options{})
	wantFaults(t, err, "inventory_mismatch "+reports, "inventory_mismatch video")

	for _, path := range []string{wire.ManifestPath, wire.OfferPath, reports} {
		_, err := verifyFiles(t, append(b.All(), b.All()[index(path)]), roots, verify.Options{})
		wantFaults(t, err, "inventory_mismatch "+path)
	}
	for _, path := range []string{authority, wire.ReceiptPath, statuses} {
		_, err := verifyFiles(t, append(slices.Delete(b.All(), index(path), index(path)+1), b.All()[index(path)]), roots, verify.Options{})
		wantFaults(t, err, "inventory_mismatch "+path)
	}

	for want, change := range map[string]func(*forge.Bundle){
		"profile_mismatch " + wire.MandatePath:     func(b *forge.Bundle) { b.Remove(wire.MandatePath) },
		"inventory_mismatch " + wire.TermsPath:     func(b *forge.Bundle) { b.Remove(wire.TermsPath) },
		"inventory_mismatch " + statuses:           func(b *forge.Bundle) { b.File(statuses).Data = nil },
		"inventory_mismatch reports/000003.jsonl":  func(b *forge.Bundle) { b.File("reports/000003.jsonl").Data = []byte("\n") },
		"inventory_mismatch authority/000002.json": func(b *forge.Bundle) { b.Files[0].Path = "authority/000002.json" },
		"payment_gate " + payments + ":2":          func(b *forge.Bundle) { b.File(payments).Data = bytes.Repeat(b.File(payments).Data, 2) },
	} {
		changed := b.Clone()
		change(changed)
		changed.Relist()
		_, err := verifyFiles(t, changed.All(), roots, verify.Options{})
		wantFaults(t, err, want)
	}
}

// alterPayload changes what a token says, and leaves its signature.
func alterPayload(token, old, new string) string {
	parts := strings.Split(token, ".")
	payload := strings.Replace(string(must(wire.ParseEnvelope(token)).Payload), old, new, 1)
	return parts[0] + "." + string(must(wire.Base64(payload).MarshalText())) + "." + parts[2]
}

func TestAForgedRecordCausesNoFurtherFault(t *testing.T) {
	t.Parallel()
	original := sample(t)
	for _, c := range []struct {
		path     string
		token    int
		old, new string
		place    string
	}{
		{reports, 2, "48000", "1", reports + ":2"}, // a parent and a session's write
		{reports, 3, `"sequence":2`, `"sequence":9`, reports + ":2"},
		{payments, 0, "confirmed", "failed", payments + ":1"},
		{assets, 0, "v1", "v2", assets + ":1"},
		{wire.ReceiptPath, 0, "crawler", "other", wire.ReceiptPath},
		{wire.AcceptancePath, 0, "crawler", "other", wire.AcceptancePath},
	} {
		b := original.Clone()
		token := b.Tokens(c.path)[c.token]
		b.File(c.path).Data = bytes.Replace(b.File(c.path).Data, []byte(token), []byte(alterPayload(token, c.old, c.new)), 1)
		b.Relist()
		_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{})
		wantFaults(t, err, "bad_signature "+c.place)
	}
}

// Past two thousand records a key's signatures take the fast path.
func TestFaultsAcrossSegmentsAreTheSameOnEitherPath(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("signs and checks thousands of records")
	}
	b := play(t, "free", func(_ *fixtures.Provider, a *fixtures.Agreement) {
		for range 3 * wire.SegmentLines {
			a.Send(a.Retrieve())
		}
	})
	last := b.File(wire.Reports.Path(3))
	var want []string
	for line, token := range b.Tokens(last.Path) {
		if line%16 == 0 {
			last.Data = bytes.Replace(last.Data, []byte(token), []byte(alterPayload(token, "search", "train")), 1)
			want = append(want, "bad_signature "+last.Path+":"+strconv.Itoa(line/2+1))
		}
	}
	b.Relist()
	for _, reference := range []bool{false, true} {
		_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{ReferenceCrypto: reference})
		wantFaults(t, err, want[:100]...)
	}

	b.File(wire.Reports.Path(2)).Data = b.File(reports).Data
	b.Remove(last.Path)
	b.Relist()
	_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{})
	if got := places(err); len(got) != 100 || got[0] != "bad_sequence reports/000002.jsonl:1" || got[1] != "duplicate_record reports/000002.jsonl:1" {
		t.Errorf("a repeated segment gave %q", got)
	}
}
