package exchanging

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// ending ends copies unless it has been interrupted, and then sends their reports.
func (k keeper) ending(end func(*custody.Executor) ([]custody.Copy, error)) visit {
	return visit{use: func(place custody.Place, executor *custody.Executor) error {
		if err := k.Ctx().Err(); err != nil {
			return err
		}
		ended, err := end(executor)
		k.printCopies(place, ended...)
		if len(ended) > 0 && !errors.Is(executor.DegradedCause(), custody.ErrUnsigned) {
			sendAfterChange(k.Call, executor, k.Options.TakeTurns)
		}
		return err
	}}
}

// endingOne is ending for the copy that is the second operand.
func (k keeper) endingOne(end func(*custody.Executor, string) (custody.Copy, error)) visit {
	return k.ending(func(executor *custody.Executor) ([]custody.Copy, error) {
		ended, err := end(executor, k.Args().Get(1))
		if err != nil {
			return nil, err
		}
		return []custody.Copy{ended}, nil
	})
}

// purging deletes the copies named, or else all, from a folder that is refused.
func (k keeper) purging(ids ...string) func(custody.Place, error) error {
	return func(place custody.Place, refusal error) error {
		swept, err := k.Purge(k.Ctx(), place, ids...)
		if len(swept.Deleted) == 0 {
			return errors.Join(refusal, err)
		}
		k.Warn("%v", refusal)
		k.tellDeleted(swept)
		return err
	}
}

// sweeping keeps the deadlines of a folder that is refused.
func (k keeper) sweeping(place custody.Place, refusal error) error {
	swept, err := k.Sweep(k.Ctx(), place)
	k.tellDeleted(swept)
	if len(swept.Undated) > 0 {
		k.Warn("no deadline can be read for %s; `%s custody purge %s` deletes what is left", strings.Join(swept.Undated, ", "), frame.Name, place.Agreement)
	}
	return errors.Join(refusal, err)
}

func (k keeper) tellDeleted(swept custody.Swept) {
	for _, id := range swept.Deleted {
		k.Warn("deleted copy %s, with no end report", id)
		k.Raise(frame.ExitFlagged)
	}
}

func custodyReleaseCommand() *cli.Command {
	return asKeeper(frame.Command{
		Name:     "release",
		Usage:    "delete a copy, and report its end",
		Operands: "FOLDER COPY",
		About:    "Its children stay. Releasing a copy again does nothing. If FOLDER is a workspace, COPY is\na URL, and all its copies go.",
		Examples: []string{"custody release deal $COPY" + custodyIdentity},
	}, func(k keeper) error {
		if k.inWorkspace {
			all := k.ending((*custody.Executor).ReleaseAll)
			all.refused = k.purging()
			return k.visitURL(all)
		}
		one := k.endingOne((*custody.Executor).Release)
		one.refused = k.purging(k.Args().Get(1))
		return k.visit(k.place(), one)
	})
}

func custodySettleCommand() *cli.Command {
	return asKeeper(frame.Command{
		Name:     "settle",
		Usage:    "delete what is left of an uncertain copy, so that it blocks no new one",
		Operands: "FOLDER COPY",
		About:    "An end is reported only if the copy's bytes are all there to delete. Otherwise nothing\nis reported, and an auditor sees no end for it. Bytes that were moved or linked elsewhere\nare yours to delete. `custody status` shows what is uncertain.",
		Examples: []string{"custody settle deal $COPY" + custodyIdentity},
	}, func(k keeper) error {
		if err := refuseWorkspace(k.Call); err != nil {
			return err
		}
		return k.visit(k.place(), k.endingOne((*custody.Executor).Settle))
	})
}

func custodyPurgeCommand() *cli.Command {
	return asKeeper(frame.Command{
		Name:     "purge",
		Usage:    "delete every copy of one agreement now, even with a damaged journal",
		Operands: "FOLDER",
		About:    "It reports each end that the journal allows, and exits 3 if a copy went without one.",
		Examples: []string{"custody purge deal" + custodyIdentity},
	}, func(k keeper) error {
		if err := refuseWorkspace(k.Call); err != nil {
			return err
		}
		all := k.ending((*custody.Executor).ReleaseAll)
		all.refused = func(custody.Place, error) error { return nil }
		if err := k.visit(k.place(), all); err != nil {
			return err
		}
		swept, err := k.Purge(k.Ctx(), k.place())
		k.tellDeleted(swept)
		return err
	})
}

