package auditing

import (
	"cmp"

	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// verifyShipment checks what it can of a shipment alone.
func (v *verification) verifyShipment(printer *printing.Printer, name string) error {
	printer.StartShipments()
	result := &archivereport.Shipment{Name: name}
	each := func(shipped verify.Shipped, evidence *verify.Evidence, err error) error {
		name, verdict := printing.ShippedName(name, shipped), report.Verdict{}
		result.Counts.Add(err)
		if err == nil {
			verdict, err = v.judge(name, evidence)
		}
		v.note(printer.Print(name, verdict, nil, err))
		return v.Stdout.Err
	}
	src, err := v.Open(name)
	if err == nil {
		defer src.Close()
		result.Statement, err = verify.Shipment(v.Ctx(), src, v.Trusted, v.Options, each)
	}
	if stop := cmp.Or(v.Ctx().Err(), v.Stdout.Err); stop != nil {
		return stop
	}
	printer.PrintShipment(result, err)
	v.cases = append(v.cases, result.Case())
	return v.Stdout.Err
}
