package archiving

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func ImportCommand() *cli.Command {
	return frame.Command{
		Name:     "import",
		Usage:    "verify bundles and add them to an archive",
		Operands: "BUNDLE...",
		About: "The archive is created with the first bundle that is accepted. A snapshot that is\n" +
			"already there changes nothing, unless it is damaged: then it is repaired.\nA fork or a rollback is imported too, and exits 3.",
		Examples: []string{"import inbox --archive evidence.db"},
		Flags: []cli.Flag{
			inputs.ArchiveFlag(), frame.TrustFlag(), inputs.ProfileFlag(), inputs.KeptFlag(), inputs.FailOnFlag(), knownFlag("fork or rollback"),
			frame.SwitchFlag("repair", "also search the whole archive for damaged rows, and set them aside"), inputs.ReferenceFlag(),
		},
		Required: []string{"archive"},
		Run:      runImport,
	}.Build()
}

func runImport(c *frame.Call) error {
	kinds, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	operands, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
	known, err := readKnownIDs(c)
	if err != nil {
		return inputs.FailEach(c, operands, err)
	}
	k, err := inputs.NewChecker(c)
	if err != nil {
		return inputs.FailEach(c, operands, err)
	}
	defer k.Close()
	db, err := archive.OpenOrCreate(c.Ctx(), c.String("archive"))
	if frame.IsFaults(err) {
		return err
	} else if err != nil {
		return inputs.FailEach(c, operands, err)
	}
	defer db.Close()
	repair := c.Bool("repair")
	// One at a time, so that the same bundles give the same chain and verdicts.
	for i := 0; err == nil && i < len(operands); i++ {
		_, err = inputs.EachBundle(c, operands[i:i+1], func(ctx context.Context, name string) (report.Verdict, error) {
			src, err := inputs.OpenBundle(c, name)
			if err != nil {
				return report.Verdict{}, err
			}
			defer src.Close()
			imported, err := db.ImportWith(ctx, src, k.Trusted, archive.ImportOptions{Verify: k.VerifyOptions(), Known: known, Repair: repair})
			if err != nil {
				return report.Verdict{}, err
			}
			if repair = false; imported.Created {
				c.Warn("created the archive %s", c.String("archive"))
			}
			if imported.Repaired || imported.Uncompared > 0 {
				c.Warn("warning: the import of %s met damaged or outdated rows in %s; run `archive check`", name, c.String("archive"))
			}
			if imported.Uncompared > 0 {
				c.Raise(frame.ExitFault)
			}
			verdict := archivereport.ImportVerdict(name, c.String("archive"), imported)
			verdict.Flags = append(verdict.Flags, kinds.Flags(imported.Figures)...)
			return verdict, nil
		})
	}
	return err
}