func custodyTickCommand() *cli.Command {
	return asKeeper(frame.Command{
		Name:     "tick",
		Usage:    "delete expired copies and sign today's checkpoints, without the network",
		Operands: "FOLDER",
		About:    "It deletes a copy only once its deadline has come, which is too late to be sure of a\nclean audit: `custody run` deletes in time. FOLDER may be a workspace.",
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
		err := k.visitAll(visit{use: tick, refused: sweep, degraded: frame.ExitFlagged})
		if isQuiet && err == nil {
			k.Warn("nothing was due")
		}
		return err
	})
}

// warnOfUnknownFiles keeps a copy that no deadline will delete from passing in silence.
func (k keeper) warnOfUnknownFiles(place custody.Place, executor *custody.Executor) error {
	status, err := executor.Status()
	for _, name := range status.UnknownFiles {
		k.Warn("the journal in %s does not know %s, so only `custody purge` deletes it", place.Dir(), name)
	}
	return err
}

func custodyFlushCommand() *cli.Command {
	return asKeeper(frame.Command{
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
		// To wait for a silent service once a folder would hold up the deletions in the rest.
		var outage error
		flush := func(_ custody.Place, executor *custody.Executor) error {
			if outage != nil {
				_, err := executor.Tick()
				return err
			}
			err := executor.FlushAll(k.Ctx(), k.Options.TakeTurns, acknowledged)
			if errors.Is(err, context.DeadlineExceeded) || api.Delay(err) > 0 {
				outage = errors.New("the service is not answering, so the later folders were only ticked")
			}
			isQuiet = isQuiet && err == nil
			return err
		}
		if err := k.visitAll(visit{use: flush, refused: k.sweeping, degraded: frame.ExitFlagged}); err != nil {
			return err
		}
		if isQuiet {
			k.Warn("no report was waiting")
		}
		return outage
	})
}

// runStarted is the one result of `custody run`, printed once it is at work.
type runStarted struct {
	Dir string `json:"custody_dir"`
}

func custodyRunCommand() *cli.Command {
	return asKeeper(frame.Command{
		Name:     "run",
		Usage:    "make checkpoints, release copies in time and send reports, until interrupted",
		Operands: "FOLDER",
		About: "FOLDER may be a workspace, or an empty folder that is to become one. The other commands\n" +
			"work while it runs. It logs to standard error, and outlives an outage, a lost key and a\ndamaged folder. Have a supervisor restart it.",
		Examples: []string{"custody run deal" + custodyIdentity},
	}, func(k keeper) error {
		// A closed terminal or a rotated log must not stop the deletions.
		signal.Ignore(syscall.SIGHUP)
		log, folder, place := serverLog(k.Call), k.Args().First(), k.place()
		k.Options.Log, k.Options.MustExist, k.Client = log, false, watchAgent(k.Call, log)
		if k.inWorkspace || isEmptyFolder(folder) && !k.IsSet("dir") {
			k.Resultf(runStarted{folder}, "keeping the copies in %s", folder)
			return k.RunWorkspace(k.Ctx(), folder)
		}
		// A mistyped name must not pass for a folder with nothing due.
		if _, err := os.Stat(folder); err != nil && !place.Exists() {
			return fmt.Errorf("%w; name an agreement's folder or a workspace, or make an empty folder for a new workspace", err)
		}
		if !place.Exists() {
			if err := k.visit(place, visit{use: func(custody.Place, *custody.Executor) error { return nil }}); err != nil {
				return err
			}
		}
		k.Options.MustExist = true
		k.Resultf(runStarted{place.Dir()}, "keeping the copies in %s", place.Dir())
		k.Run(k.Ctx(), place)
		return nil
	})
}

func isEmptyFolder(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}
