package archiving

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveCheckCommand() *cli.Command {
	return archiveSubcommand(frame.Command{
		Name:  "check",
		Usage: "read every byte, and verify every snapshot under today's trust file",
		About: "Damage and lost trust exit 1. A fork, a rollback, and whatever --max-age or\n--fail-on names exit 3. --fail-on looks at each agreement's newest snapshot.",
		Examples: []string{
			"archive check --archive evidence.db",
			"archive check --archive evidence.db --head \"$(cat head.txt)\" --max-age 48h --known known.txt",
		},
		Flags: []cli.Flag{
			frame.TrustFlag(), frame.TextFlag("head", "fail unless the imports include all that this earlier `DIGEST` commits to"),
			frame.TextFlag("max-age", "exit 3 if an unfinished agreement's newest snapshot is older than this `DURATION`, such as 48h"),
			knownFlag("fork, rollback or lost trust"), inputs.FailOnFlag(), inputs.JUnitFlag(), frame.ForceFlag(), inputs.ReferenceFlag(),
		},
		Run: runArchiveCheck,
	})
}

func checkOptions(c *frame.Call) (options archive.CheckOptions, err error) {
	options.ReferenceCrypto = c.Bool("reference-crypto")
	if c.IsSet("head") {
		var ok bool
		if options.Head, ok = typedDigest(c.String("head")); !ok {
			return options, c.UsageError("--head %q is not a whole digest, as `archive head` prints it", c.String("head"))
		}
	}
	if c.IsSet("max-age") {
		if options.MaxAge, err = c.Period("max-age"); err != nil || options.MaxAge == 0 {
			return options, c.UsageError("--max-age %q is not a duration above zero; write 90m, 48h or 7d", c.String("max-age"))
		}
	}
	options.Known, err = readKnownIDs(c)
	return options, err
}

func runArchiveCheck(c *frame.Call) error {
	kinds, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	return inputs.WithJUnit(c, []string{c.String("archive"), c.String("known")}, func() (cases []report.Case, _ error) {
		options, err := checkOptions(c)
		if err != nil {
			return nil, err
		}
		err = inputs.WithArchive(c, func(db *archive.Archive) error {
			roots, err := c.Roots()
			if err != nil {
				return err
			}
			found, err := db.Check(c.Ctx(), roots, options)
			if err == nil {
				cases = printCheck(c, found, kinds)
			}
			return err
		})
		return cases, err
	})
}

func printCheck(c *frame.Call, found *archive.Report, kinds inputs.FailOn) (cases []report.Case) {
	total := archivereport.ArchiveTotal{Archive: c.String("archive"), Intact: found.Intact(), SetAside: found.SetAside, Faults: found.Faults}
	if found.Head != "" {
		total.Head = &found.Head
	}
	for _, checked := range found.Snapshots {
		result := archivereport.CheckedSnapshot{Checked: checked, Archive: total.Archive}
		if checked.Newest {
			result.FailOn = kinds.FlagCounts(checked.Unresolved, checked.Findings)
		}
		total.Add(&result)
		c.Result(result, func(w io.Writer) {
			if result.Remarkable() {
				result.WriteText(w)
			}
		})
		if c.IsSet("junit") {
			cases = append(cases, result.Case())
		}
	}
	c.Result(total, total.WriteText)
	switch {
	case total.Failed():
		c.Raise(frame.ExitFault)
	case total.Unchecked > 0:
		c.Raise(frame.ExitUnchecked)
	case total.Flagged > 0:
		c.Raise(frame.ExitFlagged)
	}
	return append(cases, total.Case())
}
