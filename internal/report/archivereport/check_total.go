package archivereport

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// ArchiveTotal is the last result of `archive check`, as --json prints it.
type ArchiveTotal struct {
	Archive string  `json:"archive"`
	Intact  bool    `json:"intact"`
	Head    *string `json:"head"`
	types.Totals
	SetAside  int                   `json:"set_aside"` // rows, by earlier repairs
	Imports   int                   `json:"imports"`   // all in the archive, checked or not
	Partial   bool                  `json:"partial"`
	Since     *string               `json:"since"`
	Part      *string               `json:"part"`
	Kept      *types.KeptReport     `json:"kept"`
	Shipments *types.ShipmentReport `json:"shipments,omitzero"`
	Locked    *bool                 `json:"locked"`
	Lock      *types.Lock           `json:"lock"`
	Verdict   types.Verdict         `json:"verdict"`
	Faults    wire.Faults           `json:"faults"`
	Error     *string               `json:"error"` // always null: a check that fails prints only faults and error

	Stamps StampSpan `json:"-"`
}

// NewArchiveTotal describes the check of the archive with this name.
func NewArchiveTotal(name string, found *types.Report, options types.CheckOptions) *ArchiveTotal {
	t := &ArchiveTotal{
		Archive: name, Intact: found.Intact(), Totals: found.Totals, SetAside: found.SetAside, Imports: found.Imports,
		Partial: found.Partial, Kept: found.Kept, Locked: found.Locked, Lock: found.Lock,
		Verdict: found.Verdict(), Shipments: found.Shipments, Faults: found.Faults,
	}
	if found.Head != "" {
		t.Head = &found.Head
	}
	if found.Partial && options.Since != "" {
		t.Since = &options.Since
	}
	if found.Partial && options.Parts > 0 {
		t.Part = new(fmt.Sprintf("%d/%d", options.Part, options.Parts))
	}
	return t
}

// StampSpan says when and by whom the snapshots of a check were stamped, and renewed.
type StampSpan struct{ stamped, renewed span }

type span struct {
	first, last time.Time
	authorities []string
}

// Add takes one snapshot's result.
func (s *StampSpan) Add(checked types.Checked) {
	if checked.StampedAt != nil {
		s.stamped.add(*checked.StampedAt, checked.StampedBy)
	}
	for _, renewal := range checked.Renewals {
		s.renewed.add(renewal.At, renewal.By)
	}
}

func (s *span) add(at time.Time, by string) {
	if s.first.IsZero() || at.Before(s.first) {
		s.first = at
	}
	if at.After(s.last) {
		s.last = at
	}
	if !slices.Contains(s.authorities, by) {
		s.authorities = append(s.authorities, by)
	}
}

func (s span) inWords() string {
	when := ", at " + s.first.Format(time.RFC3339)
	if s.last.After(s.first) {
		when = ", from " + s.first.Format(time.RFC3339) + " to " + s.last.Format(time.RFC3339)
	}
	return when + ", by " + strings.Join(s.authorities, " and ")
}

var verdictLabels = map[types.Verdict]struct {
	tone report.Tone
	word string
}{
	types.Failed: {report.Bad, "FAIL"}, types.Inconclusive: {report.Bad, "ERROR"},
	types.Flagged: {report.Warning, "FLAG"}, types.Passed: {report.Good, "OK"},
}

// WriteText writes the totals for a terminal.
func (t *ArchiveTotal) WriteText(w io.Writer) {
	t.writeOmissions(w)
	writeOutstanding(w, t.Shipments)
	state := "intact"
	if !t.Intact {
		state = "damaged"
	} else if t.Partial {
		state = "intact as far as checked"
	}
	label := verdictLabels[t.Verdict]
	fmt.Fprintf(w, "%s %s: %s; %s of %s: %d damaged, %d no longer trusted, %d flagged, %d known\n",
		report.Paint(w, label.tone, label.word), text.Plain(t.Archive), state,
		text.Count(t.Snapshots, "snapshot"), text.Count(t.Agreements, "agreement"),
		t.Damaged, t.Untrusted, t.Flagged, t.Known)
	report.Faults(w, t.Faults)
	text.WriteLines(w, "  ", t.notes())
}

