package archiving

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ImportCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "import",
		Usage:    "verify bundles and add them to an archive",
		Operands: "BUNDLE...",
		About: "The archive is created with the first bundle that is accepted. A snapshot that is\n" +
			"already there changes nothing, unless it is damaged: then it is repaired.\n" +
			"A stamp beside a bundle is kept too. A fork or a rollback is imported, and exits 3.",
		Examples: []string{"import inbox --archive evidence.db", "import inbox --archive evidence.db --allow-empty"},
		Flags: []cli.Flag{
			inputs.ArchiveFlag(), cmdutil.TrustFlag(), inputs.ProfileFlag(), inputs.KeptFlag(),
			inputs.StampFlag(), inputs.StampedWithinFlag(),
			inputs.FailOnFlag(), knownFlag("fork or rollback"),
			cmdutil.SwitchFlag("allow-empty", "accept a folder with no bundle, and create the archive all the same"),
			cmdutil.SwitchFlag("repair", "also search the whole archive for damaged rows, and set them aside"),
			inputs.ReferenceFlag(),
		},
		Required: []string{"archive"},
		Run:      runImport,
	}.Build()
}

func runImport(c *cmdutil.Call) error {
	kinds, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	if err := inputs.CheckFlags(c); err != nil {
		return err
	}
	operands, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
	if c.Bool("allow-empty") {
		operands = slices.DeleteFunc(operands, holdsNothing)
	}
	run := &importing{kinds: kinds, operands: operands, printer: printing.NewPrinter(c)}
	err = run.open(c)
	if err != nil && len(operands) > 0 && !wire.IsVerdict(err) {
		return printing.FailEach(c, operands, err)
	}
	if err != nil {
		return err
	}
	defer run.db.Close()
	return run.importAll()
}

// holdsNothing is true of a folder without bundles, and of a wildcard that matches
// nothing in a folder. A folder that is not there is a mistake.
func holdsNothing(operand inputs.Operand) bool {
	_, absent := os.Stat(operand.Name)
	_, folderAbsent := os.Stat(filepath.Dir(operand.Name))
	return errors.Is(operand.Err, inputs.ErrNoBundles) ||
		cmdutil.IsPattern(operand.Name) && absent != nil && folderAbsent == nil
}

type importing struct {
	*inputs.Checker
	kinds    metrics.Selection
	operands []inputs.Operand
	printer  *printing.Printer
	known    []string
	db       *archive.Archive
}

func (run *importing) open(c *cmdutil.Call) (err error) {
	run.known, err = readKnownIDs(c)
	if err != nil {
		return err
	}
	run.Checker, err = inputs.NewChecker(c, run.operands...)
	if err != nil {
		return err
	}
	run.db, err = archive.OpenOrCreate(c.Ctx(), c.String("archive"))
	return err
}

func (run *importing) importAll() error {
	bundles := make([]types.Incoming, len(run.operands))
	for i, operand := range run.operands {
		bundles[i].Open = func() (verify.Source, *verify.Stamps, error) {
			src, options, err := run.Open(operand)
			return src, options.Stamps, err
		}
		if info, err := os.Stat(operand.Name); err == nil && info.Mode().IsRegular() {
			bundles[i].Size = info.Size()
		}
	}
	options := types.ImportOptions{Verify: run.Options, Known: run.known, Repair: run.Bool("repair")}
	if err := run.db.Import(run.Ctx(), bundles, run.Trusted, options, run.print); err != nil {
		return err
	}
	run.printer.Finish()
	if !run.Bool("allow-empty") {
		return nil
	}
	if len(bundles) == 0 {
		run.Warn("there was no bundle to import")
	}
	created, err := run.db.Create(run.Ctx())
	if created {
		run.Warn("created the archive %s", run.String("archive"))
	}
	return err
}

func (run *importing) print(i int, imported *types.Imported, err error) error {
	name, db := run.operands[i].Name, run.String("archive")
	if err != nil {
		run.printer.Print(name, report.Verdict{}, nil, err)
		return run.Stdout.Err
	}
	if imported.Created {
		run.Warn("created the archive %s", db)
	}
	if imported.Upgraded {
		tellOfUpgrade(run.Call, db)
	}
	if imported.Repaired || imported.Uncompared > 0 {
		run.Warn("warning: the import of %s met damaged or outdated rows in %s; run `archive check`", name, db)
	}
	if imported.Uncompared > 0 {
		run.Raise(cmdutil.ExitFault)
	}
	verdict := run.Verdict(name, imported.Evidence, imported.Figures)
	archivereport.AddImport(&verdict, db, imported)
	verdict.Flags = append(verdict.Flags, printing.FailOnLines(run.kinds, imported.Figures.Counts())...)
	run.printer.Print(name, verdict, imported, nil)
	return run.Stdout.Err
}
