package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func archiveCommand() *cli.Command {
	return group("archive", "list, check and export what an archive holds",
		archiveReader(command{name: "list", usage: "list every snapshot"}, runArchiveList),
		archiveSummaryCommand(),
		archiveReader(command{
			name: "conflicts", usage: "list forks, rollbacks, and the unresolved copies and findings of each newest snapshot",
			about: "This only lists. To fail on what it shows, use `archive check` and its --fail-on.",
		}, runArchiveConflicts),
		archiveCheckCommand(),
		archiveReader(command{
			name: "head", usage: "print the digest that commits to every import so far",
			about: "Keep it outside the archive. `archive check --head` then shows whether snapshots\nwere removed, or the file was swapped for an older one.",
		}, runArchiveHead),
		archiveReader(command{
			name: "export", usage: "write a snapshot back out as a bundle", operands: "SNAPSHOT",
			about:    "SNAPSHOT is an id from `archive list`, or enough of its start. Every file comes\nback byte for byte. No trust file is needed; `verify` the result.",
			examples: []string{"archive export 3f9a1c --archive evidence.db --out march.odexa.tar.zst"},
			flags:    []cli.Flag{textFlag("out", "the `FILE` to write"), forceFlag()},
			required: []string{"out"},
		}, runArchiveExport),
	)
}

const archiveVariable = "ODEXA_ARCHIVE"

func archiveFlag() cli.Flag {
	return &cli.StringFlag{Name: "archive", Usage: "the archive, a SQLite `DB`", EnvVars: []string{archiveVariable}}
}

// archiveSubcommand adds what every member of the group has.
func archiveSubcommand(spec command) *cli.Command {
	spec.flags, spec.required = append([]cli.Flag{archiveFlag()}, spec.flags...), append(spec.required, "archive")
	if spec.examples == nil {
		spec.examples = []string{"archive " + spec.name + " --archive evidence.db"}
	}
	return spec.build()
}

// archiveReader is archiveSubcommand for one that starts by opening the archive.
func archiveReader(spec command, run func(*call, *archive.Archive) error) *cli.Command {
	spec.run = func(c *call) error {
		return c.withArchive(func(db *archive.Archive) error { return run(c, db) })
	}
	return archiveSubcommand(spec)
}

func (c *call) withArchive(use func(*archive.Archive) error) error {
	db, err := archive.Open(c.ctx(), c.String("archive"))
	if err != nil {
		return err
	}
	defer db.Close()
	return use(db)
}

func isFaults(err error) bool {
	_, ok := errors.AsType[wire.Faults](err)
	return ok
}

func runArchiveList(c *call, db *archive.Archive) error {
	snapshots, err := db.List(c.ctx())
	if c.json {
		for _, snapshot := range snapshots {
			c.result(snapshot, nil)
		}
	} else if len(snapshots) > 0 {
		report.SnapshotTable(c.stdout, snapshots)
	}
	return err
}

func runArchiveConflicts(c *call, db *archive.Archive) error {
	listed := 0
	err := db.Conflicts(c.ctx(), func(found archive.Conflicts) error {
		listed++
		c.result(found, func(w io.Writer) { report.Conflicts(w, c.String("archive"), found) })
		return c.stdout.err
	})
	if err == nil && listed == 0 && !c.json {
		c.printf("no fork or rollback, and no unresolved copy or finding in any newest snapshot\n")
	}
	return err
}

func runArchiveHead(c *call, db *archive.Archive) error {
	head, imports, err := db.Head(c.ctx())
	if err == nil {
		c.resultf(struct {
			Head    string `json:"head"`
			Imports int    `json:"imports"`
		}{head, imports}, "%s", head)
	}
	return err
}

func runArchiveExport(c *call, db *archive.Archive) error {
	if err := c.checkNewOutput("out", c.String("archive")); err != nil {
		return err
	}
	result := struct {
		SnapshotID string `json:"snapshot_id"`
		Bundle     string `json:"bundle"`
		failure
	}{Bundle: c.String("out")}
	err := files.Write(result.Bundle, c.outputMode(), func(w io.Writer) (err error) {
		result.SnapshotID, err = db.Export(c.ctx(), c.Args().First(), w)
		return err
	})
	if err == nil {
		c.resultf(result, "exported snapshot %s to %s", result.SnapshotID, result.Bundle)
	}
	return offerForce(err)
}

func snapshotFlag() cli.Flag {
	return textFlag("snapshot", "with --archive, the snapshot's `ID`, or enough of its start")
}

// archivedEvidence verifies the snapshot that --archive and --snapshot name.
func (c *call) archivedEvidence() (evidence *verify.Evidence, err error) {
	if err := c.require("archive", "snapshot"); err != nil {
		return nil, err
	}
	k, err := c.newChecker()
	if err != nil {
		return nil, err
	}
	defer k.close()
	err = c.withArchive(func(db *archive.Archive) error {
		src, err := db.Source(c.ctx(), c.String("snapshot"))
		if err == nil {
			evidence, err = verify.Bundle(c.ctx(), src, k.trusted, k.verifyOptions())
		}
		return err
	})
	return evidence, err
}

func knownFlag(what string) cli.Flag {
	return textFlag("known", "a `FILE` of snapshot ids, one a line, whose "+what+" is acknowledged")
}

// knownIDs reads --known. A # starts a comment.
func (c *call) knownIDs() (ids []string, err error) {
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
