package exchange_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestARestorePutsBackWhatTheAgentAndTheGatewayKept(t *testing.T) {
	w, ctx := start(t, "paid"), t.Context()
	a := must(w.Service.Accept(ctx, w.folder(), w.Request()))
	backup := w.backup()
	w.ok(w.Service.Pay(ctx, a))
	must(a.Status(ctx))
	for range 2 {
		w.clock.Advance(time.Minute)
		must(a.Fetch(ctx, io.Discard))
		w.ok(w.Service.Drain(ctx))
		must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	}
	var lines []byte
	for _, entry := range w.journal() {
		lines = append(append(lines, wire.Encode(entry)...), '\n')
	}
	journal := filepath.Join(t.TempDir(), "gateway.jsonl")
	w.ok(os.WriteFile(journal, lines, 0o600))
	before := w.dump("intakes")

	w.clock.Advance(24 * time.Hour)
	restored := must(w.restore(service.Recovery{Backup: backup, Kept: []string{a.KeptPath(), journal}}))
	equal(w, len(restored.Incomplete), 0)
	equal(w, slices.Equal(w.dump("intakes"), before), true)
	audit := w.audit(a)
	equal(w, [3]int{audit.Deliveries.Admitted, audit.Deliveries.Sent, len(audit.Findings)}, [3]int{2, 2, 0})
}
