package auditing

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/peek"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func InspectCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "inspect",
		Usage:    "show an agreement at a glance, one decoded event, or a copy's lineage",
		Operands: "BUNDLE",
		About: "The bundle is verified first. If it fails (exit 1) or there is no trust file (exit 2),\n" +
			"what it says of itself is still shown, marked as unverified.\n" +
			"Of a shipment it shows the statement and each snapshot.",
		Examples: []string{"inspect march.odexa.tar.zst", "inspect march.odexa.tar.zst --copy cache"},
		Flags: []cli.Flag{
			cmdutil.TrustFlag(), cmdutil.TextFlag("event", "decode the report with this event `ID`, and its intake"),
			cmdutil.TextFlag("copy", "draw the lineage of the copy with this `ID`, or made by this event"),
			inputs.StampFlag(), inputs.StampedWithinFlag(), inputs.ReferenceFlag(),
		},
		Run: runInspect,
	}.Build()
}

// inspector reads a bundle more than once, from path.
type inspector struct {
	*cmdutil.Call
	path string
	report.Inspection
}

func runInspect(c *cmdutil.Call) error {
	if c.IsSet("event") && c.IsSet("copy") {
		return c.UsageError("give either --event or --copy")
	}
	if err := inputs.CheckFlags(c); err != nil {
		return err
	}
	in := &inspector{Call: c, Inspection: report.Inspection{Bundle: c.Args().First()}}
	cleanUp, err := in.findBundle()
	if err != nil {
		return fmt.Errorf("%s: %w", in.Bundle, err)
	}
	defer cleanUp()
	if inputs.IsShipment(c, in.path) {
		return inspectShipment(c, in.Bundle, in.path)
	}

	evidence, err := in.verify()
	outcome := c.Judge(err)
	in.Verified = err == nil
	in.Faults = outcome.Faults
	in.Error = outcome.Error
	if in.Verified {
		err = in.showVerified(evidence)
	} else {
		err = in.showUnverified()
	}
	if c.Ctx().Err() != nil {
		return context.Canceled
	}
	if in.Error != nil {
		c.Warn("%s", *in.Error)
	}
	if err != nil {
		c.Warn("%s: %v", in.Bundle, err)
		c.Raise(cmdutil.ExitUnchecked)
		in.Error = cmp.Or(in.Error, new(err.Error()))
	}
	c.Result(in.Inspection, in.WriteText)
	return nil
}

// findBundle sets path. A pipe is first copied to a temporary file.
func (in *inspector) findBundle() (cleanUp func(), err error) {
	if !inputs.IsStream(in.Bundle) {
		in.path = in.Bundle
		src, err := inputs.OpenBundle(in.Call, in.path)
		if err != nil {
			return nil, err
		}
		return func() {}, src.Close()
	}
	spool, err := os.CreateTemp("", cmdutil.Name)
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	in.path = spool.Name()
	cleanUp = func() { os.Remove(in.path) }
	stream := in.OpenInput(in.Bundle)
	defer stream.Close()
	if err := copyBundle(spool, stream); err != nil {
		spool.Close() // Windows removes no open file
		cleanUp()
		return nil, err
	}
	return cleanUp, nil
}

// copyBundle stops where the stream ceases to be a bundle, since it may never
// end. The copy then has the same fault.
func copyBundle(to io.Writer, stream io.Reader) error {
	src := bundle.NewReader(io.TeeReader(io.LimitReader(stream, wire.MaxBundleBytes), to))
	defer src.Close()
	for {
		_, _, err := src.Next()
		if err == io.EOF || wire.IsVerdict(err) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (in *inspector) verify() (*verify.Evidence, error) {
	k, err := inputs.NewChecker(in.Call, inputs.Operand{Name: in.Bundle})
	if err != nil {
		return nil, err
	}
	options, err := k.OptionsFor(in.Bundle)
	if err != nil {
		return nil, err
	}
	evidence, err := k.Verify(in.Ctx(), in.path, options)
	if err == nil {
		k.TellOfStamps(in.Bundle, evidence)
	}
	return evidence, err
}

func (in *inspector) peek(query peek.Query) (*peek.Bundle, error) {
	src, err := inputs.OpenBundle(in.Call, in.path)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	return peek.Read(in.Ctx(), src, query)
}

func (in *inspector) showUnverified() error {
	found, err := in.peek(peek.Query{Event: in.String("event"), Copies: in.IsSet("copy")})
	if err != nil {
		in.Unread = []string{"the manifest, and so all else: " + err.Error()}
		return nil
	}
	in.Unread = found.Unread
	in.Events = found.Events
	switch {
	case in.IsSet("copy"):
		in.Lineage = report.UnverifiedLineageOf(found, in.String("copy"))
	case !in.IsSet("event"):
		in.Agreement = report.GlanceAtUnverified(found)
	}
	return in.checkFound()
}

func (in *inspector) showVerified(evidence *verify.Evidence) error {
	in.Dating = report.DatingOf(evidence)
	if in.IsSet("event") {
		return in.showVerifiedEvents(evidence)
	}
	measured, err := metrics.Measure(evidence, time.Time{})
	if err != nil {
		return err
	}
	if in.IsSet("copy") {
		in.Lineage = report.LineageOf(measured, in.String("copy"))
	} else {
		in.Agreement = report.GlanceAt(measured)
	}
	return in.checkFound()
}

func (in *inspector) showVerifiedEvents(evidence *verify.Evidence) error {
	src, err := inputs.OpenBundle(in.Call, in.path)
	if err != nil {
		return err
	}
	defer src.Close()
	in.Events, err = peek.VerifiedEvents(in.Ctx(), src, evidence, in.String("event"))
	if err != nil {
		return err
	}
	return in.checkFound()
}

func (in *inspector) checkFound() error {
	switch {
	case in.IsSet("event") && len(in.Events) == 0:
		return fmt.Errorf("no report has the event id %q; `metrics --csv copies` lists the writes", in.String("event"))
	case in.IsSet("copy") && in.Lineage == nil:
		return fmt.Errorf("no copy has the id %q; `metrics --csv copies` lists them", in.String("copy"))
	}
	return nil
}
