package verify_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func clock(text string) wire.Time { return must(wire.Parse[wire.Time]("2026-03-01T" + text + "Z")) }

// revise returns the revision after previous.
func revise(previous []byte, issued string, change func(*wire.Service)) []byte {
	next := must(wire.Decode[wire.Authority](previous))
	next.Revision, next.PreviousDigest, next.IssuedAt = next.Revision+1, new(wire.DigestOf(previous)), clock(issued)
	change(&next.Services[0])
	return wire.Encode(next)
}

func TestWithdrawal(t *testing.T) {
	t.Parallel()
	b := sample(t) // three intakes at 12:10, two at 12:20, a status at 12:30, the manifest at 13:00
	first := b.File(authority).Data
	unchanged := func(*wire.Service) {}
	only := func(capabilities ...wire.Word) func(*wire.Service) {
		return func(s *wire.Service) { s.Capabilities = capabilities }
	}
	otherKey := must(wire.Decode[wire.Authority](first)).Services[1].Keys[0].JWK
	const refused = -1
	for name, c := range map[string]struct {
		issued string
		change func(*wire.Service)
		count  int64
	}{
		"a handover":                   {"12:00:00", only(wire.ReceiveEvents, wire.IssueStatus, wire.ExportEvidence), 0},
		"exactly 300 seconds before":   {"12:15:00", only(wire.ExportEvidence), 1},
		"301 seconds before":           {"12:14:59", only(wire.ExportEvidence), 3},
		"export withdrawn just now":    {"12:55:00", only(wire.ReceiveEvents), 0},
		"export withdrawn":             {"12:54:59", only(wire.ReceiveEvents), refused},
		"another key under the kid":    {"12:40:00", func(s *wire.Service) { s.Keys[0].JWK = otherKey }, refused},
		"another delegation":           {"12:40:00", func(s *wire.Service) { s.DelegationID = new(wire.ID("d")) }, refused},
		"no prefix":                    {"12:40:00", func(s *wire.Service) { s.ResourcePrefixes = nil }, refused},
		"the key's window cut short":   {"12:00:00", func(s *wire.Service) { s.Keys[0].NotAfter = clock("13:00:00") }, refused},
		"the key's window still open":  {"12:00:00", func(s *wire.Service) { s.Keys[0].NotAfter = clock("13:00:01") }, 0},
		"the key's window begins anew": {"12:00:00", func(s *wire.Service) { s.Keys[0].NotBefore = clock("12:30:00") }, 5},
	} {
		t.Run(name, func(t *testing.T) {
			// A third revision restores everything, which must not undo the second.
			second := revise(first, c.issued, c.change)
			third := revise(second, c.issued, func(s *wire.Service) { *s = must(wire.Decode[wire.Authority](first)).Services[0] })
			evidence, err := verifyFiles(t, b.All(), trusting("", second, third), verify.Options{})
			if c.count == refused {
				wantFaults(t, err, "unauthorized_signer "+wire.ManifestPath)
				return
			}
			var count int64
			for _, finding := range must(metrics.Of(must(evidence, err), time.Time{})).Findings {
				if finding.Kind == metrics.SignedAfterWithdrawal && finding.Subject == "service-1" {
					count = finding.Count
				}
			}
			if count != c.count || evidence.Summary().TrustedRevision != 3 {
				t.Errorf("%d records after withdrawal, want %d; %+v", count, c.count, evidence.Summary())
			}
		})
	}

	second := revise(first, "12:40:00", unchanged)
	for name, pinned := range map[string][][]byte{
		"a fork":             {second, revise(first, "12:41:00", unchanged)},
		"time steps back":    {second, revise(second, "12:39:59", unchanged)},
		"nothing leads back": {revise(second, "12:50:00", unchanged)},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := verifyFiles(t, b.All(), trusting("", pinned...), verify.Options{})
			wantFaults(t, err, "untrusted_authority "+authority)
		})
	}
}

func TestAnOutOfDateTrustFileIsNotCalledForgery(t *testing.T) {
	t.Parallel()
	b := play(t, "free", func(p *fixtures.Provider, _ *fixtures.Agreement) { p.Revise() })
	first := b.File(authority).Data
	for hint, roots := range map[string]*trust.Roots{
		"trust fetch https://news.example": trusting("", first),
		"re-saving a file":                 trusting("", append(first[:len(first):len(first)], '\n')),
	} {
		_, err := verifyFiles(t, b.All(), roots, verify.Options{})
		if faults, _ := errors.AsType[verify.Faults](err); len(faults) != 1 || !strings.Contains(faults[0].Hint, hint) {
			t.Errorf("got %#v, want a hint of %q", err, hint)
		}
	}
}

func TestEverySigningKeyCanBeRevoked(t *testing.T) {
	t.Parallel()
	b := sample(t)
	document := b.File(authority).Data
	parties := must(wire.Decode[wire.Parties](b.File(wire.PartiesPath).Data)).Parties
	for place, key := range map[string]wire.JWK{
		wire.AcceptancePath: parties[0].JWK, reports + ":1": parties[1].JWK, wire.MandatePath: parties[2].JWK,
		payments + ":1": must(wire.Decode[wire.Authority](document)).Services[1].Keys[0].JWK,
	} {
		_, err := verifyFiles(t, b.All(), trusting(fmt.Sprintf(`,"revoked_keys":["%s"]`, key.Thumbprint()), document), verify.Options{})
		wantFaults(t, err, "revoked_key "+place)
	}
}

