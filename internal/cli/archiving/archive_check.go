package archiving

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func archiveCheckCommand() *cli.Command {
	return archiveSubcommand(cmdutil.Command{
		Name:  "check",
		Usage: "read every byte, and verify every snapshot under today's trust file",
		About: "Damage and lost trust exit 1. A fork, a rollback, and whatever --max-age, --kept or\n" +
			"--fail-on names exit 3. --fail-on looks at each agreement's newest snapshot.\n" +
			"--since and --part verify less, and together both; --max-age and --kept still\n" +
			"cover every agreement. A head file that is not there yet means the first night.\n" +
			"--since takes no date, since only a head shows that nothing was removed.",
		Examples: []string{
			"archive check --archive evidence.db",
			"archive check --archive evidence.db --since head.txt --head-file head.txt --max-age 48h",
			"archive check --archive evidence.db --part 3/7",
		},
		Flags: []cli.Flag{
			cmdutil.TrustFlag(), cmdutil.TextFlag("head",
				"fail unless the imports include all that this earlier `DIGEST` commits to"),
			cmdutil.PathFlag("head-file",
				"take --head from this `FILE`, and write the new head to it if the archive is intact"),
			cmdutil.TextFlag("since", "verify only the imports after this `HEAD`, a digest or a file that holds one"),
			cmdutil.TextFlag("part", "verify only set `N/M` of the agreements, such as 3/7"),
			cmdutil.TextFlag("max-age",
				"exit 3 if an unfinished agreement's newest snapshot is older than this `DURATION`, such as 48h"),
			cmdutil.PathListFlag("kept",
				"a `FILE` of kept records, which may repeat; "+
					"exit 3 if the archive should have one by now, and lacks it"),
			inputs.FailOnFlag(), printing.JUnitFlag(),
			cmdutil.ForceFlag(), inputs.ReferenceFlag(),
		},
		Run: runArchiveCheck,
	})
}

func checkOptions(c *cmdutil.Call) (options types.CheckOptions, err error) {
	options.ReferenceCrypto = c.Bool("reference-crypto")
	if err := readHeads(c, &options); err != nil {
		return options, err
	}
	if err := readPart(c, &options); err != nil {
		return options, err
	}
	if options.MaxAge, err = inputs.ReadMaxAge(c); err != nil {
		return options, err
	}
	options.Decisions, err = inputs.ReadDecisions(c)
	if err != nil {
		return options, err
	}
	options.Kept, err = inputs.ReadKept(c)
	return options, err
}

func readHeads(c *cmdutil.Call, options *types.CheckOptions) (err error) {
	switch {
	case c.IsSet("head") && c.IsSet("head-file"):
		return c.UsageError("give either --head or --head-file")
	case c.IsSet("head"):
		head, ok := history.TypedDigest(c.String("head"))
		if !ok {
			return c.UsageError("--head %q is not a whole digest, as `archive head` prints it", c.String("head"))
		}
		options.Head = head
	case c.IsSet("head-file"):
		options.Head, err = readHeadFile(c, c.String("head-file"))
	}
	switch {
	case err != nil || !c.IsSet("since"):
	case c.IsSet("head-file") && c.String("since") == c.String("head-file"):
		options.Since = options.Head
	default:
		if err := checkNotFirstNight(c, options.Head); err != nil {
			return err
		}
		options.Since, err = readSince(c)
	}
	return err
}

// checkNotFirstNight refuses a missing --since file where --head-file shows an earlier night.
func checkNotFirstNight(c *cmdutil.Call, head string) error {
	_, isDigest := history.TypedDigest(c.String("since"))
	if isDigest || !c.IsSet("head-file") || head == firstHead {
		return nil
	}
	if _, err := os.Stat(c.String("since")); errors.Is(err, fs.ErrNotExist) {
		return c.UsageError("--since %q is not a whole digest or a file, and %s shows that this is not the first night",
			c.String("since"), c.String("head-file"))
	}
	return nil
}

func readPart(c *cmdutil.Call, options *types.CheckOptions) error {
	if !c.IsSet("part") {
		return nil
	}
	part, parts, _ := strings.Cut(c.String("part"), "/")
	options.Part, _ = strconv.Atoi(strings.TrimSpace(part))
	options.Parts, _ = strconv.Atoi(strings.TrimSpace(parts))
	if options.Part < 1 || options.Part > options.Parts {
		return c.UsageError("--part %q is not N/M with N from 1 to M, such as 3/7", c.String("part"))
	}
	return nil
}

func runArchiveCheck(c *cmdutil.Call) error {
	kinds, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	read := []string{c.String("archive"), c.String("known"), c.String("head-file"), c.String("since")}
	return printing.WithJUnit(c, read, func() ([]text.Case, error) {
		options, err := checkOptions(c)
		if err != nil {
			return nil, err
		}
		printer := &checkPrinter{Call: c, kinds: kinds}
		options.FailOn = kinds
		options.Each = printer.snapshot
		err = inputs.WithArchive(c, func(db *archive.Archive) error {
			roots, err := c.Roots()
			if err != nil {
				return err
			}
			found, err := db.Check(c.Ctx(), roots, options)
			if err != nil {
				return err
			}
			printer.total(found, options)
			return keepHead(c, found.NextHead())
		})
		return printer.cases, err
	})
}

func keepHead(c *cmdutil.Call, head string) error {
	if !c.IsSet("head-file") || head == "" {
		return nil
	}
	if err := history.WriteHead(c.String("head-file"), head); err != nil {
		return fmt.Errorf("the archive is intact, but its head could not be recorded: %w", err)
	}
	return nil
}

type checkPrinter struct {
	*cmdutil.Call
	kinds  metrics.Selection
	cases  []text.Case
	stamps archivereport.StampSpan
}

func (p *checkPrinter) snapshot(checked types.Checked) error {
	result := archivereport.CheckedSnapshot{Checked: checked, Archive: p.String("archive")}
	p.stamps.Add(checked)
	if checked.Alarming {
		result.FailOn = printing.FailOnLines(p.kinds, checked.Undecided)
	}
	p.Result(result, func(w io.Writer) {
		if result.Remarkable() {
			result.WriteText(w)
		}
	})
	if p.IsSet("junit") {
		p.cases = append(p.cases, result.Case())
	}
	return p.Stdout.Err
}

func (p *checkPrinter) total(found *types.Report, options types.CheckOptions) {
	total := archivereport.NewArchiveTotal(p.String("archive"), found, options)
	total.Stamps = p.stamps
	p.Result(total, total.WriteText)
	p.Raise(printing.ExitCodes[found.Verdict()])
	p.cases = append(p.cases, total.Case())
	if found.Kept != nil && !found.Kept.Applied() {
		p.cases = append(p.cases, printing.FailUnusedKept(p.Call, "is of a trusted service").Case())
	}
}
