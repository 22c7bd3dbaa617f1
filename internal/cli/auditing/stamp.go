package auditing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/authority/stamping"
	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func StampCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "stamp",
		Usage:    "have a timestamp authority attest that bundles exist now",
		Operands: "BUNDLE...",
		About: "It verifies the bundles, sends one digest for all that are valid, and writes\n" +
			"BUNDLE.ers beside each. A stamp that is already there is never replaced.\n" +
			"Pin the authority first, with `trust tsa`.",
		Examples: []string{"stamp inbox --tsa http://tsa.example"},
		Flags:    append([]cli.Flag{cmdutil.TrustFlag(), inputs.ReferenceFlag()}, inputs.TSAFlags()...),
		Run:      runStamp,
	}.Build()
}

// stampResult is what becomes of one bundle, and its line of output.
type stampResult struct {
	Bundle     string     `json:"bundle"`
	SnapshotID *string    `json:"snapshot_id"`
	Stamp      *string    `json:"stamp"` // the file
	StampedAt  *time.Time `json:"stamped_at"`
	StampedBy  *string    `json:"stamped_by"`
	Written    bool       `json:"written"`
	cmdutil.Failure

	state stamping.Bundle
}

func runStamp(c *cmdutil.Call) error {
	authority, err := inputs.TSA(c)
	if err != nil {
		return err
	}
	found, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
	defer found.Close()
	operands := found.Files
	k, err := inputs.NewChecker(c)
	if err != nil {
		return err
	}
	if !k.Trusted.HasTimestampAuthority() {
		return tsa.ErrNonePinned
	}
	bundles, err := examineEach(k, operands)
	if err != nil {
		return err
	}
	states := make([]*stamping.Bundle, len(bundles))
	for i, bundle := range bundles {
		states[i] = &bundle.state
	}
	if err := stamping.StampAll(c.Ctx(), authority, k.Trusted, states); err != nil {
		return err
	}
	tally := c.NewTally("bundle")
	for _, bundle := range bundles {
		bundle.print(c, tally)
	}
	tally.Finish()
	return nil
}

// examineEach verifies each bundle, with any stamp that it has. One that is named twice counts once.
func examineEach(k *inputs.Checker, operands []inputs.Operand) (bundles []*stampResult, _ error) {
	named := map[string]bool{}
	for _, operand := range operands {
		if !named[operand.Name] {
			bundles = append(bundles, &stampResult{Bundle: operand.Name, state: stamping.Bundle{Err: operand.Err}})
		}
		named[operand.Name] = true
	}
	return bundles, parallel.Each(k.Ctx(), bundles, func(ctx context.Context, s *stampResult) func() error {
		if s.state.Err == nil {
			s.examine(ctx, k)
		}
		return ctx.Err
	})
}

func (s *stampResult) examine(ctx context.Context, k *inputs.Checker) {
	if inputs.IsStream(s.Bundle) {
		s.state.Err = errors.New("a stamp lies beside its bundle, so save the bundle to a file first")
	} else if evidence, err := k.Check(ctx, s.Bundle); err != nil {
		s.state.Err = err
	} else {
		s.SnapshotID, s.state = new(evidence.SnapshotID()), stamping.Examine(inbox.StampPath(s.Bundle), evidence)
	}
}

func (s *stampResult) print(c *cmdutil.Call, tally *cmdutil.Tally) {
	s.Failure = c.Judge(s.state.Err)
	if state := s.state; state.Err == nil {
		s.Stamp, s.StampedAt, s.StampedBy, s.Written = &state.Path, &state.At, &state.Authority, state.Written
	}
	switch {
	case len(s.Faults) > 0:
		listFaults := tally.NoteFaults(s.Bundle, s.Faults)
		c.Result(s, func(w io.Writer) {
			fmt.Fprintf(w, "%s %s: %s, so not stamped\n", report.Paint(w, report.Bad, "FAIL"),
				text.Plain(s.Bundle), text.Count(len(s.Faults), "fault"))
			listFaults(w)
		})
		tally.Count("invalid")
	case s.Error != nil:
		c.Result(s, func(io.Writer) {})
		tally.Fail(s.Bundle, *s.Error)
		tally.Count("not stamped")
	default:
		outcome := changeWord(s.Written, "stamped")
		c.Resultf(s, "%s: %s at %s by %q, in %s", s.Bundle, outcome, wire.TimeOf(*s.StampedAt), *s.StampedBy, *s.Stamp)
		tally.Count(outcome)
	}
}