func TestAPartyCannotUseTheServicesKey(t *testing.T) {
	t.Parallel()
	b := sample(t)
	key := must(wire.Decode[wire.Authority](b.File(authority).Data)).Services[0].Keys[0].JWK
	b.Edit(wire.PartiesPath, `\]`, `,`+string(wire.Encode(wire.Party{PartyID: "x", Role: wire.RoleAgent, Kid: "x", JWK: key}))+`]`)
	_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{})
	wantFaults(t, err, "untrusted_party "+wire.PartiesPath)
}

func TestKeptRecords(t *testing.T) {
	t.Parallel()
	b := sample(t)
	resign := func(path string, index int, edits ...[2]string) string {
		other := b.Clone()
		for _, edit := range edits {
			other.Edit(path, edit[0], edit[1])
		}
		return other.Tokens(path)[index]
	}
	const found, passedOver, omitted = "found", "passed over", "omitted"
	for name, c := range map[string]struct{ token, want string }{
		"an intake":                    {b.Tokens(reports)[1], found},
		"a payment":                    {b.Tokens(payments)[0], found},
		"a status":                     {b.Tokens(statuses)[0], found},
		"a report":                     {b.Tokens(reports)[0], passedOver},
		"a status within skew":         {resign(statuses, 0, set("issued_at", at("12:59:00"))), passedOver},
		"a status before skew":         {resign(statuses, 0, set("issued_at", at("12:58:59"))), omitted},
		"another payment":              {resign(payments, 0, set("payment_id", `"x"`)), omitted},
		"another agreement's":          {resign(payments, 0, set("agreement_id", `"x"`)), passedOver},
		"an unknown authority's":       {resign(payments, 0, set("authority_digest", otherDigest)), passedOver},
		"a forged one":                 {alterPayload(b.Tokens(payments)[0], "confirmed", "failed"), passedOver},
		"a later intake":               {resign(reports, 1, set("received_at", at("14:00:00")), set("sequence", "6")), passedOver},
		"a later intake in the log":    {resign(reports, 1, set("received_at", at("14:00:00")), set("sequence", "5")), omitted},
		"an early intake past the log": {resign(reports, 1, set("sequence", "6")), omitted},
	} {
		t.Run(name, func(t *testing.T) {
			evidence, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{Kept: strings.NewReader(c.token)})
			if c.want == omitted {
				wantFaults(t, err, "omitted_record")
			} else if got := *must(evidence, err).Summary().Kept; got != map[string]verify.KeptCount{found: {Checked: 1}, passedOver: {Skipped: 1}}[c.want] {
				t.Errorf("got %+v, want it %s", got, c.want)
			} else if applies := c.want == found || name == "a status within skew" || name == "a later intake"; evidence.Summary().KeptApplied != applies {
				t.Errorf("KeptApplied is not %v", applies)
			}
		})
	}
}

func TestADamagedKeptLineHidesNoFault(t *testing.T) {
	t.Parallel()
	b := sample(t)
	other := b.Clone()
	other.Edit(payments, `"payment_id":"`, `"payment_id":"x`)
	_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{Kept: strings.NewReader("{torn\n" + other.Tokens(payments)[0])})
	wantFaults(t, err, "omitted_record")
	_, err = verifyFiles(t, b.All(), rootsOf(b), verify.Options{Kept: strings.NewReader(b.Tokens(payments)[0] + "\n{torn")})
	if _, isFault := errors.AsType[verify.Faults](err); err == nil || isFault || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}

// counting notes the last file that the verifier read any of.
type counting struct {
	files         []forge.File
	current, read string
	strings.Reader
}

func (c *counting) Next() (string, int64, error) {
	if len(c.files) == 0 {
		return "", 0, io.EOF
	}
	next := c.files[0]
	c.files, c.current = c.files[1:], next.Path
	c.Reset(string(next.Data))
	return next.Path, int64(len(next.Data)), nil
}

func (c *counting) Read(data []byte) (int, error) {
	c.read = c.current
	return c.Reader.Read(data)
}

func TestAnUntrustedManifestStopsTheRunBeforeTheLogs(t *testing.T) {
	t.Parallel()
	b := sample(t)
	forged := b.All()
	forged[0].Data = []byte(alterPayload(string(forged[0].Data), "T13:", "T14:"))
	unappointed := b.Clone()
	unappointed.Edit(authority, `,"export_evidence"`, "")
	for want, c := range map[string]struct {
		files []forge.File
		roots *trust.Roots
	}{
		"untrusted_authority " + authority:         {b.All(), new(trust.Roots)},
		"bad_signature " + wire.ManifestPath:       {forged, rootsOf(b)},
		"unauthorized_signer " + wire.ManifestPath: {unappointed.All(), rootsOf(unappointed)},
	} {
		src := &counting{files: c.files}
		_, err := verify.Bundle(t.Context(), src, c.roots, verify.Options{})
		wantFaults(t, err, want)
		if src.read != wire.ReceiptPath {
			t.Errorf("%s: read as far as %s", want, src.read)
		}
	}
}

func TestZeroEvidenceIsRefused(t *testing.T) {
	for _, evidence := range []*verify.Evidence{nil, {}} {
		_, measured := metrics.Of(evidence, time.Time{})
		if _, compared := verify.Compare(evidence, evidence); measured == nil || compared == nil || evidence.SnapshotID() != "" {
			t.Errorf("measured: %v; compared: %v", measured, compared)
		}
		if _, err := evidence.Trail().Compare(evidence); err == nil {
			t.Error("its trail was compared")
		}
	}
}
