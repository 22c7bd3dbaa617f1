package exchange_test

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/ship"
)

func TestARestoreTakesShipmentsFromTheBackupOn(t *testing.T) {
	w, ctx := start(t, "storage-paid-asset"), t.Context()
	dir := t.TempDir()
	var nights []string
	night := func() *ship.Result {
		w.ok(w.Service.Drain(ctx))
		shipped := must(ship.Run(ctx, w.Service.Key, ship.Options{
			Store: w.Service.StorePath, State: filepath.Join(dir, "state"), Out: dir,
		}))
		equal(w, len(shipped.Refused)+len(shipped.Rewritten)+len(shipped.Vanished), 0)
		nights = append(nights, shipped.Path)
		return shipped
	}
	a, use := w.agree(), agent.Event{Action: "retrieve"}
	night()
	must(a.Report(ctx, use))
	night()
	must(a.Fetch(ctx, io.Discard))
	w.ok(w.Service.Drain(ctx))
	backup := w.backup()
	for range 3 {
		must(a.Report(ctx, use))
		night()
	}
	must(w.agree().Report(ctx, use))
	night()
	intakes := w.dump("intakes")

	for cause, given := range map[string][]string{
		"number 4, was not given": {nights[2], nights[4]}, "lacks what the snapshot goes on from": nights[3:],
	} {
		_, err := w.restore(service.Recovery{Backup: backup, Bundles: given})
		if !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
	slices.Reverse(nights)
	restored := must(w.restore(service.Recovery{Backup: backup, Bundles: nights[:5]}))
	equal(w, [2]int{restored.Shipments, restored.Agreements}, [2]int{5, 1})
	equal(w, slices.Equal(w.dump("intakes"), intakes), true)
	equal(w, night().Sequence, 7)
}

func TestARestoreNamesWhatTheLastShipmentLeftUnexported(t *testing.T) {
	w, ctx := start(t, "storage-free"), t.Context()
	dir, backup := t.TempDir(), w.backup()
	must(w.agree().Report(ctx, agent.Event{Action: "retrieve"}))
	harmed := w.backup()
	db := must(sqlite.Open(harmed, sqlite.Options{Access: sqlite.ReadWrite}))
	must(db.Exec(`INSERT INTO intakes SELECT agreement_id, 2, report, 'garbage' FROM intakes`))
	w.ok(db.Close())
	shipped := must(ship.Run(ctx, w.Service.Key, ship.Options{Store: harmed, State: filepath.Join(dir, "state"), Out: dir}))
	restored := must(w.restore(service.Recovery{Backup: backup, Bundles: []string{shipped.Path}}))
	equal(w, len(restored.Incomplete), 1)
	equal(w, restored.Incomplete[0].AgreementID, shipped.Unexported[0])
}
