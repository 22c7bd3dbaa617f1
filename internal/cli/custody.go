package cli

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
)

func custodyCommand() *cli.Command {
	return group("custody", "keep copies for as long as a storage agreement allows, and report them",
		custodyStoreCommand(), custodyCopyCommand(), custodyReadCommand(), custodyReleaseCommand(), custodySettleCommand(),
		custodyStatusCommand(), custodyTickCommand(), custodyFlushCommand(), custodyRunCommand())
}

const custodyIdentity = " --credential agent.json --key agent.pem"

type custodyUse func(*call, *custody.Executor) error

func withCustodyFlags(spec command) command {
	spec.flags = append(spec.flags, textFlag("dir", "the custody `DIR`, instead of FOLDER/custody"),
		&cli.StringFlag{Name: "wait", Usage: "the `DURATION` to wait for another process's turn, or for the service", Value: "10s"})
	return spec
}

// inCustody is inAgreement with the agreement's custody folder open. It makes no
// folder, or a mistyped name would pass for one with nothing due.
func inCustody(spec command, use custodyUse) *cli.Command {
	return inAgreement(withCustodyFlags(spec), func(c *call, agreement *agent.Agreement) error {
		return c.withExecutor(agreement, custody.Options{MustExist: true}, use)
	})
}

// withExecutor takes turns, so that every command works beside `custody run`.
func (c *call) withExecutor(agreement *agent.Agreement, options custody.Options, use custodyUse) (err error) {
	if options.TakeTurns, err = c.period("wait"); err != nil {
		return err
	} else if options.TakeTurns == 0 {
		return c.usageError("--wait must be at least 1s")
	}
	executor, err := custody.Open(c.custodyDir(), agreement, options)
	if err != nil {
		return err
	}
	return errors.Join(use(c, executor), executor.Close())
}

func (c *call) custodyDir() string {
	return cmp.Or(c.String("dir"), filepath.Join(c.Args().First(), "custody"))
}

// changing changes one copy unless it has been interrupted, and then sends its reports.
func changing(change func(*call, *custody.Executor) (custody.Copy, error)) custodyUse {
	return func(c *call, executor *custody.Executor) error {
		if err := c.ctx().Err(); err != nil {
			return err
		}
		changed, err := change(c, executor)
		if err != nil {
			return err
		}
		c.printCopy(changed)
		// The change is made. To fail now would have the caller make it again.
		if err := c.sendReports(executor, func(agent.Acknowledgement) {}); err != nil {
			c.warn("that is done, but %v; `%s custody run` or `custody flush` sends what waits", err, program)
		}
		return nil
	}
}

// sendReports gives up when the service has acknowledged nothing for --wait.
func (c *call) sendReports(executor *custody.Executor, acknowledged func(agent.Acknowledgement)) error {
	wait, err := c.period("wait")
	for err == nil {
		ctx, cancel := context.WithTimeout(c.ctx(), wait)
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
	return inCustody(command{
		name:     "copy",
		usage:    "make a child of a copy, with the same deadline",
		operands: "FOLDER COPY",
		examples: []string{"custody copy deal $COPY" + custodyIdentity},
	}, changing(func(c *call, executor *custody.Executor) (custody.Copy, error) {
		return executor.Copy(c.Args().Get(1), custody.Disk)
	}))
}

func custodyReleaseCommand() *cli.Command {
	return inCustody(command{
		name:     "release",
		usage:    "delete a copy, and report its end",
		operands: "FOLDER COPY",
		about:    "Its children stay. Releasing a copy again does nothing.",
		examples: []string{"custody release deal $COPY" + custodyIdentity},
	}, changing(func(c *call, executor *custody.Executor) (custody.Copy, error) {
		return executor.Release(c.Args().Get(1))
	}))
}

func custodySettleCommand() *cli.Command {
	return inCustody(command{
		name:     "settle",
		usage:    "delete what is left of an uncertain copy, so that it blocks no new one",
		operands: "FOLDER COPY",
		about:    "An end is reported only if the copy's bytes are all there to delete. Otherwise nothing\nis reported, and an auditor sees no end for it. Bytes that were moved or linked elsewhere\nare yours to delete. `custody status` shows what is uncertain.",
		examples: []string{"custody settle deal $COPY" + custodyIdentity},
	}, changing(func(c *call, executor *custody.Executor) (custody.Copy, error) {
		return executor.Settle(c.Args().Get(1))
	}))
}

// copyContent is in base64, since a copy need not be text.
type copyContent struct {
	CopyID  string `json:"copy_id"`
	Content []byte `json:"content_base64"`
}

func custodyReadCommand() *cli.Command {
	return inCustody(command{
		name:     "read",
		usage:    "write a copy's exact bytes to standard output",
		operands: "FOLDER COPY",
		about:    "They are checked against the journal first. What you do with them is your own custody.",
		examples: []string{"custody read deal $COPY" + custodyIdentity + " | wc"},
	}, func(c *call, executor *custody.Executor) error {
		content, err := executor.Read(c.Args().Get(1))
		if err == nil {
			c.result(copyContent{c.Args().Get(1), content}, func(w io.Writer) { w.Write(content) })
		}
		return err
	})
}

func custodyTickCommand() *cli.Command {
	return inCustody(command{
		name:     "tick",
		usage:    "delete expired copies and sign today's checkpoints, without the network",
		operands: "FOLDER",
		about:    "It deletes a copy only once its deadline has come, which is too late to be sure of a\nclean audit: `custody run` deletes in time.",
		examples: []string{"custody tick deal" + custodyIdentity},
	}, func(c *call, executor *custody.Executor) error {
		changed, err := executor.Tick()
		for _, one := range changed {
			c.printCopy(one)
		}
		if len(changed) == 0 && err == nil {
			c.warn("nothing was due")
		}
		return err
	})
}

func custodyFlushCommand() *cli.Command {
	return inCustody(command{
		name:     "flush",
		usage:    "tick, then send every report that waits",
		operands: "FOLDER",
		about:    "The acknowledgements go into FOLDER/kept.jsonl, for `verify --kept`.",
		examples: []string{"custody flush deal" + custodyIdentity},
	}, func(c *call, executor *custody.Executor) error {
		sent := false
		err := c.sendReports(executor, func(acknowledgement agent.Acknowledgement) {
			sent = true
			c.printAcknowledgement(acknowledgement)
		})
		if !sent && err == nil {
			c.warn("no report was waiting")
		}
		return err
	})
}

// keeping is the one result of `custody run`, printed once it is at work.
type keeping struct {
	Dir string `json:"custody_dir"`
}

func custodyRunCommand() *cli.Command {
	return inAgreement(withCustodyFlags(command{
		name:     "run",
		usage:    "make checkpoints, release copies in time and send reports, until interrupted",
		operands: "FOLDER",
		about:    "The other custody commands work while it runs. It logs to standard error, and outlives\nan outage. Have a supervisor restart it.",
		examples: []string{"custody run deal" + custodyIdentity},
	}), func(c *call, agreement *agent.Agreement) error {
		return c.withExecutor(agreement, custody.Options{Log: c.serverLog()}, func(c *call, executor *custody.Executor) error {
			c.resultf(keeping{c.custodyDir()}, "keeping the copies in %s", c.custodyDir())
			return executor.Run(c.ctx())
		})
	})
}
