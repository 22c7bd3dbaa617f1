package exchange_test

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func startForNode(t *testing.T, delegated bool) *world {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip(err)
	}
	t.Parallel()
	w := startWith(t, loopback.Options{Delegated: delegated})
	// Node reads the real clock, and a report may not be dated far ahead of the service's.
	w.clock.Advance(time.Since(w.clock.Now()) + 5*time.Minute)
	return w
}

func (w *world) runNode(kept string) ([]byte, error) {
	agent := w.Service.Agent
	return exec.CommandContext(w.t.Context(), "node", "testdata/client.mjs",
		agent.CredentialFile, agent.KeyFile, w.TLS.CA, w.Resource, loopback.Purpose, assent.TermsDigest, kept).
		CombinedOutput()
}

func TestANodeClientCompletesTheFreeFlow(t *testing.T) {
	t.Parallel()
	for name, delegated := range map[string]bool{"direct": false, "delegated": true} {
		t.Run(name, func(t *testing.T) {
			w, kept := startForNode(t, delegated), filepath.Join(t.TempDir(), "kept.jsonl")
			output, err := w.runNode(kept)
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			result := decode[struct {
				AgreementID string `json:"agreement_id"`
				Content     string `json:"content"`
			}](output, nil)
			equal(w, result.Content, loopback.Content)
			w.ok(w.Service.Drain(t.Context()))
			audit := must(w.Service.AuditID(t.Context(), result.AgreementID, kept))
			equal(w, audit.State, "revoked")
			equal(w, [3]int{audit.Reports.Client, audit.Deliveries.Sent, audit.Evidence.Summary().Kept.Checked},
				[3]int{1, 1, 3})
			equal(w, w.Provider.Requests() > 0, delegated)
		})
	}
}

func TestTheNodeClientChecksSignatures(t *testing.T) {
	w := startForNode(t, true)
	for kind, route := range map[string]string{"receipt": "agreements", "intake": "events", "status": "status"} {
		w.rewrite(route, func(body []byte) []byte {
			// Each of these answers ends with its JWS, and so with a signature.
			at := len(body) - 20
			body[at] = map[bool]byte{true: 'B', false: 'A'}[body[at] == 'A']
			return body
		})
		output, err := w.runNode(filepath.Join(t.TempDir(), "kept.jsonl"))
		if err == nil || !bytes.Contains(output, []byte("the "+kind+"'s signature does not verify")) {
			t.Errorf("a false %s gave %v:\n%s", kind, err, output)
		}
	}
}
