package archiving

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/archive/pack"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archivePackCommand() *cli.Command {
	return archiveSubcommand(cmdutil.Command{
		Name:  "pack",
		Usage: "write one company's evidence to a folder, to hand to someone outside",
		About: "The folder has the newest bundles that the trust file accepts, with their stamps, the\n" +
			"earliest stamped proof of each finding, both sides of any fork, a report for each, an index\n" +
			"page, checksums, and a trust file cut down to what they need. A pack is for one publisher.\n" +
			"It appears only if each bundle has the same result under both trust files.",
		Examples: []string{"archive pack --archive evidence.db --principal urn:example:search --out pack"},
		Flags:    questionFlags(cmdutil.PathFlag("out", "the `DIR` to write, which is new or empty")),
		Required: []string{"principal", "out"},
		Run: func(c *cmdutil.Call) error {
			return inputs.WithBackend(c, func(b storage.Backend) error { return runArchivePack(c, b) })
		},
	})
}

func runArchivePack(c *cmdutil.Call, b storage.Backend) error {
	if c.String("out") == cmdutil.StdinName {
		return c.UsageError("--out must name a folder")
	}
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	decisions, err := inputs.ReadDiscards(c)
	if err != nil {
		return err
	}
	packed, err := pack.Write(c.Ctx(), b, c.String("out"),
		pack.Options{Roots: q.roots, Filter: q.filter, Decisions: decisions, Version: c.App.Version})
	if wire.IsVerdict(err) && q.csv { // a list of faults is no CSV
		c.Judge(err)
		c.Warn("there is no pack: %v; run `archive check`", err)
		return nil
	}
	if err != nil {
		return err
	}
	for _, other := range packed.Mentions {
		c.Warn("warning: a bundle's policy, terms, parties or authority mention %q, "+
			"another principal; they are signed, so they cannot be cut", other)
	}
	if q.csv {
		archivereport.Pack(c.Stderr, c.String("out"), packed)
		cmdutil.PrintRows(c, archivereport.PackColumns(packed), packed.Snapshots)
		return nil
	}
	result := struct {
		Folder string `json:"folder"`
		*pack.Pack
		cmdutil.Failure
	}{Folder: c.String("out"), Pack: packed}
	c.Result(result, func(w io.Writer) { archivereport.Pack(w, result.Folder, packed) })
	return nil
}
