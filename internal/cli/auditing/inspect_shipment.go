package auditing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// shipmentInspection is what `inspect` prints of a shipment.
type shipmentInspection struct {
	archivereport.Shipment
	// Verified says that the trust file accepts the statement. If not, all else is only what the file says.
	Verified bool              `json:"verified"`
	Says     *verify.Statement `json:"says,omitzero"`
	Holds    []shippedRow      `json:"holds"`
}

type shippedRow struct {
	Folder      string      `json:"folder"`
	AgreementID string      `json:"agreement_id"`
	SnapshotID  string      `json:"snapshot_id"`
	BaseID      string      `json:"base_id,omitzero"`
	Result      string      `json:"result"`
	Faults      wire.Faults `json:"faults,omitzero"`
}

func (in *shipmentInspection) add(shipped verify.Shipped, result string, faults wire.Faults) {
	in.Holds = append(in.Holds,
		shippedRow{shipped.Folder, shipped.AgreementID, shipped.SnapshotID, shipped.BaseID, result, faults})
}

func inspectShipment(c *cmdutil.Call, name, path string) error {
	if c.IsSet("event") || c.IsSet("copy") {
		return c.UsageError("--event and --copy need a whole snapshot; `import` the shipment, and `export` that")
	}
	in := &shipmentInspection{Shipment: archivereport.Shipment{Name: name}}
	err := in.verify(c, path)
	if in.Verified = in.Statement != nil; !in.Verified {
		in.peek(c, path)
	}
	if c.Ctx().Err() != nil {
		return context.Canceled
	}
	printing.Conclude(c, &in.Shipment, err)
	c.Result(in, in.writeText)
	return nil
}

func (in *shipmentInspection) verify(c *cmdutil.Call, path string) error {
	k, err := inputs.NewChecker(c)
	if err != nil {
		return err
	}
	src, err := k.Open(path)
	if err != nil {
		return err
	}
	defer src.Close()
	each := func(shipped verify.Shipped, _ *verify.Evidence, err error) error {
		in.Counts.Add(err)
		faults, isInvalid := errors.AsType[wire.Faults](err)
		switch {
		case err == nil:
			in.add(shipped, "valid", nil)
		case isInvalid:
			in.add(shipped, "invalid", faults)
		case errors.Is(err, verify.ErrNeedsBase):
			in.add(shipped, "needs_base", nil)
		default:
			return err
		}
		return nil
	}
	in.Statement, err = verify.Shipment(c.Ctx(), src, k.Trusted, k.Options, each)
	return err
}

// peek reads what it can, and checks nothing. The verification has named whatever stops it.
func (in *shipmentInspection) peek(c *cmdutil.Call, path string) {
	src, err := inputs.OpenBundle(c, path)
	if err != nil {
		return
	}
	defer src.Close()
	reader, err := shipment.Open(src)
	if err != nil {
		return
	}
	in.Says = new(shipment.Describe(reader.Statement))
	reader.ReadAuthority()
	reader.Each(c.Ctx(), func(_ context.Context, part *shipment.Part) func() error {
		return func() error {
			in.add(part.Describe(), "unverified", nil)
			return nil
		}
	})
}

func (in *shipmentInspection) writeText(w io.Writer) {
	in.WriteText(w)
	if s := in.Says; s != nil {
		fmt.Fprintf(w, "UNVERIFIED: it says that it is shipment %d of service %q of %s, at %s, with %s unexported\n",
			s.Sequence, s.ServiceID, s.Origin, s.ShippedAt.Format(time.RFC3339), text.Count(len(s.Unexported), "agreement"))
	}
	for _, row := range in.Holds {
		fmt.Fprintf(w, "%s: agreement %q, %s\n  snapshot %s\n", text.Plain(row.Folder), row.AgreementID,
			strings.ReplaceAll(row.Result, "_", " its "), row.SnapshotID)
		if row.BaseID != "" {
			fmt.Fprintf(w, "  base %s\n", row.BaseID)
		}
		report.Faults(w, row.Faults)
	}
}
