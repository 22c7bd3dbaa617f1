// Package archiving has the commands that work on an archive.
package archiving

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

func ArchiveCommand() *cli.Command {
	return cmdutil.Group("archive", "ask, decide, check, stamp, copy and export what an archive holds",
		archiveReader(cmdutil.Command{
			Name: "list", Usage: "list every snapshot", Flags: questionFlags(),
			About: "One that the trust file refuses has the retention verdict \"untrusted\".",
		}, runArchiveList),
		archiveSummaryCommand(),
		archiveCopiesCommand(),
		archiveCasesCommand(),
		archiveDecideCommand(),
		archiveChangesCommand(),
		archiveReader(cmdutil.Command{
			Name:  "conflicts",
			Usage: "list forks, rollbacks, and the unresolved copies and findings of each newest snapshot",
			About: "This only lists. To fail on what it shows, use `archive check --fail-on`.",
			Flags: listingFlags(),
		}, runArchiveConflicts),
		archiveCheckCommand(),
		archiveStampCommand(),
		archiveCopyCommand(),
		archivePackCommand(),
		archiveReader(cmdutil.Command{
			Name: "head", Usage: "print the digest that commits to every import so far",
			About: "Keep it outside the archive. `archive check --head` then shows whether snapshots\n" +
				"were removed, or the file was swapped for an older one.",
		}, runArchiveHead),
		archiveReader(cmdutil.Command{
			Name: "export", Usage: "write a snapshot back out as a bundle", Operands: "SNAPSHOT",
			About: "SNAPSHOT is an id from `archive list`, or enough of its start. Every file comes\n" +
				"back byte for byte, and its earliest stamp goes beside it as FILE.ers, with its renewals;\n" +
				"one that the trust file accepts comes first. No trust file is needed; `verify` the result.\n" +
				"--force keeps an earlier stamp of the snapshot that is already there.",
			Examples: []string{"archive export 3f9a1c --archive evidence.db --out march.odexa.tar.zst"},
			Flags: []cli.Flag{
				cmdutil.PathFlag("out", "the `FILE` to write"), cmdutil.TrustFlag(), cmdutil.ForceFlag(),
			},
			Required: []string{"out"},
		}, runArchiveExport),
	)
}

// archiveSubcommand adds what every member of the group has.
func archiveSubcommand(spec cmdutil.Command) *cli.Command {
	spec.Flags = append([]cli.Flag{inputs.ArchiveFlag(), inputs.KnownFlag()}, spec.Flags...)
	spec.Required = append(spec.Required, "archive")
	if spec.Examples == nil {
		spec.Examples = []string{"archive " + spec.Name + " --archive evidence.db"}
	}
	return spec.Build()
}

// archiveReader is archiveSubcommand for one that starts by opening the archive.
func archiveReader(spec cmdutil.Command, run func(*cmdutil.Call, *archive.Archive) error) *cli.Command {
	spec.Run = func(c *cmdutil.Call) error {
		return inputs.WithDecidedArchive(c, func(db *archive.Archive) error { return run(c, db) })
	}
	return archiveSubcommand(spec)
}

func runArchiveHead(c *cmdutil.Call, db *archive.Archive) error {
	head, imports, err := db.Head(c.Ctx())
	if err == nil {
		c.Resultf(struct {
			Head    string `json:"head"`
			Imports int    `json:"imports"`
		}{head, imports}, "%s", head)
	}
	return err
}

func runArchiveExport(c *cmdutil.Call, db *archive.Archive) error {
	if err := c.CheckNewOutput("out", c.String("archive"), c.String("known")); err != nil {
		return err
	}
	roots, err := inputs.RootsIfAny(c)
	if err != nil {
		return err
	}
	result := struct {
		SnapshotID string  `json:"snapshot_id"`
		Bundle     string  `json:"bundle"`
		Stamp      *string `json:"stamp"`
		cmdutil.Failure
	}{Bundle: c.String("out")}
	options := types.ExportOptions{Roots: roots}
	if c.Bool("force") && !inputs.IsStream(result.Bundle) && !inputs.IsStream(inbox.StampPath(result.Bundle)) {
		options.Replaces = result.Bundle
	}
	var exported *types.Exported
	var damage error // to a stamp, which costs the bundle nothing
	err = files.Write(result.Bundle, c.OutputMode(), func(w io.Writer) (err error) {
		exported, damage = db.Export(c.Ctx(), c.Args().First(), w, options)
		if exported == nil {
			return damage
		}
		// The stamp comes first, so that the bundle never lies beside another's.
		result.Stamp, err = writeStamp(c, result.Bundle, exported)
		return err
	})
	if err != nil {
		return cmdutil.OfferForce(err)
	}
	result.SnapshotID = exported.SnapshotID
	var withStamp string
	if result.Stamp != nil {
		withStamp = fmt.Sprintf(", and its stamp of %s to %s", exported.StampedAt.Format(time.RFC3339), *result.Stamp)
		for _, renewal := range exported.Renewals {
			withStamp += fmt.Sprintf(", renewed at %s by %s", renewal.At.Format(time.RFC3339), renewal.By)
		}
	}
	if result.Stamp != nil && roots != nil && !exported.StampTrusted {
		c.Warn("warning: the trust file does not pin the authority of this stamp, or takes it as compromised")
	}
	if damage != nil {
		c.Warn("wrote %s%s, but its earliest stamp may be lost", result.Bundle, withStamp)
		return damage
	}
	c.Resultf(result, "exported snapshot %s to %s%s", result.SnapshotID, result.Bundle, withStamp)
	return nil
}

// writeStamp returns the name of the file, or nil if it wrote none.
func writeStamp(c *cmdutil.Call, bundle string, exported *types.Exported) (*string, error) {
	path := inbox.StampPath(bundle)
	if exported.StampInPlace {
		return &path, nil
	}
	if exported.Stamp == nil {
		if _, err := os.Lstat(path); err == nil {
			c.Warn("warning: %s was already there, and is not from this archive", path)
		}
		return nil, nil
	}
	if inputs.IsStream(bundle) {
		c.Warn("warning: the snapshot's stamp was not written, since %s is not a file", bundle)
		return nil, nil
	}
	return &path, files.WriteBytes(path, c.OutputMode(), exported.Stamp)
}
