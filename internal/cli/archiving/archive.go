// Package archiving has the commands that work on an archive.
package archiving

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func ArchiveCommand() *cli.Command {
	return frame.Group("archive", "list, check and export what an archive holds",
		archiveReader(frame.Command{Name: "list", Usage: "list every snapshot"}, runArchiveList),
		archiveSummaryCommand(),
		archiveReader(frame.Command{
			Name: "conflicts", Usage: "list forks, rollbacks, and the unresolved copies and findings of each newest snapshot",
			About: "This only lists. To fail on what it shows, use `archive check` and its --fail-on.",
		}, runArchiveConflicts),
		archiveCheckCommand(),
		archiveReader(frame.Command{
			Name: "head", Usage: "print the digest that commits to every import so far",
			About: "Keep it outside the archive. `archive check --head` then shows whether snapshots\nwere removed, or the file was swapped for an older one.",
		}, runArchiveHead),
		archiveReader(frame.Command{
			Name: "export", Usage: "write a snapshot back out as a bundle", Operands: "SNAPSHOT",
			About:    "SNAPSHOT is an id from `archive list`, or enough of its start. Every file comes\nback byte for byte. No trust file is needed; `verify` the result.",
			Examples: []string{"archive export 3f9a1c --archive evidence.db --out march.odexa.tar.zst"},
			Flags:    []cli.Flag{frame.TextFlag("out", "the `FILE` to write"), frame.ForceFlag()},
			Required: []string{"out"},
		}, runArchiveExport),
	)
}

// archiveSubcommand adds what every member of the group has.
func archiveSubcommand(spec frame.Command) *cli.Command {
	spec.Flags, spec.Required = append([]cli.Flag{inputs.ArchiveFlag()}, spec.Flags...), append(spec.Required, "archive")
	if spec.Examples == nil {
		spec.Examples = []string{"archive " + spec.Name + " --archive evidence.db"}
	}
	return spec.Build()
}

// archiveReader is archiveSubcommand for one that starts by opening the archive.
func archiveReader(spec frame.Command, run func(*frame.Call, *archive.Archive) error) *cli.Command {
	spec.Run = func(c *frame.Call) error {
		return inputs.WithArchive(c, func(db *archive.Archive) error { return run(c, db) })
	}
	return archiveSubcommand(spec)
}

func runArchiveList(c *frame.Call, db *archive.Archive) error {
	snapshots, err := db.List(c.Ctx())
	if c.JSON {
		for _, snapshot := range snapshots {
			c.Result(snapshot, nil)
		}
	} else if len(snapshots) > 0 {
		archivereport.SnapshotTable(c.Stdout, snapshots)
	}
	return err
}

func runArchiveConflicts(c *frame.Call, db *archive.Archive) error {
	listed := 0
	err := db.Conflicts(c.Ctx(), func(found archive.Conflicts) error {
		listed++
		c.Result(found, func(w io.Writer) { archivereport.Conflicts(w, c.String("archive"), found) })
		return c.Stdout.Err
	})
	if err == nil && listed == 0 && !c.JSON {
		c.Printf("no fork or rollback, and no unresolved copy or finding in any newest snapshot\n")
	}
	return err
}

func runArchiveHead(c *frame.Call, db *archive.Archive) error {
	head, imports, err := db.Head(c.Ctx())
	if err == nil {
		c.Resultf(struct {
			Head    string `json:"head"`
			Imports int    `json:"imports"`
		}{head, imports}, "%s", head)
	}
	return err
}

func runArchiveExport(c *frame.Call, db *archive.Archive) error {
	if err := c.CheckNewOutput("out", c.String("archive")); err != nil {
		return err
	}
	result := struct {
		SnapshotID string `json:"snapshot_id"`
		Bundle     string `json:"bundle"`
		frame.Failure
	}{Bundle: c.String("out")}
	err := files.Write(result.Bundle, c.OutputMode(), func(w io.Writer) (err error) {
		result.SnapshotID, err = db.Export(c.Ctx(), c.Args().First(), w)
		return err
	})
	if err == nil {
		c.Resultf(result, "exported snapshot %s to %s", result.SnapshotID, result.Bundle)
	}
	return frame.OfferForce(err)
}

func knownFlag(what string) cli.Flag {
	return frame.TextFlag("known", "a `FILE` of snapshot ids, one a line, whose "+what+" is acknowledged")
}

// readKnownIDs reads --known. A # starts a comment.
func readKnownIDs(c *frame.Call) (ids []string, err error) {
	if !c.IsSet("known") {
		return nil, nil
	}
	text, err := files.ReadText(c.String("known"), 64<<20)
	if err != nil {
		return nil, fmt.Errorf("cannot read the known snapshots: %w", err)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if strings.TrimSpace(line) == "" {
			continue
		}
		id, ok := typedDigest(line)
		if !ok {
			return nil, fmt.Errorf("%s, line %d: %s is not a whole snapshot id; copy it from `archive check`, and start any comment with #", c.String("known"), i+1, wire.Quote(line))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// typedDigest reads a digest as people paste it: in any case, with or without sha256:.
func typedDigest(text string) (digest string, ok bool) {
	digest = "sha256:" + strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	_, err := wire.Parse[wire.Digest](digest)
	return digest, err == nil
}
