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

// PrintShipment completes a shipment's verdict with err, prints it and raises the exit code.
func (p *Printer) PrintShipment(verdict *archivereport.Shipment, err error) {
	outcome := p.call.Judge(err)
	verdict.Faults, verdict.Error = outcome.Faults, outcome.Error
	verdict.Valid = err == nil
	p.call.Raise(ExitCodes[verdict.Verdict()])
	p.call.Result(verdict, verdict.WriteText)
	if verdict.Error != nil {
		p.call.Warn("%s: %s", verdict.Name, *verdict.Error)
	}
	p.lackedBase = false
}

// ExitCodes has the exit code of each verdict.
var ExitCodes = map[types.Verdict]cmdutil.ExitCode{
	types.Failed: cmdutil.ExitFault, types.Inconclusive: cmdutil.ExitUnchecked,
	types.Flagged: cmdutil.ExitFlagged, types.Passed: cmdutil.ExitSound,
}
