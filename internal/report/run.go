package report

import (
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const program = "odexa-evidence"

// Run says how a bundle was checked, so that a reader can do it again.
type Run struct {
	Tool    string // its name and version
	Bundle  string
	Inputs  []Input
	Command string
	// OnlyChecks says that Command did not make the page, though it does the same check.
	OnlyChecks bool
	Doubts     metrics.Doubts
}

// Input is a file that the check read.
type Input struct {
	Role, Name string
	Digest     *wire.Digest // nil if the file cannot be read twice
}

// The roles of an [Input].
const (
	BundleInput  = "Bundle" // only for one that is not valid, and so has no snapshot id
	TrustInput   = "Trust file"
	ArchiveInput = "Archive"
	KeptInput    = "Kept file"
	KnownInput   = "Decisions"
	StampInput   = "Stamp"
)

var flagOfRole = map[string]string{
	ArchiveInput: "--archive", TrustInput: "--trust", KeptInput: "--kept", StampInput: "--stamp", KnownInput: "--known",
}

// NewRun describes the check of a bundle with these inputs.
func NewRun(version, bundle string, inputs ...Input) Run {
	if bundle != "-" && strings.HasPrefix(bundle, "-") {
		return NewRunOf(version, bundle, inputs, "--", bundle)
	}
	return NewRunOf(version, bundle, inputs, bundle)
}

// NewRunOf describes the check of what the last words of the command pick: a bundle, or with
// flags all or part of the archive among the inputs. name is what the page calls it.
func NewRunOf(version, name string, inputs []Input, lastWords ...string) Run {
	words := []string{program, "report"}
	for _, input := range inputs {
		if flag, found := flagOfRole[input.Role]; found {
			words = append(words, flag, input.Name)
		}
	}
	// The output's name is fixed, so that the command gives this very page.
	words = append(words, "--out", "reproduced.html")
	return Run{
		Tool: Tool(version), Bundle: name, Inputs: inputs,
		Command: shellescape.QuoteCommand(append(words, lastWords...)),
	}
}

// Tool is the program's name and release, as a page gives them.
func Tool(version string) string {
	release, _, _ := strings.Cut(version, " ")
	return strings.TrimSpace(program + " " + release)
}

func (r Run) trustRows() (t rows) {
	for _, input := range r.Inputs {
		t.add(input.Role, "%s", input.Name)
		if input.Digest != nil {
			t.add("Its digest", "%s", input.Digest)
		}
	}
	return t
}
