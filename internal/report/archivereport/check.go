package archivereport

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// CheckedSnapshot is one snapshot's result in `archive check`, as --json prints it.
type CheckedSnapshot struct {
	archive.Checked
	Archive string   `json:"-"`
	FailOn  []string `json:"-"` // what --fail-on names in it
}

func (c *CheckedSnapshot) failed() bool {
	return c.Status == archive.StatusDamaged || c.Status == archive.StatusUntrusted && !c.Known
}

func (c *CheckedSnapshot) flagged() bool {
	return c.Stale || len(c.FailOn) > 0 || slices.ContainsFunc(c.Divergences, func(d archive.Divergence) bool { return !d.Known })
}

// Remarkable reports whether there is more to say than that it is sound.
func (c *CheckedSnapshot) Remarkable() bool {
	return c.Status != archive.StatusSound || c.flagged() || c.Outdated || len(c.Divergences) > 0 || c.Findings[metrics.SignedAfterWithdrawal] > 0
}

const fromLaterRelease = "a later release recorded other figures than this one gives; check with that release"

// WriteText writes the result for a terminal.
func (c *CheckedSnapshot) WriteText(w io.Writer) {
	label, state := report.Paint(w, report.Good, "OK"), "intact and valid"
	if c.flagged() {
		label = report.Paint(w, report.Warning, "FLAG")
	}
	switch {
	case c.Status == archive.StatusDamaged:
		label, state = report.Paint(w, report.Bad, "DAMAGED"), "not as it was imported"
	case c.failed():
		label, state = report.Paint(w, report.Bad, "UNTRUSTED"), "intact, but no longer trusted"
	case c.Known:
		label, state = report.Paint(w, report.Warning, "KNOWN"), "intact, but no longer trusted"
	case c.Status == archive.StatusUnchecked:
		label, state = report.Paint(w, report.Bad, "ERROR"), fromLaterRelease
	}
	fmt.Fprintf(w, "%s %s: %s\n", label, c.SnapshotID, state)
	var lines []string
	if s := c.Recorded; s != nil {
		fmt.Fprintf(w, "  agreement %q of %s at %s\n", s.AgreementID, report.Plain(s.Origin), s.SnapshotAt.Format(time.RFC3339))
	}
	if !c.Known {
		report.Faults(w, c.Faults)
	}
	if c.Stale {
		lines = append(lines, fmt.Sprintf("--max-age: the agreement is unfinished, and its newest snapshot is %s old; ask the provider for a new one",
			shortAge(int64(time.Since(c.Recorded.SnapshotAt).Seconds()))))
	}
	if c.Outdated {
		lines = append(lines, "an earlier release recorded other figures than this one gives; import it again to bring them up to date")
	}
	if keys := c.Findings[metrics.SignedAfterWithdrawal]; keys > 0 {
		lines = append(lines, "by today's trust file, "+report.Count(keys, "key")+" signed after withdrawal; `metrics --archive` gives the records")
	}
	for _, d := range c.Divergences {
		lines = append(lines, divergenceLines(c.Archive, d)...)
	}
	indented(w, append(lines, c.FailOn...))
}

// Case is the result for [JUnit].
func (c *CheckedSnapshot) Case() report.Case {
	name := c.SnapshotID
	if c.Recorded != nil {
		name = c.Recorded.AgreementID + " " + name
	}
	if c.Status == archive.StatusUnchecked {
		return report.Case{Name: name, Error: fromLaterRelease}
	}
	return report.TextCase(name, c.failed() || c.flagged(), c.WriteText)
}

// ArchiveTotal is the last result of `archive check`, as --json prints it.
type ArchiveTotal struct {
	Archive    string      `json:"archive"`
	Intact     bool        `json:"intact"`
	Head       *string     `json:"head"`
	Agreements int         `json:"agreements"`
	Snapshots  int         `json:"snapshots"`
	Damaged    int         `json:"damaged"`
	Untrusted  int         `json:"untrusted"` // and not known
	Unchecked  int         `json:"unchecked"`
	Flagged    int         `json:"flagged"`
	Known      int         `json:"known"`
	SetAside   int         `json:"set_aside"` // rows, by earlier repairs
	Faults     wire.Faults `json:"faults"`
	Error      *string     `json:"error"` // always null: a check that fails prints only faults and error
}

// Add counts one snapshot.
func (t *ArchiveTotal) Add(c *CheckedSnapshot) {
	t.Snapshots++
	for count, applies := range map[*int]bool{
		&t.Agreements: c.Newest,
		&t.Damaged:    c.Status == archive.StatusDamaged,
		&t.Untrusted:  c.Status == archive.StatusUntrusted && !c.Known,
		&t.Unchecked:  c.Status == archive.StatusUnchecked,
		&t.Flagged:    c.flagged(),
		&t.Known:      c.Known || slices.ContainsFunc(c.Divergences, func(d archive.Divergence) bool { return d.Known }),
	} {
		if applies {
			*count++
		}
	}
}

// Failed reports whether there is damage, or a loss of trust that is not known.
func (t *ArchiveTotal) Failed() bool { return !t.Intact || t.Untrusted > 0 }

// WriteText writes the totals for a terminal.
func (t *ArchiveTotal) WriteText(w io.Writer) {
	label, state := report.Paint(w, report.Good, "OK"), "intact"
	switch {
	case t.Failed():
		label = report.Paint(w, report.Bad, "FAIL")
	case t.Unchecked > 0:
		label = report.Paint(w, report.Bad, "ERROR")
	case t.Flagged > 0:
		label = report.Paint(w, report.Warning, "FLAG")
	}
	if !t.Intact {
		state = "damaged"
	}
	fmt.Fprintf(w, "%s %s: %s; %s of %s: %d damaged, %d no longer trusted, %d flagged, %d known\n", label, report.Plain(t.Archive), state,
		report.Count(t.Snapshots, "snapshot"), report.Count(t.Agreements, "agreement"), t.Damaged, t.Untrusted, t.Flagged, t.Known)
	if report.Faults(w, t.Faults); t.SetAside > 0 {
		fmt.Fprintf(w, "  repairs have set aside %s; the table set_aside says when\n", report.Count(t.SetAside, "damaged row"))
	}
	if t.Head != nil {
		fmt.Fprintf(w, "  head %s\n", *t.Head)
	}
}

// Case is the state of the file itself, for [JUnit].
func (t *ArchiveTotal) Case() report.Case {
	return report.TextCase(t.Archive, len(t.Faults) > 0, t.WriteText)
}
