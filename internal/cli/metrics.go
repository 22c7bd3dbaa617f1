package cli

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func metricsCommand() *cli.Command {
	return command{
		name:     "metrics",
		usage:    "give an agreement's custody figures, unresolved copies and findings",
		operands: "[BUNDLE]",
		about:    "A bundle is verified first. Over a provider's own store the figures are as of now,\nand a report whose parent has not arrived is unresolved rather than a fault.",
		examples: []string{"metrics march.odexa.tar.zst --as-of 2026-03-15", "metrics march.odexa.tar.zst --csv copies > copies.csv", "metrics --store store.db --agreement agreement-1", "metrics --archive evidence.db --snapshot 3f9a1c"},
		flags: []cli.Flag{
			trustFlag(), textFlag("as-of", "take the figures at this `TIME`, not the snapshot's"),
			textFlag("csv", "print a `TABLE` for a spreadsheet: copies or findings"),
			textFlag("store", "measure an agreement in this provider's store, a SQLite `DB`"),
			textFlag("agreement", "with --store, the agreement's `ID`"), archiveFlag(), snapshotFlag(), referenceFlag(),
		},
		run: runMetrics,
	}.build()
}

const copiesTable, findingsTable = "copies", "findings"

var csvTables = []string{copiesTable, findingsTable}

func runMetrics(c *call) error {
	table := c.String("csv")
	switch {
	case table != "" && !slices.Contains(csvTables, table):
		return c.usageError("--csv takes copies or findings, not %q; the table goes to standard output", table)
	case table != "" && c.json:
		return c.usageError("give either --csv or --json")
	}
	asOf, err := c.timeValue("as-of")
	if err != nil {
		return err
	}
	evidence, err := c.evidenceToMeasure()
	if faults := c.judge(err).Faults; len(faults) > 0 && table != "" { // they must not land in the table's file
		c.warn("the evidence has %s, so there is no table", report.Count(len(faults), "fault"))
		report.Faults(c.stderr, faults)
		return nil
	} else if err != nil {
		return err
	}
	figures, err := metrics.Of(evidence, asOf)
	switch {
	case err != nil:
		return err
	case table == copiesTable:
		return report.CopiesCSV(c.stdout, evidence, figures)
	case table == findingsTable:
		return report.FindingsCSV(c.stdout, figures)
	}
	c.result(figures, func(w io.Writer) { report.Metrics(w, evidence, figures) })
	return nil
}

func (c *call) evidenceToMeasure() (*verify.Evidence, error) {
	fromStore := c.IsSet("store") || c.IsSet("agreement")
	fromArchive := c.IsSet("snapshot") || c.String("archive") != os.Getenv(archiveVariable)
	if fromArchive && !fromStore && !c.Args().Present() {
		return c.archivedEvidence()
	}
	if fromArchive || fromStore == c.Args().Present() {
		return nil, c.usageError("give either a BUNDLE, or --store and --agreement, or --archive and --snapshot")
	}
	if fromStore {
		return c.previewStore()
	}
	return c.verifyOne(c.Args().First())
}

// verifyOne verifies a command's only bundle.
func (c *call) verifyOne(name string) (*verify.Evidence, error) {
	k, err := c.newChecker()
	if err != nil {
		return nil, err
	}
	defer k.close()
	evidence, err := k.verify(c.ctx(), name, k.verifyOptions())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return evidence, nil
}

func (c *call) previewStore() (*verify.Evidence, error) {
	if err := c.require("store", "agreement"); err != nil {
		return nil, err
	}
	exporter, err := export.Open(c.ctx(), c.String("store"))
	if err != nil {
		return nil, err
	}
	defer exporter.Close()
	evidence := new(verify.Evidence)
	return evidence, exporter.With(c.ctx(), c.String("agreement"), export.Options{ReferenceCrypto: c.Bool("reference-crypto")}, func(snapshot *export.Snapshot) error {
		facts, err := snapshot.Preview(c.ctx())
		sealed.Fill(evidence, facts)
		return err
	})
}
