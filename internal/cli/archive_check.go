package cli

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func archiveCheckCommand() *cli.Command {
	return archiveSubcommand(command{
		name:  "check",
		usage: "read every byte, and verify every snapshot under today's trust file",
		about: "Damage and lost trust exit 1. A fork, a rollback, and whatever --max-age or\n--fail-on names exit 3. --fail-on looks at each agreement's newest snapshot.",
		examples: []string{
			"archive check --archive evidence.db",
			"archive check --archive evidence.db --head \"$(cat head.txt)\" --max-age 48h --known known.txt",
		},
		flags: []cli.Flag{
			trustFlag(), textFlag("head", "fail unless the imports include all that this earlier `DIGEST` commits to"),
			textFlag("max-age", "exit 3 if an unfinished agreement's newest snapshot is older than this `DURATION`, such as 48h"),
			knownFlag("fork, rollback or lost trust"), failOnFlag(), junitFlag(), forceFlag(), referenceFlag(),
		},
		run: runArchiveCheck,
	})
}

func (c *call) checkOptions() (options archive.CheckOptions, err error) {
	options.ReferenceCrypto = c.Bool("reference-crypto")
	if c.IsSet("head") {
		var ok bool
		if options.Head, ok = typedDigest(c.String("head")); !ok {
			return options, c.usageError("--head %q is not a whole digest, as `archive head` prints it", c.String("head"))
		}
	}
	if c.IsSet("max-age") {
		if options.MaxAge, err = c.period("max-age"); err != nil || options.MaxAge == 0 {
			return options, c.usageError("--max-age %q is not a duration above zero; write 90m, 48h or 7d", c.String("max-age"))
		}
	}
	options.Known, err = c.knownIDs()
	return options, err
}

func runArchiveCheck(c *call) error {
	kinds, err := c.failOn()
	if err != nil {
		return err
	}
	return c.withJUnit([]string{c.String("archive"), c.String("known")}, func() (cases []report.Case, _ error) {
		options, err := c.checkOptions()
		if err != nil {
			return nil, err
		}
		err = c.withArchive(func(db *archive.Archive) error {
			roots, err := c.roots()
			if err != nil {
				return err
			}
			found, err := db.Check(c.ctx(), roots, options)
			if err == nil {
				cases = c.printCheck(found, kinds)
			}
			return err
		})
		return cases, err
	})
}

func (c *call) printCheck(found *archive.Report, kinds failOn) (cases []report.Case) {
	total := report.ArchiveTotal{Archive: c.String("archive"), Intact: found.Intact(), SetAside: found.SetAside, Faults: found.Faults}
	if found.Head != "" {
		total.Head = &found.Head
	}
	for _, checked := range found.Snapshots {
		result := report.CheckedSnapshot{Checked: checked, Archive: total.Archive}
		if checked.Newest {
			result.FailOn = kinds.flagCounts(checked.Unresolved, checked.Findings)
		}
		total.Add(&result)
		c.result(result, func(w io.Writer) {
			if result.Remarkable() {
				result.WriteText(w)
			}
		})
		if c.IsSet("junit") {
			cases = append(cases, result.Case())
		}
	}
	c.result(total, total.WriteText)
	switch {
	case total.Failed():
		c.raise(exitFault)
	case total.Unchecked > 0:
		c.raise(exitUnchecked)
	case total.Flagged > 0:
		c.raise(exitFlagged)
	}
	return append(cases, total.Case())
}
