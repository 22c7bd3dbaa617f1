package report

import (
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Place is where a fault is, such as reports/000001.jsonl:7.
func Place(fault wire.Fault) string {
	if fault.Line > 0 {
		return fmt.Sprintf("%s:%d", fault.Member, fault.Line)
	}
	return fault.Member
}

// Faults lists faults under a heading that the caller has written. A hint that
// the next fault repeats is given once, after the last of them.
func Faults(w io.Writer, faults wire.Faults) {
	for i, fault := range faults {
		heading := string(fault.Code)
		if fault.Member != "" {
			heading += "  " + text.Clipped(Place(fault), 300)
		}
		fmt.Fprintf(w, "  %s\n    %s\n", heading, text.Plain(fault.Message))
		if i+1 == len(faults) || faults[i+1].Hint != fault.Hint {
			fmt.Fprintf(w, "    hint: %s\n", text.Plain(fault.Hint))
		}
	}
}

// FaultLine is a fault without its hint, in one line.
func FaultLine(fault wire.Fault) string {
	heading := string(fault.Code)
	if fault.Member != "" {
		heading += " at " + text.Clipped(Place(fault), 300)
	}
	return heading + ": " + text.Clipped(fault.Message, 600)
}
