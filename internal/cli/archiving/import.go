package archiving

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func ImportCommand() *cli.Command {
	return cmdutil.Command{
		Name:         "import",
		Usage:        "verify shipments and bundles, and add them to an archive",
		Operands:     "BUNDLE...",
		TakesBuckets: true,
		About: "BUNDLE is a bundle or a shipment, a folder of them, s3://BUCKET/PREFIX, or - for standard input.\n" +
			"Bundles come first, and then shipments by sequence. A shipment that the archive has is not\n" +
			"read again. A broken chain exits 2, and an agreement that the provider left unexported exits 3.\n" +
			"The archive is created with the first bundle that is accepted. A snapshot that is\n" +
			"already there changes nothing, unless it is damaged: then it is repaired.\n" +
			"A stamp beside a bundle is kept too. A fork or a rollback is imported, and exits 3.",
		Examples: []string{"import inbox --archive evidence.db", "import inbox --archive evidence.db --allow-empty"},
		Flags: []cli.Flag{
			inputs.ArchiveFlag(), cmdutil.TrustFlag(), inputs.ProfileFlag(), inputs.KeptFlag(),
			inputs.StampFlag(), inputs.StampedWithinFlag(),
			inputs.FailOnFlag(), inputs.KnownFlag(),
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
	found, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
	defer found.Close()
	operands := found.Files
	if c.Bool("allow-empty") {
		operands = slices.DeleteFunc(operands, holdsNothing)
	}
	run := &importing{kinds: kinds, operands: operands}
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
	return errors.Is(operand.Err, inbox.ErrEmpty) ||
		cmdutil.IsPattern(operand.Name) && absent != nil && folderAbsent == nil
}

type importing struct {
	*inputs.Checker
	kinds    metrics.Selection
	operands []inputs.Operand
	known    []types.Decision
	db       *archive.Archive
}

func (run *importing) open(c *cmdutil.Call) (err error) {
	run.known, err = inputs.ReadDecisions(c)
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
	var files []types.InboxFile
	bundles, shipments := run.Split(run.operands)
	for i, operand := range slices.Concat(bundles, shipments) {
		isShipment := i >= len(bundles)
		files = append(files, types.InboxFile{Name: operand.Name, IsShipment: isShipment, Incoming: run.Incoming(operand)})
	}
	options := types.ImportOptions{Verify: run.Options, Decisions: run.known, Repair: run.Bool("repair")}
	printer := newImportPrinter(run.Checker, run.kinds)
	if err := run.db.ImportFiles(run.Ctx(), files, run.Trusted, options, printer.results()); err != nil {
		return err
	}
	printer.Finish()
	if !run.Bool("allow-empty") {
		return nil
	}
	if len(files) == 0 {
		run.Warn("there was no bundle to import")
	}
	created, err := run.db.Create(run.Ctx())
	if created {
		run.Warn("created the archive %s", run.String("archive"))
	}
	return err
}
