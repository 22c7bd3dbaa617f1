package archivereport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Shipment is the result of one shipment, as --json prints it after its snapshots.
type Shipment struct {
	Name string `json:"shipment"`
	// Valid says that the file itself has no fault. One of its snapshots may have.
	Valid bool `json:"valid"`
	// Statement is nil if it was not accepted.
	Statement *verify.Statement `json:"statement"`
	Counts    ShippedCounts     `json:"snapshots"`
	// Stored is nil unless an archive took the shipment.
	Stored *types.ImportedShipment `json:"stored,omitzero"`
	Faults wire.Faults             `json:"faults"`
	Error  *string                 `json:"error"`
}

// ShippedCounts counts the snapshots that were read, by their results.
type ShippedCounts struct {
	Valid     int `json:"valid"`
	Invalid   int `json:"invalid"`
	NeedBase  int `json:"need_base"`
	Unchecked int `json:"unchecked"` // for another reason
	Discarded int `json:"discarded,omitzero"`
}

// Add takes one snapshot's result.
func (c *ShippedCounts) Add(err error) {
	switch {
	case err == nil:
		c.Valid++
	case wire.IsVerdict(err):
		c.Invalid++
	case errors.Is(err, verify.ErrNeedsBase):
		c.NeedBase++
	default:
		c.Unchecked++
	}
}

func (s *Shipment) outstanding() []string {
	switch {
	case s.Stored != nil:
		return s.Stored.Outstanding
	case s.Statement != nil:
		return s.Statement.Unexported
	}
	return nil
}

// Verdict is the worst of the shipment's own result and its snapshots'.
func (s *Shipment) Verdict() types.Verdict {
	stored := cmp.Or(s.Stored, new(types.ImportedShipment))
	switch {
	case len(s.Faults)+s.Counts.Invalid > 0:
		return types.Failed
	case s.Error != nil || s.Counts.NeedBase+s.Counts.Unchecked > 0 || stored.MissingSequence > 0 && !stored.BreakKnown:
		return types.Inconclusive
	case len(s.outstanding()) > 0 && !stored.OutstandingKnown:
		return types.Flagged
	}
	return types.Passed
}

// WriteText writes the result for a terminal. An error is not part of it.
func (s *Shipment) WriteText(w io.Writer) {
	label := verdictLabels[s.Verdict()]
	fmt.Fprintf(w, "%s %s: %s\n", report.Paint(w, label.tone, label.word), text.Plain(s.Name), s.headline())
	report.Faults(w, s.Faults)
	text.WriteLines(w, "  ", s.notes())
}

func (s *Shipment) headline() string {
	switch {
	case s.Statement == nil && len(s.Faults) > 0:
		return text.Count(len(s.Faults), "fault") + ", so no snapshot in it counts"
	case s.Statement == nil:
		return "not checked"
	case s.Stored != nil && s.Stored.Already:
		return fmt.Sprintf("shipment %d, already in the archive", s.Statement.Sequence)
	}
	var counts text.Lines
	valid := s.Counts.Valid
	if s.Stored != nil {
		counts.AddIf(s.Stored.Added > 0, "%s added", text.Number(s.Stored.Added))
		counts.AddIf(valid > s.Stored.Added, "%s already there", text.Number(valid-s.Stored.Added))
	} else {
		counts.AddIf(valid > 0, "%s valid", text.Number(valid))
	}
	counts.AddIf(s.Counts.Discarded > 0, "%s skipped as discarded", text.Number(s.Counts.Discarded))
	counts.AddIf(s.Counts.Invalid > 0, "%s invalid", text.Number(s.Counts.Invalid))
	counts.AddIf(s.Counts.NeedBase > 0, "%s not checked for lack of a base", text.Number(s.Counts.NeedBase))
	counts.AddIf(s.Counts.Unchecked > 0, "%s not checked", text.Number(s.Counts.Unchecked))
	headline := fmt.Sprintf("shipment %d, of %s", s.Statement.Sequence, text.Count(s.Statement.Snapshots, "snapshot"))
	return strings.TrimSuffix(headline+": "+strings.Join(counts, ", "), ": ")
}

func (s *Shipment) notes() (lines text.Lines) {
	if s.Statement == nil {
		return nil
	}
	isAlone := s.Stored == nil
	lines.AddIf(isAlone || !s.Stored.Already, "service %q of %s at %s", s.Statement.ServiceID, s.Statement.Origin,
		s.Statement.ShippedAt.Format(time.RFC3339))
	lines.AddIf(isAlone, "shipment %s", s.Statement.ShipmentID)
	lines.AddIf(isAlone && s.Counts.NeedBase > 0,
		"those snapshots hold only what is new; `import` the shipment into the archive that has their bases")
	lines.AddIf(isAlone && s.Statement.Sequence > 1, "only an archive can tell whether its chain is unbroken")
	lines.AddIf(!isAlone && !s.Stored.Recorded, "it was not recorded, so it vouches for nothing")
	if !isAlone && s.Stored.MissingSequence > 0 {
		lines = append(lines, brokenChain(s.Stored.MissingSequence))
	}
	for _, id := range s.outstanding() {
		lines = append(lines, fmt.Sprintf("unexported: the provider owed agreement %q a snapshot, and could not make it", id))
	}
	return lines
}

func brokenChain(missing int64) string {
	return fmt.Sprintf("its chain is broken: the archive lacks shipment %d; import that, or ask the provider "+
		"for a new chain, from `ship --full`", missing)
}

// Case is the result for [text.JUnit].
func (s *Shipment) Case() text.Case {
	if s.Error != nil {
		return text.Case{Name: s.Name, Error: *s.Error}
	}
	return text.CaseOf(s.Name, s.Verdict() != types.Passed, s.WriteText)
}

// writeOutstanding names the agreements that a check found outstanding.
func writeOutstanding(w io.Writer, found *types.ShipmentReport) {
	if found == nil {
		return
	}
	for _, o := range found.Outstanding {
		label := "NOTE"
		if o.Flagged {
			label = "FLAG"
		}
		fmt.Fprintf(w, "%s agreement %q of %s is outstanding\n", report.Paint(w, report.Warning, label),
			o.AgreementID, text.Plain(o.Origin))
		fmt.Fprintf(w, "  the shipment of %s owed it a snapshot, and the archive has none from then on\n",
			o.Since.Format(time.RFC3339))
	}
}

// chainLines says where each service's shipments stand.
func chainLines(found *types.ShipmentReport) (lines text.Lines) {
	if found == nil {
		return nil
	}
	for _, chain := range found.Chains {
		state := "its chain is unbroken"
		switch {
		case len(chain.Refusal) > 0:
			state = "the trust file refuses it, so it vouches for nothing: " + chain.Refusal[0].Message
		case chain.MissingSequence > 0:
			state = brokenChain(chain.MissingSequence)
		}
		lines = append(lines, fmt.Sprintf("the newest shipment of service %q of %s is number %d, of %s; %s",
			chain.ServiceID, chain.Origin, chain.Sequence, chain.ShippedAt.Format(time.RFC3339), state))
	}
	return lines
}
