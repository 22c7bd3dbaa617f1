package inputs

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ArchiveFlag() cli.Flag {
	return cmdutil.PathOrURLFlag("archive", "the archive, a SQLite `DB` or s3://BUCKET/PREFIX", "ODEXA_ARCHIVE")
}

// WithArchive opens --archive for reading.
func WithArchive(c *cmdutil.Call, use func(*archive.Archive) error) error {
	db, err := archive.Open(c.Ctx(), c.String("archive"))
	if err != nil {
		return err
	}
	defer db.Close()
	return use(db)
}

// WithDecidedArchive is [WithArchive] under the decisions of [ReadDiscards].
func WithDecidedArchive(c *cmdutil.Call, use func(*archive.Archive) error) error {
	decisions, err := ReadDiscards(c)
	if err != nil {
		return err
	}
	return WithArchive(c, func(db *archive.Archive) error { return use(db.WithDecisions(decisions)) })
}

// WithBackend is [WithArchive] for work that package archive does not offer.
func WithBackend(c *cmdutil.Call, use func(storage.Backend) error) error {
	b, err := backend.Open(c.Ctx(), c.String("archive"))
	if err != nil {
		return err
	}
	defer b.Close()
	return use(b)
}

func SnapshotFlag() cli.Flag {
	return cmdutil.TextFlag("snapshot", "with --archive, the snapshot's `ID`, or enough of its start")
}

// Archived is the snapshot that --snapshot or --agreement picks from --archive.
type Archived struct {
	Name string // for messages
	// Flag is the one that picked it.
	Flag   string
	Doubts metrics.Doubts
	// Evidence is nil if the snapshot has Faults.
	Evidence *verify.Evidence
	Faults   verify.Faults
}

// PickArchived verifies that snapshot, and warns of its doubts. An error is the
// archive's, and no verdict on the snapshot.
func (k *Checker) PickArchived() (picked Archived, err error) {
	err = WithDecidedArchive(k.Call, func(db *archive.Archive) error {
		id := k.String("snapshot")
		picked = Archived{Name: "snapshot " + id, Flag: "snapshot"}
		if k.IsSet("agreement") {
			filter, err := ReadFilter(k.Call)
			if err != nil {
				return err
			}
			of := types.Service{Origin: filter.Origin, ServiceID: filter.ServiceID}
			current, err := db.CurrentOf(k.Ctx(), k.Trusted, of, filter.AgreementID)
			if err != nil {
				return err
			}
			id = current.SnapshotID
			picked = Archived{Name: "agreement " + current.AgreementID, Flag: "agreement", Doubts: current.Doubts}
		}
		picked.Evidence, err = db.Evidence(k.Ctx(), id, k.Trusted, k.Options)
		if faults, invalid := errors.AsType[verify.Faults](err); invalid {
			picked.Faults = faults
			return nil
		}
		return err
	})
	k.WarnLines("warning: "+picked.Name+": ", report.DoubtSentences(picked.Doubts))
	return picked, err
}

// NamesArchive says whether --archive was typed. The variable alone must not
// disturb a command that has a bundle to read.
func NamesArchive(c *cmdutil.Call) bool {
	return c.IsSet("snapshot") || c.Typed("archive")
}

// CheckPick requires --archive, and one way to pick from it.
func CheckPick(c *cmdutil.Call) error {
	if err := c.Require("archive"); err != nil {
		return err
	}
	switch {
	case c.IsSet("agreement") && c.IsSet("snapshot"):
		return c.UsageError("give either --agreement or --snapshot")
	case !c.IsSet("agreement") && !c.IsSet("snapshot"):
		return c.UsageError("--agreement or --snapshot is required")
	}
	return nil
}
