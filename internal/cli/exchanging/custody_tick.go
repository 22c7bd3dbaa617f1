package exchanging

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func custodyTickCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "tick",
		Usage:    "delete expired copies and sign today's checkpoints, without the network",
		Operands: "FOLDER",
		About: "It deletes a copy only once its deadline has come, which is too late to be sure of a\n" +
			"clean audit: `custody run` deletes in time. FOLDER may be a workspace.",
		Examples: []string{"custody tick deal" + custodyIdentity},
	}, func(k keeper) error {
		isQuiet := true
		tick := func(place custody.Place, executor *custody.Executor) error {
			changed, err := executor.Tick()
			k.printCopies(place, changed...)
			isQuiet = isQuiet && len(changed) == 0 && err == nil
			return errors.Join(err, k.warnOfUnknownFiles(place, executor))
		}
		sweep := func(place custody.Place, refusal error) error {
			isQuiet = false
			return k.sweeping(place, refusal)
		}
		err := k.visitAll(visit{use: tick, refused: sweep, degraded: cmdutil.ExitFlagged})
		if isQuiet && err == nil {
			k.Warn("nothing was due")
		}
		return err
	})
}

// warnOfUnknownFiles warns of each file that the journal does not know, since no deadline will delete it.
func (k keeper) warnOfUnknownFiles(place custody.Place, executor *custody.Executor) error {
	status, err := executor.Status()
	for _, name := range status.UnknownFiles {
		k.Warn("the journal in %s does not know %s, so only `custody purge` deletes it", place.Dir(), name)
	}
	return err
}

// sweeping deletes the copies that are due from a folder that cannot be opened.
func (k keeper) sweeping(place custody.Place, refusal error) error {
	swept, err := k.Sweep(k.Ctx(), place)
	k.tellDeleted(swept)
	if len(swept.Undated) > 0 {
		k.Warn("no deadline can be read for %s; `%s custody purge %s` deletes what is left",
			strings.Join(swept.Undated, ", "), cmdutil.Name, place.Agreement)
	}
	return errors.Join(refusal, err)
}

func custodyFlushCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "flush",
		Usage:    "tick, then send every report that waits",
		Operands: "FOLDER",
		About:    "The acknowledgements go into FOLDER/kept.jsonl, for `verify --kept`. FOLDER may be a workspace.",
		Examples: []string{"custody flush deal" + custodyIdentity},
	}, func(k keeper) error {
		isQuiet := true
		acknowledged := func(acknowledgement agent.Acknowledgement) {
			isQuiet = false
			printAcknowledgement(k.Call, acknowledgement)
		}
		flusher := custody.Flusher{Timeout: k.Options.TakeTurns, Acknowledged: acknowledged}
		flush := func(_ custody.Place, executor *custody.Executor) error {
			err := flusher.Flush(k.Ctx(), executor)
			isQuiet = isQuiet && err == nil
			return err
		}
		flushBare := func(place custody.Place) error {
			err := flusher.FlushAgreement(k.Ctx(), k.Keeper, place.Agreement)
			isQuiet = isQuiet && err == nil
			return err
		}
		all := visit{use: flush, bare: flushBare, refused: k.sweeping, degraded: cmdutil.ExitFlagged}
		if err := k.visitAll(all); err != nil {
			return err
		}
		if isQuiet {
			k.Warn("no report was waiting")
		}
		return flusher.Outage()
	})
}
