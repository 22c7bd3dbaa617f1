package cmdutil

import (
	"fmt"
	"io"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Tally follows a command over many things, such as bundles. It says a cause that
// they share once, and ends with totals on standard error. It is for one goroutine.
type Tally struct {
	call *Call
	noun string

	outcomes groups // by outcome
	warnings groups // by cause
	faults   groups // by the code of the first fault
	listed   groups // by the whole text of the faults
}

// group is the things that have something in common.
type group struct {
	key     string
	count   int
	names   []string // the first few
	message string   // of their fault, if all have the same
}

// groups keeps the order in which its keys were first met.
type groups struct {
	all   []*group
	byKey map[string]*group
}

func (g *groups) add(key, name string) *group {
	const maxNames = 6
	found := g.byKey[key]
	if found == nil {
		found = &group{key: key}
		g.all = append(g.all, found)
		if g.byKey == nil {
			g.byKey = map[string]*group{}
		}
		g.byKey[key] = found
	}
	found.count++
	if len(found.names) < maxNames {
		found.names = append(found.names, name)
	}
	return found
}

// NewTally counts things that noun names in the singular.
func (c *Call) NewTally(noun string) *Tally { return &Tally{call: c, noun: noun} }

// Count notes one thing's outcome, in words that follow a number: "built", "not checked".
func (t *Tally) Count(outcome string) { t.outcomes.add(outcome, "") }

// Fail says on standard error why a thing failed, unless another failed for that cause.
func (t *Tally) Fail(name, cause string) { t.sayOnce("", name, cause) }

// Warn is [Tally.Fail] for a warning.
func (t *Tally) Warn(name, cause string) { t.sayOnce("warning: ", name, cause) }

func (t *Tally) sayOnce(prefix, name, cause string) {
	shared := t.warnings.add(prefix+strings.ReplaceAll(cause, name, ""), name)
	if shared.count == 1 {
		t.call.Warn("%s%s: %s", prefix, name, cause)
	}
}

// NoteFaults remembers a thing's faults, and returns a function that lists them
// under a heading. Faults that another thing had word for word are not listed again.
func (t *Tally) NoteFaults(name string, faults wire.Faults) (list func(io.Writer)) {
	first := faults[0]
	cause := t.faults.add(string(first.Code), name)
	if cause.count == 1 {
		cause.message = first.Message
	} else if cause.message != first.Message {
		cause.message = ""
	}
	var listed strings.Builder
	report.Faults(&listed, faults)
	same := t.listed.add(wire.DigestOf([]byte(listed.String())).String(), name)
	if same.count == 1 {
		return func(w io.Writer) { io.WriteString(w, listed.String()) }
	}
	return func(w io.Writer) { fmt.Fprintf(w, "  %s, the same as %s\n", first.Code, text.Plain(same.names[0])) }
}

// Finish writes the shared causes and the totals, if there were several things.
func (t *Tally) Finish() {
	total := 0
	var counts []string
	for _, outcome := range t.outcomes.all {
		total += outcome.count
		counts = append(counts, text.Number(outcome.count)+" "+outcome.key)
	}
	if total < 2 || t.call.Stdout.Err != nil {
		return
	}
	for _, shared := range t.warnings.all {
		if shared.count > 1 {
			t.call.Warn("what was said of %s also holds for %s", shared.names[0], shared.others())
		}
	}
	for _, cause := range t.faults.all {
		if cause.count > 1 {
			t.call.Warn("%s share one cause: %s", text.Count(cause.count, t.noun),
				strings.TrimSuffix(cause.key+": "+cause.message, ": "))
		}
	}
	t.call.Warn("%s: %s", text.Count(total, t.noun), strings.Join(counts, ", "))
}

// others names all but the first.
func (g *group) others() string {
	listed := strings.Join(g.names[1:], ", ")
	if more := g.count - len(g.names); more > 0 {
		listed += " and " + text.Number(more) + " more"
	}
	return listed
}
