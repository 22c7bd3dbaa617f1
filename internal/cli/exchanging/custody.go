package exchanging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
)

func CustodyCommand() *cli.Command {
	return frame.Group("custody", "keep copies for as long as a storage agreement allows, and report them",
		custodyStoreCommand(), custodyCopyCommand(), custodyReadCommand(), custodyReleaseCommand(), custodySettleCommand(),
		custodyStatusCommand(), custodyTickCommand(), custodyFlushCommand(), custodyRunCommand())
}

const custodyIdentity = " --credential agent.json --key agent.pem"

type custodyUse func(*frame.Call, *custody.Executor) error

func withCustodyFlags(spec frame.Command) frame.Command {
	spec.Flags = append(spec.Flags, frame.TextFlag("dir", "the custody `DIR`, instead of FOLDER/custody"),
		&cli.StringFlag{Name: "wait", Usage: "the `DURATION` to wait for another process's turn, or for the service", Value: "10s"})
	return spec
}

// inCustody is inAgreement with the agreement's custody folder open. It makes no
// folder, or a mistyped name would pass for one with nothing due.
func inCustody(spec frame.Command, use custodyUse) *cli.Command {
	return inAgreement(withCustodyFlags(spec), func(c *frame.Call, agreement *agent.Agreement) error {
		return withExecutor(c, agreement, custody.Options{MustExist: true}, use)
	})
}

// withExecutor takes turns, so that every command works beside `custody run`.
func withExecutor(c *frame.Call, agreement *agent.Agreement, options custody.Options, use custodyUse) (err error) {
	if options.TakeTurns, err = c.Period("wait"); err != nil {
		return err
	} else if options.TakeTurns == 0 {
		return c.UsageError("--wait must be at least 1s")
	}
	executor, err := custody.Open(custodyDir(c), agreement, options)
	if err != nil {
		return err
	}
	return errors.Join(use(c, executor), executor.Close())
}

func custodyDir(c *frame.Call) string {
	return cmp.Or(c.String("dir"), filepath.Join(c.Args().First(), "custody"))
}

// changing changes one copy unless it has been interrupted, and then sends its reports.
func changing(change func(*frame.Call, *custody.Executor) (custody.Copy, error)) custodyUse {
	return func(c *frame.Call, executor *custody.Executor) error {
		if err := c.Ctx().Err(); err != nil {
			return err
		}
		changed, err := change(c, executor)
		if err != nil {
			return err
		}
		printCopy(c, changed)
		// The change is made. To fail now would have the caller make it again.
		if err := sendReports(c, executor, func(agent.Acknowledgement) {}); err != nil {
			c.Warn("that is done, but %v; `%s custody run` or `custody flush` sends what waits", err, frame.Name)
		}
		return nil
	}
}

// sendReports gives up when the service has acknowledged nothing for --wait.
func sendReports(c *frame.Call, executor *custody.Executor, acknowledged func(agent.Acknowledgement)) error {
	wait, err := c.Period("wait")
	for err == nil {
		ctx, cancel := context.WithTimeout(c.Ctx(), wait)
		sent, failure := executor.Flush(ctx)
		cancel()
		for _, acknowledgement := range sent {
			acknowledged(acknowledgement)
		}
		if len(sent) > 0 && (failure == nil || errors.Is(failure, context.DeadlineExceeded)) {
			continue
		}
		status, err := executor.Status()
		if err = cmp.Or(failure, err); err != nil || status.Reports.Pending == 0 {
			return err
		}
		// An end in its checkpoint's second is dated in the next.
		pause := time.Until(status.Reports.HeldUntil)
		if pause > time.Second {
			return fmt.Errorf("a report is dated %s, and waits until the clock has caught up", status.Reports.HeldUntil.Format(time.RFC3339))
		}
		time.Sleep(pause)
	}
	return err
}

func custodyCopyCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "copy",
		Usage:    "make a child of a copy, with the same deadline",
		Operands: "FOLDER COPY",
		Examples: []string{"custody copy deal $COPY" + custodyIdentity},
	}, changing(func(c *frame.Call, executor *custody.Executor) (custody.Copy, error) {
		return executor.Copy(c.Args().Get(1), custody.Disk)
	}))
}

func custodyReleaseCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "release",
		Usage:    "delete a copy, and report its end",
		Operands: "FOLDER COPY",
		About:    "Its children stay. Releasing a copy again does nothing.",
		Examples: []string{"custody release deal $COPY" + custodyIdentity},
	}, changing(func(c *frame.Call, executor *custody.Executor) (custody.Copy, error) {
		return executor.Release(c.Args().Get(1))
	}))
}

func custodySettleCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "settle",
		Usage:    "delete what is left of an uncertain copy, so that it blocks no new one",
		Operands: "FOLDER COPY",
		About:    "An end is reported only if the copy's bytes are all there to delete. Otherwise nothing\nis reported, and an auditor sees no end for it. Bytes that were moved or linked elsewhere\nare yours to delete. `custody status` shows what is uncertain.",
		Examples: []string{"custody settle deal $COPY" + custodyIdentity},
	}, changing(func(c *frame.Call, executor *custody.Executor) (custody.Copy, error) {
		return executor.Settle(c.Args().Get(1))
	}))
}

// copyContent is in base64, since a copy need not be text.
type copyContent struct {
	CopyID  string `json:"copy_id"`
	Content []byte `json:"content_base64"`
}

func custodyReadCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "read",
		Usage:    "write a copy's exact bytes to standard output",
		Operands: "FOLDER COPY",
		About:    "They are checked against the journal first. What you do with them is your own custody.",
		Examples: []string{"custody read deal $COPY" + custodyIdentity + " | wc"},
	}, func(c *frame.Call, executor *custody.Executor) error {
		content, err := executor.Read(c.Args().Get(1))
		if err == nil {
			c.Result(copyContent{c.Args().Get(1), content}, func(w io.Writer) { w.Write(content) })
		}
		return err
	})
}

func custodyTickCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "tick",
		Usage:    "delete expired copies and sign today's checkpoints, without the network",
		Operands: "FOLDER",
		About:    "It deletes a copy only once its deadline has come, which is too late to be sure of a\nclean audit: `custody run` deletes in time.",
		Examples: []string{"custody tick deal" + custodyIdentity},
	}, func(c *frame.Call, executor *custody.Executor) error {
		changed, err := executor.Tick()
		for _, one := range changed {
			printCopy(c, one)
		}
		if len(changed) == 0 && err == nil {
			c.Warn("nothing was due")
		}
		return err
	})
}

func custodyFlushCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "flush",
		Usage:    "tick, then send every report that waits",
		Operands: "FOLDER",
		About:    "The acknowledgements go into FOLDER/kept.jsonl, for `verify --kept`.",
		Examples: []string{"custody flush deal" + custodyIdentity},
	}, func(c *frame.Call, executor *custody.Executor) error {
		sent := false
		err := sendReports(c, executor, func(acknowledgement agent.Acknowledgement) {
			sent = true
			printAcknowledgement(c, acknowledgement)
		})
		if !sent && err == nil {
			c.Warn("no report was waiting")
		}
		return err
	})
}

// keeping is the one result of `custody run`, printed once it is at work.
type keeping struct {
	Dir string `json:"custody_dir"`
}

func custodyRunCommand() *cli.Command {
	return inAgreement(withCustodyFlags(frame.Command{
		Name:     "run",
		Usage:    "make checkpoints, release copies in time and send reports, until interrupted",
		Operands: "FOLDER",
		About:    "The other custody commands work while it runs. It logs to standard error, and outlives\nan outage. Have a supervisor restart it.",
		Examples: []string{"custody run deal" + custodyIdentity},
	}), func(c *frame.Call, agreement *agent.Agreement) error {
		return withExecutor(c, agreement, custody.Options{Log: serverLog(c)}, func(c *frame.Call, executor *custody.Executor) error {
			c.Resultf(keeping{custodyDir(c)}, "keeping the copies in %s", custodyDir(c))
			return executor.Run(c.Ctx())
		})
	})
}
