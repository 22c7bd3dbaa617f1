package inputs

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const ArchiveVariable = "ODEXA_ARCHIVE"

func ArchiveFlag() cli.Flag {
	return &cli.StringFlag{Name: "archive", Usage: "the archive, a SQLite `DB`", EnvVars: []string{ArchiveVariable}}
}

func WithArchive(c *frame.Call, use func(*archive.Archive) error) error {
	db, err := archive.Open(c.Ctx(), c.String("archive"))
	if err != nil {
		return err
	}
	defer db.Close()
	return use(db)
}

func SnapshotFlag() cli.Flag {
	return frame.TextFlag("snapshot", "with --archive, the snapshot's `ID`, or enough of its start")
}

// ArchivedEvidence verifies the snapshot that --archive and --snapshot name.
func ArchivedEvidence(c *frame.Call) (evidence *verify.Evidence, err error) {
	if err := c.Require("archive", "snapshot"); err != nil {
		return nil, err
	}
	k, err := NewChecker(c)
	if err != nil {
		return nil, err
	}
	err = WithArchive(c, func(db *archive.Archive) error {
		evidence, err = db.Evidence(c.Ctx(), c.String("snapshot"), k.Trusted, k.Options)
		return err
	})
	return evidence, err
}
