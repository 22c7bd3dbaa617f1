package archive

import (
	"fmt"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// receive imports a case's shipments. It returns the first error of one.
func (f file) receive(name string, options types.ImportOptions) error {
	return f.use(func(a *Archive) error {
		return a.ImportInbox(f.t.Context(), "../fixtures/shipments/"+name, f.roots, options, types.InboxResults{
			Snapshot: func(string, verify.Shipped, *types.Imported, error) error { return nil },
			Shipment: func(_ string, _ *types.ImportedShipment, err error) error { return err },
		})
	})
}

func TestALostRowOfAShipmentChangesNoAnswerAndIsRepaired(t *testing.T) {
	thorough(t)
	for _, name := range []string{"one-unexported", "a-night-missing", "at-rest-until-finished"} {
		t.Run(name, func(t *testing.T) {
			good := newFile(t, must(trust.Load("../fixtures/shipments/"+name+"/trust.json")))
			ok(t, good.receive(name, types.ImportOptions{}))
			harms := []harm{tampering("DELETE FROM shipments")}
			for _, table := range []string{"shipments", "shipped", "ledger"} {
				for _, id := range column[int64](good, "SELECT id FROM "+table) {
					harms = append(harms, tampering(fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)),
						tampering(fmt.Sprintf("UPDATE %s SET seal = x'00' WHERE id = %d", table, id)))
				}
			}
			good.sweep(t, harms)

			questions := good.questions()
			want := good.answers(questions)
			good.eachHarm(t, harms, func(t *testing.T, f file) {
				if f.check(types.CheckOptions{}).Verdict() != types.Failed {
					t.Error("the check finds no damage")
				}
				ok(t, f.receive(name, types.ImportOptions{Repair: true}))
				if faults := f.check(types.CheckOptions{}).Faults; len(faults) > 0 {
					t.Errorf("after the repair: %v", faults)
				}
				if got := f.answers(questions); !slices.Equal(got, want) {
					t.Errorf("after the repair:\n got %s\nwant %s", got, want)
				}
			})
		})
	}
}
