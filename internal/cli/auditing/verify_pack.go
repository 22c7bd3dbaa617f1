package auditing

import (
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// packVerdict is how a pack stands to its SHA256SUMS, as --json prints it.
type packVerdict struct {
	Pack  string `json:"pack"`
	Valid bool   `json:"valid"`
	packsums.Result
	Error *string `json:"error"`
}

// checkPack prints the pack's verdict, and raises the exit code.
func checkPack(c *frame.Call, pack inputs.Pack) report.Case {
	verdict := packVerdict{Pack: pack.Name}
	err := pack.Err
	if err == nil {
		verdict.Result, err = pack.Check(c.Ctx())
	}
	verdict.Error = c.Judge(err).Error
	verdict.Valid = err == nil && verdict.Matches()
	c.Result(verdict, verdict.writeText)
	if err != nil {
		c.Warn("%s: %s", pack.Name, *verdict.Error)
		return report.Case{Name: pack.Name, Error: *verdict.Error}
	}
	if !verdict.Valid {
		c.Raise(frame.ExitFault)
	}
	return report.TextCase(pack.Name, !verdict.Valid, verdict.writeText)
}

func (v packVerdict) writeText(w io.Writer) {
	heading := func(tone report.Tone, word, text string) {
		fmt.Fprintf(w, "%s %s: %s\n", report.Paint(w, tone, word), report.Plain(v.Pack), text)
	}
	switch {
	case v.Error != nil:
		heading(report.Bad, "ERROR", "the pack was not held against its "+packsums.SumsFile)
	case v.Valid:
		heading(report.Good, "OK", "the pack has the "+report.Count(v.Listed, "file")+" of its "+packsums.SumsFile)
	default:
		heading(report.Bad, "FAIL", "the pack does not match its "+packsums.SumsFile)
	}
	for _, line := range v.Lines() {
		fmt.Fprintf(w, "  %s\n", report.Plain(line))
	}
	if v.Digest != nil {
		fmt.Fprintf(w, "  %s is %s\n  %s\n", packsums.SumsFile, v.Digest, packsums.Unsigned)
	}
}
