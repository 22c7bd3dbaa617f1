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

func TestAnAgentSendsAgainWhatAServiceHasLost(t *testing.T) {
	use := agent.Event{Action: "retrieve"}
	for name, meet := range map[string]func(w *world, a *agent.Agreement, lost agent.Ref) (reports int){
		"a flush under a new credential": func(w *world, a *agent.Agreement, _ agent.Ref) int {
			equal(w, w.Service.Client.NeedsFlush(a.Dir()), true)
			equal(w, len(must(a.Flush(w.t.Context()))), 2)
			equal(w, w.Service.Client.NeedsFlush(a.Dir()), false)
			return 3
		},
		"a report that takes a lost one's place": func(w *world, a *agent.Agreement, _ agent.Ref) int {
			must(a.Report(w.t.Context(), use))
			return 4
		},
		"a report that names a lost one": func(w *world, a *agent.Agreement, lost agent.Ref) int {
			must(a.Report(w.t.Context(), agent.Event{Action: "retrieve", Related: []agent.Ref{lost}}))
			return 4
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, ctx := start(t, "free"), t.Context()
			a := w.agree()
			must(a.Report(ctx, use))
			backup := w.backup()
			must(a.Report(ctx, use))
			lost := must(a.Report(ctx, use)).Ref
			w.clock.Advance(time.Minute)
			must(w.restore(service.Recovery{Backup: backup}))
			want := meet(w, w.letInAgain(a), lost)
			equal(w, w.rows("intakes"), want)
		})
	}
}
