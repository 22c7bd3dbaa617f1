package archiving

import (
	"io"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func runArchiveList(c *cmdutil.Call, db *archive.Archive) error {
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	rows := cmdutil.NewRows(c, withPublisher(c, db, archivereport.SnapshotColumns))
	coverage, err := db.EachSnapshot(c.Ctx(), q.roots, q.filter, rows.Print)
	rows.Flush()
	if err == nil {
		printing.WarnOfUnknown(c, coverage)
		c.WarnLines("", archivereport.Discarded(coverage))
	}
	return q.end(err)
}

func runArchiveConflicts(c *cmdutil.Call, db *archive.Archive) error {
	q, err := readListing(c)
	if err != nil {
		return err
	}
	listed, rows := 0, cmdutil.NewRows(c, archivereport.ConflictColumns)
	coverage, err := db.Conflicts(c.Ctx(), q.filter, func(found types.Conflicts) error {
		listed++
		if q.csv {
			for _, row := range archivereport.ConflictRows(found) {
				rows.Print(row)
			}
		} else {
			c.Result(found, func(w io.Writer) { archivereport.Conflicts(w, c.String("archive"), found) })
		}
		return c.Stdout.Err
	})
	rows.Flush()
	if listed > 0 {
		c.Warn("trust was not looked at; `archive summary` shows which of these the trust file accepts")
	}
	if err != nil {
		return q.end(err)
	}
	printing.WarnOfUnknown(c, coverage)
	c.WarnLines("", archivereport.Discarded(coverage))
	if listed == 0 && !c.JSON && !q.csv {
		line := "no fork or rollback, and no unresolved copy or finding in any newest snapshot"
		if !q.filter.IsZero() {
			line += ", among the agreements that the filters let through"
		}
		c.Printf("%s\n", line)
	}
	return nil
}
