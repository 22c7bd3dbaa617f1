package archiving

import (
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// importPrinter prints the results of an import.
type importPrinter struct {
	*printing.Printer
	run   *inputs.Checker
	kinds metrics.Selection
	// counts is of the current shipment.
	counts archivereport.ShippedCounts
}

func newImportPrinter(run *inputs.Checker, kinds metrics.Selection) *importPrinter {
	return &importPrinter{Printer: printing.NewPrinter(run.Call), run: run, kinds: kinds}
}

func (p *importPrinter) results() types.InboxResults {
	return types.InboxResults{Bundle: p.bundle, Snapshot: p.snapshot, Shipment: p.shipment}
}

func (p *importPrinter) bundle(name string, imported *types.Imported, err error) error {
	run, db := p.run, p.run.String("archive")
	if err != nil {
		p.Print(name, report.Verdict{}, nil, err)
		return run.Stdout.Err
	}
	if imported.Discarded {
		p.PrintDiscarded(name, imported)
		return run.Stdout.Err
	}
	p.tellOfWrite(name, imported.Created, imported.Upgraded, imported.Repaired || imported.Uncompared > 0)
	if imported.Uncompared > 0 {
		run.Raise(cmdutil.ExitFault)
	}
	verdict := run.Verdict(name, imported.Evidence, imported.Figures)
	archivereport.AddImport(&verdict, db, imported)
	verdict.Flags = append(verdict.Flags, printing.FailOnLines(p.kinds, imported.Undecided)...)
	p.Print(name, verdict, imported, nil)
	return run.Stdout.Err
}

func (p *importPrinter) tellOfWrite(name string, created, upgraded, metDamage bool) {
	db := p.run.String("archive")
	if created {
		p.run.Warn("created the archive %s", db)
	}
	if upgraded {
		tellOfUpgrade(p.run.Call, db)
	}
	if metDamage {
		p.run.Warn("warning: the import of %s met damaged or outdated rows in %s; run `archive check`", name, db)
	}
}

func (p *importPrinter) snapshot(name string, shipped verify.Shipped, imported *types.Imported, err error) error {
	p.StartShipments()
	if err == nil && imported.Discarded {
		p.counts.Discarded++
	} else {
		p.counts.Add(err)
	}
	return p.bundle(printing.ShippedName(name, shipped), imported, err)
}

func (p *importPrinter) shipment(name string, imported *types.ImportedShipment, err error) error {
	verdict := &archivereport.Shipment{Name: name, Counts: p.counts, Stored: imported}
	p.counts = archivereport.ShippedCounts{}
	if imported != nil {
		verdict.Statement = &imported.Statement
	}
	if imported != nil && imported.Stored == 0 { // or else a snapshot has told of it
		p.tellOfWrite(name, imported.Created, imported.Upgraded, imported.Repaired)
	}
	p.StartShipments()
	p.PrintShipment(verdict, err)
	return p.run.Stdout.Err
}
