package archiving

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/audit"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func AuditCommand() *cli.Command {
	flags := []cli.Flag{
		cmdutil.PathOrURLFlag("inbox", "import the bundles and shipments under this `DIR`, or s3://BUCKET/PREFIX"),
		cmdutil.PathFlag("state", "the `DIR` in which the archive's head is kept for the next night; commit it"),
		inputs.ArchiveFlag(), cmdutil.TrustFlag(),
		cmdutil.SwitchFlag("fetch", "first refresh every origin of the trust file, over HTTPS"),
	}
	return cmdutil.Command{
		Name:  "audit",
		Usage: "run one night: import, stamp, check, and list the open cases",
		About: "It writes nothing unless the archive still has all that the kept head commits to, stamps\n" +
			"included. With no state it creates the folder and the archive. It exits 3 for as long as\n" +
			"a case is open; `archive decide` closes one. A step that fails stops no other.",
		Examples: []string{
			"audit --inbox inbox --state state --archive evidence.db",
			"audit --inbox s3://acme-inbox --state state --archive s3://acme-evidence/nightly " +
				"--fetch --tsa https://tsa.example --known known.txt --max-age 48h",
		},
		Flags: slices.Concat(flags, inputs.TSAFlags(), []cli.Flag{
			inputs.KnownFlag(), maxAgeOfCasesFlag(), keptOfCasesFlag(),
			cmdutil.TextFlag("rota",
				fmt.Sprintf("verify all the old snapshots again over `N` nights, %d if not given; 0 verifies none", audit.DefaultRota)),
			printing.JUnitFlag(), cmdutil.ForceFlag(),
		}),
		Required: []string{"inbox", "state", "archive"},
		Run:      runAudit,
	}.Build()
}

func runAudit(c *cmdutil.Call) error {
	if isOwnJUnit(c) { // last night's report must not stop tonight's work
		c.Set("force", "true")
	}
	read := []string{c.String("archive"), c.String("known"), filepath.Join(c.String("state"), "head.txt")}
	return printing.WithJUnit(c, read, func() ([]text.Case, error) {
		options, err := auditOptions(c)
		if err != nil {
			return nil, err
		}
		result, err := audit.Run(c.Ctx(), options)
		if err != nil {
			return nil, err
		}
		night := archivereport.Night{Result: result, Archive: options.Archive}
		printNight(c, night)
		return night.Results(), nil
	})
}

func isOwnJUnit(c *cmdutil.Call) bool {
	if !c.IsSet("junit") || inputs.IsStream(c.String("junit")) {
		return false
	}
	start, _ := files.ReadPrefix(func() (io.ReadCloser, error) { return files.Open(c.String("junit")) }, 200)
	return bytes.Contains(start, fmt.Appendf(nil, "<testsuites name=%q", c.Command.HelpName))
}

func auditOptions(c *cmdutil.Call) (options audit.Options, err error) {
	options = audit.Options{
		Archive: c.String("archive"), Inbox: c.String("inbox"), State: c.String("state"), TrustFile: c.TrustPath(),
		Fetch: c.Bool("fetch"),
	}
	if c.IsSet("rota") {
		nights, err := strconv.Atoi(strings.TrimSpace(c.String("rota")))
		if err != nil || nights < 0 {
			return options, c.UsageError("--rota %q is not a number of nights, such as 7", c.String("rota"))
		}
		options.Rota = cmp.Or(nights, -1)
	}
	if options.MaxAge, err = inputs.ReadMaxAge(c); err != nil {
		return options, err
	}
	if c.IsSet("tsa") {
		tsa, err := inputs.TSA(c)
		if err != nil {
			return options, err
		}
		options.TSA = &tsa
	}
	if options.Client, err = authority.NewClient(c.String("ca")); err != nil {
		return options, err
	}
	if options.Decisions, err = inputs.ReadDecisionsIfAny(c); err != nil {
		return options, err
	}
	options.Kept, err = inputs.ReadKept(c)
	return options, err
}

// nightTotal is the last object of --json.
type nightTotal struct {
	Archive    string                   `json:"archive"`
	Verdict    types.Verdict            `json:"verdict"`
	FirstNight bool                     `json:"first_night"`
	Pinned     int                      `json:"pinned"`
	Imported   audit.Imported           `json:"imported"`
	Stamped    int                      `json:"stamped"`
	Checked    *audit.Checked           `json:"checked"`
	Cases      map[types.CaseStatus]int `json:"cases"`
	Discarded  int                      `json:"discarded,omitzero"` // agreements
	Unmatched  []types.Decision         `json:"unmatched"`
	Kept       *types.KeptReport        `json:"kept"`
	Failures   []nightFailure           `json:"failures"`
	cmdutil.Failure
}

type nightFailure struct {
	Step audit.Step `json:"step"`
	Name string     `json:"name"`
	cmdutil.Failure
}

func printNight(c *cmdutil.Call, night archivereport.Night) {
	found := cmp.Or(night.Cases, new(types.Cases))
	if night.Created {
		c.Warn("created the archive %s", night.Archive)
	} else if night.FirstNight {
		c.Warn("warning: %s has no head, so this is taken for the first night; an earlier loss would not show", c.String("state"))
	}
	if night.Upgraded {
		tellOfUpgrade(c, night.Archive)
	}
	c.WarnLines("warning: ", append(night.Warnings, archivereport.Unmatched(c.String("known"), found.Unmatched, 2)...))
	total := nightTotal{
		Archive: night.Archive, Verdict: night.Verdict(), FirstNight: night.FirstNight, Pinned: night.Pinned,
		Imported: night.Imported, Stamped: cmp.Or(night.Stamped, new(types.Stamped)).Stamped, Checked: night.Checked,
		Cases: found.Statuses, Unmatched: found.Unmatched, Kept: found.Kept, Discarded: found.Coverage.Discarded,
	}
	for i, f := range night.Failures {
		outcome := c.Judge(f.Err)
		if outcome.Error != nil { // it has a hint, and no secret
			night.Failures[i].Err = errors.New(*outcome.Error)
		}
		total.Failures = append(total.Failures, nightFailure{f.Step, f.Name, outcome})
	}
	for _, open := range found.Listed {
		c.Result(open, func(io.Writer) {})
	}
	c.Result(total, night.WriteText)
	c.Raise(printing.ExitCodes[night.Verdict()])
}
