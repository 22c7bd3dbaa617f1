package printing

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// StartShipments ends the bundles, unless that is done. What is printed from now on is of shipments.
func (p *Printer) StartShipments() {
	if p.inShipments {
		return
	}
	p.Tally.Finish()
	p.Tally = p.call.NewTally("snapshot")
	p.inShipments = true
}

// ShippedName is what to call one snapshot of a shipment.
func ShippedName(shipment string, shipped verify.Shipped) string {
	return fmt.Sprintf("%s/%s (agreement %q)", shipment, shipped.Folder, shipped.AgreementID)
}

// PrintShipment completes a shipment's verdict with err, and prints it.
func (p *Printer) PrintShipment(verdict *archivereport.Shipment, err error) {
	Conclude(p.call, verdict, err)
	p.call.Result(verdict, verdict.WriteText)
	p.lackedBase = false
}

// Conclude completes a shipment's verdict with err, and raises the exit code.
func Conclude(c *cmdutil.Call, verdict *archivereport.Shipment, err error) {
	outcome := c.Judge(err)
	verdict.Faults, verdict.Error = outcome.Faults, outcome.Error
	verdict.Valid = err == nil
	c.Raise(ExitCodes[verdict.Verdict()])
	if verdict.Error != nil {
		c.Warn("%s: %s", verdict.Name, *verdict.Error)
	}
}

// ExitCodes has the exit code of each verdict.
var ExitCodes = map[types.Verdict]cmdutil.ExitCode{
	types.Failed: cmdutil.ExitFault, types.Inconclusive: cmdutil.ExitUnchecked,
	types.Flagged: cmdutil.ExitFlagged, types.Passed: cmdutil.ExitSound,
}
