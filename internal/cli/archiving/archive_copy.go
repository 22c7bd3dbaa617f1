package archiving

import (
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveCopyCommand() *cli.Command {
	return archiveReader(cmdutil.Command{
		Name:  "copy",
		Usage: "verify and add to another archive what it lacks of this one",
		About: "It is the backup, the merge of two archives, the compaction of an old one and the\n" +
			"way out of damage. A new archive ends with the same head. It names each snapshot\n" +
			"that it could not take, and then exits 1. A fork or a rollback that is new to an archive\n" +
			"with snapshots in it is copied, and exits 3.\n" +
			"Of an agreement that --known discards it takes only the links and stamps. It exits 3 if\n" +
			"that may no longer be done, or the other archive has the evidence already.",
		Examples: []string{
			"archive copy --archive evidence.db --to backup.db",
			"archive copy --archive evidence.db --known known.txt --to smaller.db",
			"archive copy --archive evidence.db --to s3://acme-evidence/nightly",
		},
		Flags: []cli.Flag{
			cmdutil.PathOrURLFlag("to",
				"the archive to add to, a `DB` or s3://BUCKET/PREFIX; it is created if need be"), cmdutil.TrustFlag(),
			cmdutil.SwitchFlag("keep-untrusted",
				"also take snapshots that are intact, but that the trust file refuses"), inputs.ReferenceFlag(),
		},
		Required: []string{"to"},
	}, runArchiveCopy)
}

func runArchiveCopy(c *cmdutil.Call, from *archive.Archive) error {
	if err := c.CheckOutput("to", c.String("archive")); err != nil {
		return err
	}
	if strings.TrimRight(c.String("to"), "/") == strings.TrimRight(c.String("archive"), "/") {
		return c.UsageError("--to names %s, which this command reads", c.String("archive"))
	}
	roots, err := c.Roots()
	if err != nil {
		return err
	}
	options := types.CopyOptions{KeepUntrusted: c.Bool("keep-untrusted"), ReferenceCrypto: c.Bool("reference-crypto")}
	to, err := archive.OpenOrCreate(c.Ctx(), c.String("to"))
	if err != nil {
		return err
	}
	defer to.Close()
	copied, err := from.Copy(c.Ctx(), to, roots, options)
	if err != nil {
		return err
	}
	if copied.Upgraded {
		tellOfUpgrade(c, c.String("to"))
	}
	c.Result(copied, func(w io.Writer) { archivereport.Copied(w, c.String("archive"), c.String("to"), copied) })
	if copied.Flagged() {
		c.Raise(cmdutil.ExitFlagged)
	}
	if !copied.Complete() {
		c.Raise(cmdutil.ExitFault)
	}
	return nil
}

func tellOfUpgrade(c *cmdutil.Call, name string) {
	c.Warn("upgraded the archive %s to format 3, which earlier releases cannot read; "+
		"every earlier head still verifies", name)
}
