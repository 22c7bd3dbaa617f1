package archiving

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func archiveStampCommand() *cli.Command {
	return archiveSubcommand(cmdutil.Command{
		Name:  "stamp",
		Usage: "have a timestamp authority attest the snapshots that have no trusted stamp, or renew the stamps",
		About: "It makes one request, which holds one digest, and none if there is nothing to stamp.\n" +
			"Pin the authority first, with `trust tsa`. Renew with another authority than the one\n" +
			"that stamped: a stamp then keeps its date if that one's key is stolen later.",
		Examples: []string{
			"archive stamp --archive evidence.db --tsa http://tsa.example",
			"archive stamp --archive evidence.db --renew --tsa http://other-tsa.example",
		},
		Flags: append([]cli.Flag{
			cmdutil.TrustFlag(), cmdutil.SwitchFlag("renew", "renew every stamp that the archive has, and make no new one"),
		}, inputs.TSAFlags()...),
		Run: runArchiveStamp,
	})
}

func runArchiveStamp(c *cmdutil.Call) error {
	authority, err := inputs.TSA(c)
	if err != nil {
		return err
	}
	roots, err := c.Roots()
	if err != nil {
		return err
	}
	decisions, err := inputs.ReadDiscards(c)
	if err != nil {
		return err
	}
	db, err := archive.OpenOrCreate(c.Ctx(), c.String("archive"))
	if err != nil {
		return err
	}
	defer db.Close()
	db = db.WithDecisions(decisions)
	if c.Bool("renew") {
		renewed, damage := db.Renew(c.Ctx(), authority, roots)
		if renewed != nil {
			printRenewed(c, renewed)
		}
		return damage
	}
	stamped, damage := db.Stamp(c.Ctx(), authority, roots)
	if stamped == nil {
		return damage
	}
	if stamped.Upgraded {
		tellOfUpgrade(c, c.String("archive"))
	}
	printStamped(c, stamped)
	if stamped.Left > 0 {
		c.Warn("warning: one request covers at most a million snapshots; run this again for the other %s",
			text.Number(stamped.Left))
	}
	return damage
}

func printStamped(c *cmdutil.Call, stamped *types.Stamped) {
	result := struct {
		Stamped   int        `json:"stamped"`
		Already   int        `json:"already"`
		Left      int        `json:"left"`
		StampedAt *time.Time `json:"stamped_at"`
		StampedBy *string    `json:"stamped_by"`
	}{Stamped: stamped.Stamped, Already: stamped.Already, Left: stamped.Left}
	if stamped.Stamped == 0 {
		c.Resultf(result, "nothing to stamp: %s had a trusted stamp", text.Count(stamped.Already, "snapshot"))
		return
	}
	result.StampedAt, result.StampedBy = &stamped.At, &stamped.Authority
	c.Resultf(result, "stamped %s at %s by %s; %s had a trusted stamp",
		text.Count(stamped.Stamped, "snapshot"), stamped.At.Format(time.RFC3339),
		stamped.Authority, text.Number(stamped.Already))
}

func printRenewed(c *cmdutil.Call, renewed *types.Renewed) {
	if renewed.Upgraded {
		tellOfUpgrade(c, c.String("archive"))
	}
	result := struct {
		Renewed   int        `json:"renewed"`
		Left      int        `json:"left"`
		RenewedAt *time.Time `json:"renewed_at"`
		RenewedBy *string    `json:"renewed_by"`
	}{Renewed: renewed.Chains, Left: renewed.Left}
	switch {
	case renewed.Chains > 0:
		result.RenewedAt, result.RenewedBy = &renewed.At, &renewed.Authority
		c.Resultf(result, "renewed %s of timestamps at %s by %s",
			text.Count(renewed.Chains, "chain"), renewed.At.Format(time.RFC3339), renewed.Authority)
	case renewed.Left > 0:
		c.Resultf(result, "nothing was renewed")
	default:
		c.Resultf(result, "nothing to renew: the archive has no stamp")
	}
	if renewed.Left > 0 {
		c.Warn("%s could not be renewed; the first %s", text.Count(renewed.Left, "chain"), renewed.Reason)
		c.Raise(cmdutil.ExitUnchecked)
	}
}
