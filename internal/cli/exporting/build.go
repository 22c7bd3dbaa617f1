// Package exporting has the commands with which a provider makes bundles.
package exporting

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/keys"
)

func BuildCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "build",
		Usage: "export an agreement from a provider's store as a signed bundle",
		About: "The bundle passes through the verifier as it is written, so evidence that an\n" +
			"auditor would refuse leaves no file. The service may keep running,\nif a SQLite store is in WAL mode.",
		Examples: []string{
			"build --store store.db --key service.pem --agreement agreement-1 --out march.odexa.tar.zst",
			"build --store store.db --key service.pem --all --out outbox",
			"build --store postgres://exporter@db.internal/odexa --key service.pem --all --out outbox",
		},
		Flags: []cli.Flag{
			cmdutil.PathOrURLFlag("store", "the provider's store, a SQLite `DB` or a postgres:// URL"),
			cmdutil.KeyFlag("the service's private `KEY`"),
			cmdutil.TextFlag("agreement", "the `ID` of the agreement to export"),
			cmdutil.SwitchFlag("all", "export every agreement, into the folder --out"),
			cmdutil.TextFlag("active-since",
				"with --all, only agreements that have a row from this `TIME` on, "+
					"or whose use window and report deadline had not passed by then; none is no error"),
			cmdutil.PathFlag("out", "the `FILE` to write, or with --all the folder"),
			cmdutil.TextFlag("at", "the snapshot's `TIME`, instead of now"),
			inputs.ProfileFlag(), cmdutil.SwitchFlag("dry-run", "check everything, and write nothing"),
			cmdutil.ForceFlag(), inputs.ReferenceFlag(),
		},
		Required: []string{"store", "key"},
		Run:      runBuild,
	}.Build()
}

func exportOptions(c *cmdutil.Call) (options bundle.ExportOptions, err error) {
	switch {
	case c.Bool("all") == c.IsSet("agreement"):
		return options, c.UsageError("give either --agreement or --all")
	case c.IsSet("active-since") && !c.Bool("all"):
		return options, c.UsageError("--active-since goes with --all")
	case !c.IsSet("out") && !c.Bool("dry-run"):
		return options, c.Require("out")
	}
	if err := errors.Join(inputs.CheckProfileFlag(c),
		c.CheckOutput("out", c.String("store"), c.String("key"))); err != nil {
		return options, err
	}
	options.Profile = c.String("profile")
	options.ReferenceCrypto = c.Bool("reference-crypto")
	options.Out = c.String("out")
	options.Replace = c.Bool("force")
	options.DryRun = c.Bool("dry-run")
	options.At, err = c.TimeValue("at")
	if err != nil {
		return options, err
	}
	options.ActiveSince, err = c.TimeValue("active-since")
	return options, err
}

func runBuild(c *cmdutil.Call) error {
	options, err := exportOptions(c)
	if err != nil {
		return err
	}
	key, err := keys.Open(c.Ctx(), c.String("key"))
	if err != nil {
		return err
	}
	store, err := inputs.OpenStore(c)
	if err != nil {
		return err
	}
	defer store.Close()
	if wire.InFuture(options.At) {
		c.Warn("warning: --at is in the future; an archive refuses such a snapshot, " +
			"and rows added before then will look omitted")
	}
	printer := &buildPrinter{Call: c, tally: c.NewTally("agreement")}
	if !c.Bool("all") {
		return printer.print(store.Export(c.Ctx(), c.String("agreement"), key, options))
	}
	inactive := 0
	err = store.ExportAll(c.Ctx(), key, options, func(exported bundle.Exported, err error) error {
		if errors.Is(err, bundle.ErrInactive) {
			inactive++
			printer.tally.Count("left out")
			return nil
		}
		return printer.print(exported, err)
	})
	if err != nil {
		return err
	}
	if inactive > 0 {
		c.Warn("left out %s not active since %s", text.Count(inactive, "agreement"),
			options.ActiveSince.Format(time.RFC3339))
	}
	printer.tally.Finish()
	return nil
}

type buildResult struct {
	AgreementID string     `json:"agreement_id"`
	Bundle      *string    `json:"bundle"` // null unless a file was written
	SnapshotID  *string    `json:"snapshot_id"`
	Profile     *string    `json:"profile"`
	SnapshotAt  *wire.Time `json:"snapshot_at"`
	Reports     *int       `json:"reports"`
	cmdutil.Failure
}

type buildPrinter struct {
	*cmdutil.Call
	tally *cmdutil.Tally
}

func (p *buildPrinter) print(exported bundle.Exported, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	name := fmt.Sprintf("agreement %q", exported.AgreementID)
	result := buildResult{AgreementID: exported.AgreementID, Failure: p.Judge(cmdutil.OfferForce(err))}
	switch {
	case err == nil:
		p.printBuilt(name, result, exported)
	case result.Error != nil:
		p.tally.Count("not built")
		p.tally.Fail(name, *result.Error)
		p.Result(result, func(io.Writer) {})
	default:
		p.tally.Count("refused")
		listFaults := p.tally.NoteFaults(name, result.Faults)
		p.Result(result, func(w io.Writer) {
			fmt.Fprintf(w, "FAIL %s: %s, so nothing was written\n", name, text.Count(len(result.Faults), "fault"))
			listFaults(w)
		})
	}
	return nil
}

func (p *buildPrinter) printBuilt(name string, result buildResult, exported bundle.Exported) {
	result.SnapshotID = &exported.SnapshotID
	result.Profile = &exported.ManifestProfile
	result.SnapshotAt = new(wire.TimeOf(exported.SnapshotAt))
	result.Reports = &exported.Reports
	outcome, did := "would be built", "would build"
	if exported.Path != "" {
		result.Bundle = &exported.Path
		outcome, did = "built", "built "+text.Plain(exported.Path)+":"
	}
	p.tally.Count(outcome)
	if exported.Warning != "" {
		p.tally.Warn(name, exported.Warning)
	}
	p.Result(result, func(w io.Writer) {
		fmt.Fprintf(w, "%s %s %s, %s, at %s\n  snapshot %s\n",
			did, exported.Profile, name, text.Count(exported.Reports, "report"), result.SnapshotAt, exported.SnapshotID)
	})
}
