package auditing

import (
	"errors"
	"fmt"
	"os"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// checkDryRunFlags keeps someone who meant to ask from revoking.
func checkDryRunFlags(c *frame.Call) error {
	if c.Bool("dry-run") {
		return c.Require("archive")
	}
	if c.String("archive") != os.Getenv(inputs.ArchiveVariable) {
		return c.UsageError("--archive goes with --dry-run; nothing was changed")
	}
	return nil
}

// errDryRun ends an edit before anything is written.
var errDryRun = errors.New("a dry run")

// tellImpact says what a change to the trust file would cost the archive.
func tellImpact(c *frame.Call, line *revocation, today *trust.Roots, change func(*trust.Editor) error) error {
	var proposed *trust.Roots
	err := editTrust(c, func(editor *trust.Editor) error {
		if err := change(editor); err != nil {
			return err
		}
		proposed = editor.Roots()
		return errDryRun
	})
	if !errors.Is(err, errDryRun) {
		return err
	}
	return inputs.WithArchive(c, func(db *archive.Archive) error {
		impact, err := db.Impact(c.Ctx(), today, proposed)
		if err != nil {
			return err
		}
		c.Resultf(struct {
			Thumbprint string `json:"thumbprint"`
			Changed    bool   `json:"changed"`
			archive.Impact
		}{Thumbprint: line.Thumbprint, Impact: impact}, "%s", describeImpact(impact))
		return nil
	})
}

func describeImpact(impact archive.Impact) string {
	text := fmt.Sprintf("dry run, nothing changed: %s of %s would fall; of %s, %s would fall back to an older snapshot, and %s would have none left",
		report.Number(impact.Falling), report.Count(impact.Snapshots, "snapshot"), report.Count(impact.Agreements, "agreement"),
		report.Number(impact.FallingBack), report.Number(impact.Lost))
	if impact.Rising > 0 {
		text += "; " + report.Count(impact.Rising, "snapshot") + " would stand again"
	}
	return text
}
