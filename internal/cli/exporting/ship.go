package exporting

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ShipCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "ship",
		Usage: "export a night of a provider's store as one signed shipment",
		About: "The shipment holds only what the receiver lacks, and says that it is complete. All that is new\n" +
			"passes through the verifier. An agreement that fails is listed as unexported, and exits 1.\n" +
			"Keep the state from night to night, and one for each receiver.",
		Examples: []string{
			"ship --store store.db --key service.pem --state auditor.state --out outbox",
			"ship --store postgres://exporter@db.internal/odexa --key ssh-agent: --state auditor.state --out s3://acme-inbox/news",
		},
		Flags: []cli.Flag{
			cmdutil.PathOrURLFlag("store", "the provider's store, a SQLite `DB` or a postgres:// URL"),
			cmdutil.KeyFlag("the service's private `KEY`"),
			cmdutil.PathFlag("state", "the `FILE` that remembers what was shipped; without it, this is the first night"),
			cmdutil.PathOrURLFlag("out", "the `DIR` to write to, or s3://BUCKET/PREFIX"),
			cmdutil.TextFlag("at", "the shipment's `TIME`, instead of now"),
			cmdutil.TextFlag("origin", "the `ORIGIN` to ship for, if the key signs for several"),
			cmdutil.SwitchFlag("full", "start a new chain, with every agreement whole"),
			cmdutil.SwitchFlag("dry-run", "check everything, and write nothing"), inputs.ReferenceFlag(),
		},
		Required: []string{"store", "key", "state"},
		Run:      runShip,
	}.Build()
}

func shipOptions(c *cmdutil.Call) (options ship.Options, err error) {
	options = ship.Options{
		Store: c.String("store"), State: c.String("state"), Out: c.String("out"),
		Full: c.Bool("full"), DryRun: c.Bool("dry-run"), ReferenceCrypto: c.Bool("reference-crypto"),
	}
	if !options.DryRun {
		if err := c.Require("out"); err != nil {
			return options, err
		}
	}
	if err := errors.Join(c.CheckOutput("state", options.Store, c.String("key")), c.CheckOutput("out")); err != nil {
		return options, err
	}
	if c.IsSet("origin") {
		origin, err := c.OriginOf(c.String("origin"))
		if err != nil {
			return options, err
		}
		options.Origin = string(origin)
	}
	options.At, err = c.TimeValue("at")
	return options, err
}

type shipResult struct {
	Shipment *string `json:"shipment"` // null in a dry run
	verify.Statement
	Bytes         int64              `json:"bytes"`
	Settled       int                `json:"settled"`
	OtherServices int                `json:"other_services"`
	Refused       []refusedAgreement `json:"refused"`
}

type refusedAgreement struct {
	AgreementID string `json:"agreement_id"`
	Table       string `json:"table,omitzero"`
	Sequence    string `json:"sequence,omitzero"`
	cmdutil.Failure
}

func runShip(c *cmdutil.Call) error {
	options, err := shipOptions(c)
	if err != nil {
		return err
	}
	key, err := keys.Open(c.Ctx(), c.String("key"))
	if err != nil {
		return err
	}
	shipped, err := ship.Run(c.Ctx(), key, options)
	if err != nil {
		return err
	}
	warnOfShipment(c, shipped)
	result := shipResult{
		Statement: shipped.Statement, Bytes: shipped.Bytes, Settled: shipped.Settled, OtherServices: shipped.OtherServices,
	}
	if shipped.Path != "" {
		result.Shipment = &shipped.Path
	}
	for _, refused := range shipped.Refused {
		c.Raise(cmdutil.ExitFault)
		entry := refusedAgreement{AgreementID: refused.AgreementID, Table: refused.Table, Sequence: refused.Sequence}
		if faults, ok := errors.AsType[verify.Faults](refused.Err); ok {
			entry.Faults = faults
		} else {
			entry.Error = new(refused.Err.Error())
		}
		result.Refused = append(result.Refused, entry)
	}
	c.Result(result, result.writeText)
	return nil
}

func warnOfShipment(c *cmdutil.Call, shipped *ship.Result) {
	if shipped.NoState && !c.Bool("full") {
		c.Warn("warning: there is no state in %s, so this is the first night: a new chain, with every agreement whole",
			c.String("state"))
	}
	if shipped.Recovered != "" {
		c.Warn("published %s, which an earlier run had left behind", shipped.Recovered)
	}
	inputs.WarnOfStrays(c, shipped.Strays)
	if shipped.OtherServices > 0 {
		c.Warn("warning: left out %s of other origins or services; each needs its own key and state",
			text.Count(shipped.OtherServices, "agreement"))
	}
	warnOfSome(c, shipped.Rewritten, "the store has lost or changed rows that were shipped of %s, "+
		"so the receiver will find a fork or a rollback")
	warnOfSome(c, shipped.Vanished, "the store no longer has %s, which the receiver has")
	tally := c.NewTally("agreement")
	for _, id := range slices.Sorted(maps.Keys(shipped.Warnings)) {
		tally.Warn(fmt.Sprintf("agreement %q", id), shipped.Warnings[id])
	}
}

func warnOfSome(c *cmdutil.Call, ids []string, format string) {
	switch {
	case len(ids) == 1:
		c.Warn("warning: "+format, fmt.Sprintf("agreement %q", ids[0]))
	case len(ids) > 1:
		c.Warn("warning: "+format, fmt.Sprintf("agreement %q and %s", ids[0], text.Count(len(ids)-1, "other")))
	}
}

func (r shipResult) writeText(w io.Writer) {
	for _, refused := range r.Refused {
		row := ""
		if refused.Table != "" {
			row = "; see table " + refused.Table
		}
		if refused.Sequence != "" {
			row += ", sequence " + text.Plain(refused.Sequence)
		}
		fmt.Fprintf(w, "%s agreement %q: unexported%s\n", report.Paint(w, report.Bad, "FAIL"), refused.AgreementID, row)
		report.Faults(w, refused.Faults)
		if refused.Error != nil {
			text.WriteLines(w, "  ", text.Lines{*refused.Error})
		}
	}
	did := "would ship"
	if r.Shipment != nil {
		did = "shipped " + text.Plain(*r.Shipment) + ":"
	}
	fmt.Fprintf(w, "%s number %d, with %s in %s bytes; %s unexported, %s owed nothing\n", did, r.Sequence,
		text.Count(r.Snapshots, "snapshot"), text.Number(r.Bytes), text.Number(len(r.Refused)), text.Number(r.Settled))
	fmt.Fprintf(w, "  service %q of %s at %s\n  shipment %s\n", r.ServiceID, r.Origin, r.ShippedAt.Format(time.RFC3339), r.ShipmentID)
}
