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

func archivePackCommand() *cli.Command {
	return archiveReader(frame.Command{
		Name:  "pack",
		Usage: "write one company's evidence to a folder, to hand to someone outside",
		About: "The folder has the newest bundles that the trust file accepts, with their stamps, both sides\nof any fork, a report for each, an index page, checksums, and a trust file cut down to what\n" +
			"they need. It appears only if each bundle has the same result under both trust files.",
		Examples: []string{"archive pack --archive evidence.db --principal urn:example:search --out pack"},
		Flags: []cli.Flag{
			frame.TextFlag("principal", "the `ID` of the company"), frame.TextFlag("out", "the `DIR` to write, which is new or empty"), frame.TrustFlag(),
			frame.SwitchFlag("csv", "print the snapshots as CSV, without totals"),
		},
		Required: []string{"principal", "out"},
	}, runArchivePack)
}

func runArchivePack(c *frame.Call, db *archive.Archive) error {
	if c.Bool("csv") && c.JSON {
		return c.UsageError("give either --csv or --json")
	}
	if c.String("out") == frame.StdinName {
		return c.UsageError("--out must name a folder")
	}
	roots, err := inputs.RootsIfAny(c)
	if err != nil {
		return err
	}
	if roots == nil {
		c.Warn("warning: there is no %s, so trust was not looked at: no bundle is verified, and the pack gets no reports and no trust file", c.TrustPath())
	}
	pack, err := db.Pack(c.Ctx(), c.String("principal"), c.String("out"), roots, archive.PackOptions{Version: c.App.Version})
	if frame.IsFaults(err) && c.Bool("csv") { // a list of faults is no CSV
		c.Judge(err)
		c.Warn("there is no pack: %v; run `archive check`", err)
		return nil
	}
	if err != nil {
		return err
	}
	for _, other := range pack.Mentions {
		c.Warn("warning: a bundle's policy, terms, parties or authority mention %q, another principal; they are signed, so they cannot be cut", other)
	}
	if pack.DamagedStamps > 0 {
		c.Warn("warning: passed over %s; run `archive check`", report.Count(pack.DamagedStamps, "damaged stamp"))
	}
	if c.Bool("csv") {
		return archivereport.PackCSV(c.Stdout, pack)
	}
	result := struct {
		Folder string `json:"folder"`
		*archive.Pack
		frame.Failure
	}{Folder: c.String("out"), Pack: pack}
	c.Result(result, func(w io.Writer) { archivereport.Pack(w, result.Folder, pack) })
	return nil
}
