package archiving

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveCasesCommand() *cli.Command {
	return archiveSubcommand(cmdutil.Command{
		Name:  "cases",
		Usage: "list what is wrong, and has not been decided",
		About: "A case is a finding, a gap, an unresolved copy, a fork, a rollback, lost trust, or evidence\n" +
			"that the provider has not sent, under today's trust file. Its id stays the same as\n" +
			"snapshots arrive. This only lists: `audit` exits 3 on an open case, and `archive decide` closes one.",
		Examples: []string{
			"archive cases --archive evidence.db --known known.txt",
			"archive cases --archive evidence.db --known known.txt --principal urn:org:acme --all --csv",
		},
		Flags: datingCases(questionFlags(caseFlags()...)),
		Run: func(c *cmdutil.Call) error {
			return inputs.WithArchive(c, func(db *archive.Archive) error { return runArchiveCases(c, db) })
		},
	})
}

// caseFlags are read by [readCaseOptions].
func caseFlags() []cli.Flag {
	return []cli.Flag{
		cmdutil.SwitchFlag("all", "also the cases that are decided"),
		cmdutil.ListFlag("kind", "only these comma-separated `KINDS`: findings, gaps, forks, or a kind of case"),
		maxAgeOfCasesFlag(), keptOfCasesFlag(),
	}
}

// datingCases says what --from and --to mean for cases.
func datingCases(flags []cli.Flag) []cli.Flag {
	usages := map[string]string{
		"from": "only the cases that happened from this `DATE`: a month, a day or a time",
		"to":   "only the cases that happened up to the end of this `DATE`",
	}
	for i, flag := range flags {
		if name := flag.Names()[0]; usages[name] != "" {
			flags[i] = cmdutil.TextFlag(name, usages[name])
		}
	}
	return flags
}

func maxAgeOfCasesFlag() cli.Flag {
	return cmdutil.TextFlag("max-age",
		"an unfinished agreement, or a chain of shipments, is stale after this `DURATION` with nothing new, such as 48h")
}

func keptOfCasesFlag() cli.Flag {
	return cmdutil.PathListFlag("kept",
		"a `FILE` of kept records, which may repeat; one that the archive should have is the provider's case")
}

func readCaseOptions(c *cmdutil.Call) (options types.CaseOptions, err error) {
	options.All = c.Bool("all")
	if options.Kinds, err = inputs.Names(c, "kind", types.CaseKindNames()); err != nil {
		return options, err
	}
	if options.MaxAge, err = inputs.ReadMaxAge(c); err != nil {
		return options, err
	}
	options.Kept, err = inputs.ReadKept(c)
	return options, err
}

func runArchiveCases(c *cmdutil.Call, db *archive.Archive) error {
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	options, err := readCaseOptions(c)
	if err != nil {
		return err
	}
	if options.Decisions, err = inputs.ReadDecisionsIfAny(c); err != nil {
		return err
	}
	found, damage := db.Cases(c.Ctx(), q.roots, q.filter, options)
	if found == nil {
		return damage
	}
	cmdutil.PrintRows(c, withPublisher(c, db, archivereport.CaseColumns), found.Listed)
	c.WarnLines("warning: ", archivereport.Unmatched(c.String("known"), found.Unmatched, len(found.Unmatched)))
	printing.RequireKeptOfCases(c, *found, q.filter)
	return q.finish("total: "+archivereport.CaseTotals(found.Statuses), found.Coverage, damage)
}
