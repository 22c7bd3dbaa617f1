package auditing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/stamp"
)

func StampCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "stamp",
		Usage:    "have a timestamp authority attest that bundles exist now",
		Operands: "BUNDLE...",
		About: "It verifies the bundles, sends one digest for all that are valid, and writes\nBUNDLE.ers beside each. A stamp that is already there is never replaced.\n" +
			"Pin the authority first, with `trust tsa`.",
		Examples: []string{"stamp inbox --tsa http://tsa.example"},
		Flags:    append([]cli.Flag{cmdutil.TrustFlag(), inputs.ReferenceFlag()}, inputs.TSAFlags()...),
		Run:      runStamp,
	}.Build()
}

// stamping is what becomes of one bundle, and its line of output.
type stamping struct {
	Bundle     string     `json:"bundle"`
	SnapshotID *string    `json:"snapshot_id"`
	Stamp      *string    `json:"stamp"` // the file
	StampedAt  *time.Time `json:"stamped_at"`
	StampedBy  *string    `json:"stamped_by"`
	Written    bool       `json:"written"`
	cmdutil.Failure

	manifest []byte // nil unless the bundle needs a stamp
	err      error
}

func runStamp(c *cmdutil.Call) error {
	authority, err := inputs.TSA(c)
	if err != nil {
		return err
	}
	operands, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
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
	if err := stampTogether(k, authority, bundles); err != nil {
		return err
	}
	tally := c.NewTally("bundle")
	for _, bundle := range bundles {
		bundle.print(c, tally)
	}
	tally.Finish()
	return nil
}

// examineEach takes a bundle that is named twice once.
func examineEach(k *inputs.Checker, operands []inputs.Operand) ([]*stamping, error) {
	var bundles []*stamping
	named := map[string]bool{}
	const cost, budget = 0, 1 // the checker bounds the memory
	err := parallel.Ordered(k.Ctx(), budget, func(ctx context.Context, queue *parallel.Queue) error {
		for _, operand := range operands {
			if named[operand.Name] {
				continue
			}
			named[operand.Name] = true
			bundle := &stamping{Bundle: operand.Name, err: operand.Err}
			bundles = append(bundles, bundle)
			err := queue.Go(cost, func() func() error {
				if bundle.err == nil {
					bundle.err = bundle.examine(ctx, k)
				}
				return ctx.Err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return bundles, err
}

// examine verifies the bundle, with any stamp that it has.
func (s *stamping) examine(ctx context.Context, k *inputs.Checker) error {
	if inputs.IsStream(s.Bundle) {
		return errors.New("a stamp lies beside its bundle, so save the bundle to a file first")
	}
	evidence, err := k.Check(ctx, s.Bundle)
	if err != nil {
		return err
	}
	s.SnapshotID = new(evidence.SnapshotID())
	dating := evidence.Dating()
	switch {
	case len(dating.PassedOver) > 0:
		return fmt.Errorf("its stamp %s is not trusted, and is never replaced: %s; pin its authority, or move it away and keep it",
			inputs.StampPath(s.Bundle), dating.PassedOver[0].Reason)
	case !dating.StampedAt.IsZero():
		s.setStamp(dating.StampedAt, dating.StampedBy)
	default:
		s.manifest = evidence.Manifest()
	}
	return nil
}

func (s *stamping) setStamp(at time.Time, authority string) {
	s.Stamp = new(inputs.StampPath(s.Bundle))
	s.StampedAt = &at
	s.StampedBy = &authority
}

// stampTogether makes one request, if any bundle needs a stamp. It notes a
// failure on each of those, and returns only an interrupt.
func stampTogether(k *inputs.Checker, authority stamp.Authority, bundles []*stamping) error {
	var waiting []*stamping
	var manifests [][]byte
	for _, bundle := range bundles {
		if bundle.manifest != nil {
			waiting = append(waiting, bundle)
			manifests = append(manifests, bundle.manifest)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	batch, failure := stamp.Manifests(k.Ctx(), authority, k.Trusted, manifests)
	for i, bundle := range waiting {
		if err := k.Ctx().Err(); err != nil {
			return err
		}
		bundle.err = failure
		if failure == nil {
			bundle.err = bundle.save(batch, i)
		}
	}
	return nil
}

func (s *stamping) save(batch *stamp.Batch, index int) error {
	record, err := batch.Record(index)
	if err != nil {
		return err
	}
	if err := files.WriteBytes(inputs.StampPath(s.Bundle), files.Mode{}, record); err != nil {
		return err
	}
	s.setStamp(batch.At, batch.Authority)
	s.Written = true
	return nil
}

func (s *stamping) print(c *cmdutil.Call, tally *cmdutil.Tally) {
	s.Failure = c.Judge(s.err)
	switch {
	case len(s.Faults) > 0:
		listFaults := tally.NoteFaults(s.Bundle, s.Faults)
		c.Result(s, func(w io.Writer) {
			fmt.Fprintf(w, "%s %s: %s, so not stamped\n", report.Paint(w, report.Bad, "FAIL"), text.Plain(s.Bundle), text.Count(len(s.Faults), "fault"))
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
