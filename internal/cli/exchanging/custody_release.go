package exchanging

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// ending returns a visit that ends copies unless it has been interrupted, and then sends their reports.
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

// purging returns a function that deletes the copies named, or else all, from a folder that cannot be opened.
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

func (k keeper) tellDeleted(swept custody.Swept) {
	for _, id := range swept.Deleted {
		k.Warn("deleted copy %s, with no end report", id)
		k.Raise(cmdutil.ExitFlagged)
	}
}

func custodyReleaseCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "release",
		Usage:    "delete a copy, and report its end",
		Operands: "FOLDER COPY",
		About: "Its children stay. Releasing a copy again does nothing. If FOLDER is a workspace, COPY is\n" +
			"a URL, and all its copies go.",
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
	return asKeeper(cmdutil.Command{
		Name:     "settle",
		Usage:    "delete what is left of an uncertain copy, so that it blocks no new one",
		Operands: "FOLDER COPY",
		About: "An end is reported only if the copy's bytes are all there to delete. Otherwise nothing\n" +
			"is reported, and an auditor sees no end for it. Bytes that were moved or linked elsewhere\n" +
			"are yours to delete. `custody status` shows what is uncertain.",
		Examples: []string{"custody settle deal $COPY" + custodyIdentity},
	}, func(k keeper) error {
		if err := refuseWorkspace(k.Call); err != nil {
			return err
		}
		return k.visit(k.place(), k.endingOne((*custody.Executor).Settle))
	})
}

func custodyPurgeCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "purge",
		Usage:    "delete every copy of an agreement or a workspace now, even with a damaged journal",
		Operands: "FOLDER",
		About: "It deletes them all before it sends anything. It reports each end that a journal allows,\n" +
			"and exits 3 if a copy went without one.",
		Examples: []string{"custody purge deal" + custodyIdentity},
	}, func(k keeper) error {
		var toSend []custody.Place
		sweep := func(place custody.Place, _ error) error {
			swept, err := k.Purge(k.Ctx(), place)
			k.tellDeleted(swept)
			return err
		}
		release := func(place custody.Place, executor *custody.Executor) error {
			if err := k.Ctx().Err(); err != nil {
				return err
			}
			ended, err := executor.ReleaseAll()
			k.printCopies(place, ended...)
			if len(ended) > 0 && !errors.Is(executor.DegradedCause(), custody.ErrUnsigned) {
				toSend = append(toSend, place)
			}
			if err != nil {
				return err
			}
			return sweep(place, nil)
		}
		err := k.visitAll(visit{use: release, refused: sweep})
		k.sendAfterPurge(toSend)
		return err
	})
}

// sendAfterPurge sends the waiting reports of several folders, and stops at the first outage. It only warns, since the
// copies are gone.
func (k keeper) sendAfterPurge(places []custody.Place) {
	for _, place := range places {
		executor, err := k.Open(place)
		if err == nil {
			err = errors.Join(executor.FlushAll(k.Ctx(), k.Options.TakeTurns, nil), executor.Close())
		}
		if err != nil {
			warnOfUnsent(k.Call, err)
			if !api.AboutAgreement(err) {
				return
			}
		}
	}
}
