package archiving

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archivePackCommand() *cli.Command {
	return archiveReader(frame.Command{
		Name:  "pack",
		Usage: "write one company's evidence to a folder, to hand to someone outside",
		About: "The folder has the newest bundles that the trust file accepts, with their stamps, the\n" +
			"earliest stamped proof of each finding, both sides of any fork, a report for each, an index\n" +
			"page, checksums, and a trust file cut down to what they need. A pack is for one publisher.\n" +
			"It appears only if each bundle has the same result under both trust files.",
		Examples: []string{"archive pack --archive evidence.db --principal urn:example:search --out pack"},
		Flags:    questionFlags(frame.PathFlag("out", "the `DIR` to write, which is new or empty")),
		Required: []string{"principal", "out"},
	}, runArchivePack)
}

func runArchivePack(c *frame.Call, db *archive.Archive) error {
	if c.String("out") == frame.StdinName {
		return c.UsageError("--out must name a folder")
	}
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	pack, err := db.Pack(c.Ctx(), q.roots, q.filter, c.String("out"), archive.PackOptions{Version: c.App.Version})
	if wire.IsVerdict(err) && q.csv { // a list of faults is no CSV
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
	if q.csv {
		archivereport.Pack(c.Stderr, c.String("out"), pack)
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