func (t *ArchiveTotal) notes() (lines text.Lines) {
	if t.Partial {
		var scope []string
		if t.Since != nil {
			scope = append(scope, "the imports after "+*t.Since)
		}
		if t.Part != nil {
			scope = append(scope, "part "+*t.Part+" of the agreements")
		}
		lines = append(lines, fmt.Sprintf("a partial check, of %s; the archive has %s",
			strings.Join(scope, " and "), text.Count(t.Imports, "snapshot")))
	}
	lines.AddIf(t.Discarded > 0, "discarded: %s, of which only the links and stamps are kept",
		text.Count(t.Discarded, "snapshot"))
	lines.AddIf(t.Lingering > 0,
		"discarded, but still here: %s; `archive copy` to a new archive leaves that behind",
		text.Count(t.Lingering, "snapshot"))
	lines.AddIf(t.Stamped > 0, "with a trusted stamp: %s of %s%s",
		text.Number(t.Stamped), text.Count(t.Snapshots, "snapshot"), t.Stamps.stamped.inWords())
	lines.AddIf(t.Renewed > 0, "renewed: the stamps of %s%s", text.Count(t.Renewed, "snapshot"), t.Stamps.renewed.inWords())
	lines.AddIf(t.StampedUntrusted > 0,
		"warning: passed over the stamps of %s, whose authority is not pinned or is compromised; see `trust tsa`",
		text.Count(t.StampedUntrusted, "snapshot"))
	if kept := t.Kept; kept != nil {
		lines = append(lines, fmt.Sprintf(
			"kept records: %s found, %s not exported yet, %s passed over; %s with one left out",
			text.Number(kept.Found), text.Number(kept.Pending), text.Number(kept.Skipped),
			text.Count(len(kept.Omissions), "agreement")))
	}
	lines = append(lines, chainLines(t.Shipments)...)
	lines.AddIf(t.SetAside > 0, "repairs have set aside %s; the table set_aside says when",
		text.Count(t.SetAside, "damaged row"))
	if t.Locked != nil {
		lines = append(lines, t.lockInWords()+" only a head kept elsewhere shows a removal")
	}
	if t.Head != nil {
		lines = append(lines, "head "+*t.Head)
	}
	return lines
}

// lockInWords begins the sentence that says when a head is needed.
func (t *ArchiveTotal) lockInWords() string {
	if t.Lock == nil {
		return "the bucket does not lock its objects, so"
	}
	period := text.Count(t.Lock.Days, "day")
	if t.Lock.Years > 0 {
		period = text.Count(t.Lock.Years, "year")
	}
	if *t.Locked {
		return "the bucket locks its objects in compliance mode, each new one for " + period + "; after that,"
	}
	const bypassable = "the bucket's lock of %s is in %s mode, which a user can be allowed to bypass, so"
	return fmt.Sprintf(bypassable, period, t.Lock.Mode)
}

func (t *ArchiveTotal) omissions() []types.Omission {
	if t.Kept == nil {
		return nil
	}
	return t.Kept.Omissions
}

func (t *ArchiveTotal) writeOmissions(w io.Writer) {
	for _, o := range t.omissions() {
		lack := "was never exported, though the service signed " + text.Count(o.Records, "kept record")
		if o.SnapshotID != nil {
			lack = fmt.Sprintf("lacks %s in its newest snapshot, %s",
				text.Count(o.Records, "kept record"), shortID(*o.SnapshotID))
		}
		label := "FLAG"
		if o.Known {
			label = "KNOWN"
		}
		fmt.Fprintf(w, "%s agreement %q of %s %s\n", report.Paint(w, report.Warning, label),
			o.AgreementID, text.Plain(o.Origin), lack)
		fmt.Fprintf(w, "  --kept: the first is of %s, on %s; ask the provider for a new export\n",
			o.At.Format(time.RFC3339), text.Plain(o.Place))
		text.WriteLines(w, "  left out: ", o.LeftOut)
	}
}

// Case is the state of the archive as a whole, for [JUnit].
func (t *ArchiveTotal) Case() text.Case {
	return text.CaseOf(t.Archive, len(t.Faults)+t.Shipments.Flagged() > 0 || t.Kept.Flagged(), t.WriteText)
}
