package auditing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/peek"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func InspectCommand() *cli.Command {
	return frame.Command{
		Name:     "inspect",
		Usage:    "show an agreement at a glance, one decoded event, or a copy's lineage",
		Operands: "BUNDLE",
		About:    "The bundle is verified first. If it fails (exit 1) or there is no trust file (exit 2),\nwhat it says of itself is still shown, marked as unverified.",
		Examples: []string{"inspect march.odexa.tar.zst", "inspect march.odexa.tar.zst --copy cache"},
		Flags: []cli.Flag{
			frame.TrustFlag(), frame.TextFlag("event", "decode the report with this event `ID`, and its intake"),
			frame.TextFlag("copy", "draw the lineage of the copy with this `ID`, or made by this event"), inputs.ReferenceFlag(),
		},
		Run: runInspect,
	}.Build()
}

// inspector reads a bundle more than once, from path.
type inspector struct {
	*frame.Call
	path string
	report.Inspection
}

func runInspect(c *frame.Call) error {
	if c.IsSet("event") && c.IsSet("copy") {
		return c.UsageError("give either --event or --copy")
	}
	in := &inspector{Call: c, Inspection: report.Inspection{Bundle: c.Args().First()}}
	cleanUp, err := in.findBundle()
	if err != nil {
		return fmt.Errorf("%s: %w", in.Bundle, err)
	}
	defer cleanUp()

	var evidence *verify.Evidence
	k, err := inputs.NewChecker(c)
	if err == nil {
		evidence, err = k.Verify(c.Ctx(), in.path, k.VerifyOptions())
	}
	outcome := c.Judge(err)
	in.Verified, in.Faults, in.Error = err == nil, outcome.Faults, outcome.Error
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
		c.Raise(frame.ExitUnchecked)
		in.Error = cmp.Or(in.Error, new(err.Error()))
	}
	c.Result(in.Inspection, in.WriteText)
	return nil
}

// findBundle sets path. A pipe is first copied to a temporary file.
func (in *inspector) findBundle() (cleanUp func(), err error) {
	in.path = in.Bundle
	input := in.Stdin
	if in.Bundle != frame.StdinName {
		if info, err := os.Stat(in.path); err != nil || info.IsDir() || info.Mode().IsRegular() {
			src, err := inputs.OpenBundle(in.Call, in.path)
			if err != nil {
				return nil, err
			}
			return func() {}, src.Close()
		}
		pipe, err := os.Open(in.path)
		if err != nil {
			return nil, err
		}
		defer pipe.Close()
		input = pipe
	}
	spool, err := os.CreateTemp("", frame.Name)
	if err != nil {
		return nil, err
	}
	in.path, cleanUp = spool.Name(), func() { spool.Close(); os.Remove(spool.Name()) }
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(spool, io.LimitReader(input, wire.MaxBundleBytes))
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-in.Ctx().Done():
		err = context.Canceled
	}
	if err != nil {
		cleanUp()
	}
	return cleanUp, err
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
	switch in.Unread, in.Events = found.Unread, found.Events; {
	case in.IsSet("copy"):
		in.Lineage = report.UnverifiedLineageOf(found, in.String("copy"))
	case !in.IsSet("event"):
		in.Agreement = report.GlanceAtUnverified(found)
	}
	return in.checkFound()
}

func (in *inspector) showVerified(evidence *verify.Evidence) error {
	if in.IsSet("event") {
		return cmp.Or(in.readVerifiedEvents(evidence), in.checkFound())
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

// readVerifiedEvents reads the bundle again, since evidence keeps no record's
// bytes, and holds what it finds against the digests that were verified.
func (in *inspector) readVerifiedEvents(evidence *verify.Evidence) error {
	reports, query := sealed.Open(evidence).Reports, peek.Query{Event: in.String("event")}
	verified := map[[2]wire.Digest]bool{}
	for position := range reports.Len() {
		if r := reports.At(position); string(r.EventID()) == query.Event {
			member, _ := wire.Reports.Locate(position)
			query.Members, verified[[2]wire.Digest{r.Digest, r.IntakeDigest}] = append(query.Members, member), true
		}
	}
	if len(verified) == 0 {
		return nil
	}
	found, err := in.peek(query)
	if err != nil {
		return err
	}
	if len(found.Events) == 0 || slices.ContainsFunc(found.Events, func(e peek.Event) bool {
		return e.Intake == nil || !verified[[2]wire.Digest{e.Report.Digest, e.Intake.Digest}]
	}) {
		return errors.New("the bundle changed while it was being read; try again")
	}
	in.Events = found.Events
	return nil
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
