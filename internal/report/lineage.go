package report

import (
	"cmp"
	"fmt"
	"io"
	"math/big"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report/peek"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// maxRelatives bounds a tree, apart from the ancestors of the copies asked for.
const maxRelatives = 200

// Lineage is the families of the copies that have one id, each in tree order.
type Lineage struct {
	Copies  []Relative `json:"copies"`
	LeftOut int        `json:"left_out"`
}

// Relative is a copy in a [Lineage].
type Relative struct {
	Copy
	Depth    int  `json:"depth"` // 0 at a root
	Selected bool `json:"selected"`

	last         []bool
	findingLines []string
}

// LineageOf finds copies by their copy id or their write's event id. It returns
// nil if there is none.
func LineageOf(measured *metrics.Measurement, id string) *Lineage {
	return custodyOf(measured).lineage(wire.ID(id))
}

// UnverifiedLineageOf is LineageOf without any judgement of the claims.
func UnverifiedLineageOf(b *peek.Bundle, id string) *Lineage {
	return (&custody{View: b.Copies}).lineage(wire.ID(id))
}

func (y *custody) lineage(id wire.ID) *Lineage {
	const kin, descendant, selected = 1, 2, 3
	nearness := make([]uint8, len(y.Copies))
	s := newSelection(y.View)
	for i := range y.Copies {
		if c := &y.Copies[i]; y.WriteRef(c).EventID == id || c.Write != claims.None && y.key(c.Write) == id {
			nearness[i] = selected
		}
	}
	// Parents come before their children, so one pass goes up and one goes down.
	for i := len(y.Copies) - 1; i >= 0; i-- {
		if parent := y.Copies[i].Parent; nearness[i] > 0 && parent != claims.None {
			nearness[parent] = max(nearness[parent], kin)
		}
	}
	family := 0
	for i, c := range y.Copies {
		if c.Parent != claims.None {
			nearness[i] = max(nearness[i], min(nearness[c.Parent], descendant))
		}
		family += int(min(nearness[i], kin))
	}
	if family == 0 {
		return nil
	}
	for wanted := uint8(selected); wanted >= kin; wanted-- {
		for i := 0; i < len(nearness) && len(s.order) < maxRelatives; i++ {
			if nearness[i] == wanted {
				for _, place := range s.ancestry(int32(i)) {
					s.add(place)
				}
			}
		}
	}
	lineage := &Lineage{LeftOut: family - len(s.order)}
	for _, b := range s.tree() {
		relative := Relative{
			Copy: y.describe(&y.Copies[b.place]), Depth: len(b.last),
			Selected: nearness[b.place] == selected, last: b.last,
		}
		for _, f := range relative.Findings {
			relative.findingLines = append(relative.findingLines,
				fmt.Sprintf("%s: %s", f.Kind, cmp.Or(y.extent(f), wordsFor(f.Kind).Meaning)))
		}
		lineage.Copies = append(lineage.Copies, relative)
	}
	return lineage
}

func (l *Lineage) write(w io.Writer) {
	fmt.Fprintln(w)
	for i, r := range l.Copies {
		var head, body string
		for _, last := range r.last {
			if last {
				head = body + "└─ "
				body += "   "
			} else {
				head = body + "├─ "
				body += "│  "
			}
		}
		name := fmt.Sprintf("%q", r.name())
		if r.Selected {
			name = Paint(w, Neutral, name+" *")
		}
		fmt.Fprintf(w, "%s%s  %s\n", head, name, r.State)
		if i+1 < len(l.Copies) && l.Copies[i+1].Depth > r.Depth {
			body += "│"
		} else {
			body += " "
		}
		text.WriteLines(w, body+"   ", r.details())
	}
	if l.LeftOut > 0 {
		fmt.Fprintf(w, "and %s of this family\n", text.Count(l.LeftOut, "more copy"))
	}
}

func (r *Relative) details() []string {
	if r.CopyID == nil {
		return []string{"reports name this write, which is not in the bundle"}
	}
	made := fmt.Sprintf("write %q, %s, %s (%s)", r.EventID, when(*r.WrittenAt),
		size(big.NewInt(int64(*r.Bytes))), *r.Medium)
	if r.Depth == 0 && r.ParentEventID != nil {
		made += fmt.Sprintf(", from write %q, which is not shown", *r.ParentEventID)
	}
	fate := "last reported " + when(*r.LastAt)
	if r.EndedAt != nil && *r.EndedAt < *r.LastAt {
		fate = "first said to be deleted " + when(*r.EndedAt) + ", but " + fate
	} else if r.EndedAt != nil {
		fate = "deleted " + when(*r.EndedAt)
	}
	fate += ", " + text.Count(r.Checkpoints, "checkpoint")
	if r.Deadline != nil {
		fate += "; deadline " + when(*r.Deadline)
	}
	lines := []string{made, fate}
	for _, reason := range r.Reasons {
		lines = append(lines, reason+": "+Reasons[reason])
	}
	return append(lines, r.findingLines...)
}
