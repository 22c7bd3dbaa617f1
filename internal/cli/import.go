package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func importCommand() *cli.Command {
	return command{
		name:     "import",
		usage:    "verify bundles and add them to an archive",
		operands: "BUNDLE...",
		about: "The archive is created with the first bundle that is accepted. A snapshot that is\n" +
			"already there changes nothing, unless it is damaged: then it is repaired.\nA fork or a rollback is imported too, and exits 3.",
		examples: []string{"import inbox --archive evidence.db"},
		flags: []cli.Flag{
			archiveFlag(), trustFlag(), profileFlag(), keptFlag(), failOnFlag(), knownFlag("fork or rollback"),
			switchFlag("repair", "also search the whole archive for damaged rows, and set them aside"), referenceFlag(),
		},
		required: []string{"archive"},
		run:      runImport,
	}.build()
}

func runImport(c *call) error {
	kinds, err := c.failOn()
	if err != nil {
		return err
	}
	operands, err := c.bundleOperands()
	if err != nil {
		return err
	}
	known, err := c.knownIDs()
	if err != nil {
		return c.failEach(operands, err)
	}
	k, err := c.newChecker()
	if err != nil {
		return c.failEach(operands, err)
	}
	defer k.close()
	db, err := archive.OpenOrCreate(c.ctx(), c.String("archive"))
	if isFaults(err) {
		return err
	} else if err != nil {
		return c.failEach(operands, err)
	}
	defer db.Close()
	repair := c.Bool("repair")
	// One at a time, so that the same bundles give the same chain and verdicts.
	for i := 0; err == nil && i < len(operands); i++ {
		_, err = c.eachBundle(operands[i:i+1], func(ctx context.Context, name string) (report.Verdict, error) {
			src, err := c.openBundle(name)
			if err != nil {
				return report.Verdict{}, err
			}
			defer src.Close()
			imported, err := db.ImportWith(ctx, src, k.trusted, archive.ImportOptions{Verify: k.verifyOptions(), Known: known, Repair: repair})
			if err != nil {
				return report.Verdict{}, err
			}
			if repair = false; imported.Created {
				c.warn("created the archive %s", c.String("archive"))
			}
			if imported.Repaired || imported.Uncompared > 0 {
				c.warn("warning: the import of %s met damaged or outdated rows in %s; run `archive check`", name, c.String("archive"))
			}
			if imported.Uncompared > 0 {
				c.raise(exitFault)
			}
			verdict := report.ImportVerdict(name, c.String("archive"), imported)
			verdict.Flags = append(verdict.Flags, kinds.flags(imported.Figures)...)
			return verdict, nil
		})
	}
	return err
}
