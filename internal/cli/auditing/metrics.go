package auditing

import (
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func MetricsCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "metrics",
		Usage:    "give an agreement's custody figures, unresolved copies and findings",
		Operands: "[BUNDLE]",
		About: "A bundle is verified first. Over a provider's own store the figures are as of now,\n" +
			"and a report whose parent has not arrived is unresolved rather than a fault.\n" +
			"In an archive, an agreement counts by its newest snapshot that the trust file accepts.",
		Examples: []string{
			"metrics march.odexa.tar.zst --as-of 2026-03-15", "metrics march.odexa.tar.zst --csv copies > copies.csv",
			"metrics --store store.db --agreement agreement-1", "metrics --archive evidence.db --agreement agreement-1",
		},
		Flags: append([]cli.Flag{
			cmdutil.TrustFlag(), cmdutil.TextFlag("as-of", "take the figures at this `TIME`, not the snapshot's"),
			cmdutil.TextFlag("csv", "print a `TABLE` for a spreadsheet: copies, findings or gaps"),
			cmdutil.PathOrURLFlag("store",
				"measure an agreement in this provider's store, a SQLite `DB` or a postgres:// URL"),
			cmdutil.TextFlag("agreement", "with --store or --archive, the agreement's `ID`"),
			inputs.ArchiveFlag(), inputs.SnapshotFlag(), inputs.KnownFlag(),
			inputs.StampFlag(), inputs.StampedWithinFlag(), inputs.ReferenceFlag(),
		}, inputs.ServiceFlags()...),
		Run: runMetrics,
	}.Build()
}

// CSVTables are the values of --csv.
var CSVTables = []string{"copies", "findings", "gaps"}

func runMetrics(c *cmdutil.Call) error {
	table := c.String("csv")
	switch {
	case table != "" && !slices.Contains(CSVTables, table):
		return c.UsageError("--csv takes copies, findings or gaps, not %q; the table goes to standard output", table)
	case table != "" && c.JSON:
		return c.UsageError("give either --csv or --json")
	}
	asOf, err := c.TimeValue("as-of")
	if err != nil {
		return err
	}
	subject, doubts, err := subjectToMeasure(c)
	faults := c.Judge(err).Faults
	if len(faults) > 0 && table != "" { // they must not land in the table's file
		c.Warn("the evidence has %s, so there is no table", text.Count(len(faults), "fault"))
		report.Faults(c.Stderr, faults)
		return nil
	}
	if err != nil {
		return err
	}
	measured, err := metrics.Measure(subject, asOf)
	switch {
	case err != nil:
		return err
	case table == "copies":
		return report.CopiesCSV(c.Stdout, measured)
	case table == "findings":
		return report.FindingsCSV(c.Stdout, measured.Figures)
	case table == "gaps":
		return report.GapsCSV(c.Stdout, measured.Figures)
	}
	result := struct {
		*metrics.Figures
		Doubts metrics.Doubts `json:"doubts,omitzero"`
	}{measured.Figures, doubts}
	c.Result(result, func(w io.Writer) { report.Metrics(w, measured, doubts) })
	return nil
}

func subjectToMeasure(c *cmdutil.Call) (subject metrics.Subject, doubts metrics.Doubts, err error) {
	hasBundle := c.Args().Present()
	namesStore := c.IsSet("store")
	namesArchive := inputs.NamesArchive(c)
	switch {
	case len(typedFlags(c, inputs.ServiceFlags())) > 0 && (namesStore || !c.IsSet("agreement")):
		err = c.UsageError("--origin and --service go with --agreement, in an archive")
	case hasBundle && !namesStore && !namesArchive && !c.IsSet("agreement"):
		subject, err = verifyOne(c, c.Args().First())
	case namesStore && !hasBundle && !namesArchive:
		subject, err = previewStore(c)
	case !hasBundle && !namesStore && (namesArchive || c.IsSet("agreement") && c.String("archive") != ""):
		return fromTheArchive(c)
	default:
		err = c.UsageError("give either a BUNDLE, or --store and --agreement, " +
			"or --archive and --agreement or --snapshot")
	}
	return subject, doubts, err
}

// verifyOne verifies a command's only bundle.
func verifyOne(c *cmdutil.Call, name string) (*verify.Evidence, error) {
	k, err := inputs.NewChecker(c, inputs.Operand{Name: name})
	if err != nil {
		return nil, err
	}
	evidence, err := k.Check(c.Ctx(), name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	k.TellOfStamps(name, evidence)
	return evidence, nil
}

func fromTheArchive(c *cmdutil.Call) (*verify.Evidence, metrics.Doubts, error) {
	k, picked, err := pickArchived(c)
	if err != nil {
		return nil, metrics.Doubts{}, err
	}
	if picked.Evidence == nil {
		return nil, metrics.Doubts{}, picked.Faults
	}
	k.TellOfStamps("snapshot "+picked.Evidence.SnapshotID(), picked.Evidence)
	return picked.Evidence, picked.Doubts, nil
}

func pickArchived(c *cmdutil.Call) (*inputs.Checker, inputs.Archived, error) {
	if err := inputs.CheckPick(c); err != nil {
		return nil, inputs.Archived{}, err
	}
	k, err := inputs.NewChecker(c)
	if err != nil {
		return nil, inputs.Archived{}, err
	}
	picked, err := k.PickArchived()
	return k, picked, err
}

func previewStore(c *cmdutil.Call) (*bundle.Preview, error) {
	if err := c.Require("store", "agreement"); err != nil {
		return nil, err
	}
	if c.IsSet("stamp") || c.IsSet("stamped-within") {
		return nil, c.UsageError("a store is not a snapshot, so it has no stamp; build a bundle first")
	}
	store, err := inputs.OpenStore(c)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return store.Preview(c.Ctx(), c.String("agreement"),
		bundle.BuildOptions{ReferenceCrypto: c.Bool("reference-crypto")})
}
