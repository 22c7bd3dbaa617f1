package archivereport

import (
	"fmt"
	"io"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// CheckedSnapshot is one snapshot's result in `archive check`, as --json prints it.
type CheckedSnapshot struct {
	types.Checked
	Archive string   `json:"-"`
	FailOn  []string `json:"-"` // what --fail-on names in it
}

// Remarkable reports whether there is more to say than that it is sound.
func (c *CheckedSnapshot) Remarkable() bool {
	return c.Status != types.StatusSound || c.Flagged() || c.Outdated || len(c.Divergences) > 0 ||
		c.Findings[metrics.SignedAfterWithdrawal] > 0 ||
		c.Newest && len(c.CompromisedKeys) > 0
}

const fromLaterRelease = "a later release recorded other figures than this one gives; check with that release"

// WriteText writes the result for a terminal.
func (c *CheckedSnapshot) WriteText(w io.Writer) {
	label, state := report.Paint(w, report.Good, "OK"), "intact and valid"
	if c.Flagged() {
		label = report.Paint(w, report.Warning, "FLAG")
	}
	switch {
	case c.Status == types.StatusDamaged:
		label, state = report.Paint(w, report.Bad, "DAMAGED"), "not as it was imported"
	case c.Failed():
		label, state = report.Paint(w, report.Bad, "UNTRUSTED"), "intact, but no longer trusted"
	case c.Known:
		label, state = report.Paint(w, report.Warning, "KNOWN"), "intact, but no longer trusted"
	case c.Status == types.StatusSkipped:
		state = "not verified by this partial check"
	case c.Status == types.StatusUnchecked:
		label, state = report.Paint(w, report.Bad, "ERROR"), fromLaterRelease
	}
	fmt.Fprintf(w, "%s %s: %s\n", label, c.SnapshotID, state)
	var lines text.Lines
	if s := c.Recorded; s != nil {
		fmt.Fprintf(w, "  agreement %q of %s at %s\n", s.AgreementID, text.Plain(s.Origin),
			s.SnapshotAt.Format(time.RFC3339))
	}
	if !c.Known {
		report.Faults(w, c.Faults)
	}
	if c.Stale {
		lines = append(lines, fmt.Sprintf(
			"--max-age: the agreement is unfinished, and its newest snapshot is %s old; ask the provider for a new one",
			text.ShortAge(int64(time.Since(c.Recorded.SnapshotAt).Seconds()))))
	}
	if c.StampedAt != nil {
		lines = append(lines, fmt.Sprintf("stamped at %s by %s", c.StampedAt.Format(time.RFC3339), c.StampedBy))
	}
	for _, key := range c.CompromisedKeys {
		lines = append(lines, report.KeyInWords(key))
	}
	lines.AddIf(c.Outdated,
		"an earlier release recorded other figures than this one gives; import it again to bring them up to date")
	keys := c.Findings[metrics.SignedAfterWithdrawal]
	lines.AddIf(keys > 0, "by today's trust file, %s signed after withdrawal; `metrics --archive` gives the records",
		text.Count(keys, "key"))
	for _, d := range c.Divergences {
		lines = append(lines, divergenceLines(c.Archive, d, d.Later)...)
	}
	text.WriteLines(w, "  ", append(lines, c.FailOn...))
}

// Case is the result for [JUnit].
func (c *CheckedSnapshot) Case() text.Case {
	name := c.SnapshotID
	if c.Recorded != nil {
		name = c.Recorded.AgreementID + " " + name
	}
	if c.Status == types.StatusUnchecked {
		return text.Case{Name: name, Error: fromLaterRelease}
	}
	return text.CaseOf(name, c.Failed() || c.Flagged(), c.WriteText)
}
