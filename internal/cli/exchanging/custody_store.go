package exchanging

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func custodyStoreCommand() *cli.Command {
	return inAgreement(withCustodyFlags(cmdutil.Command{
		Name:     "store",
		Usage:    "take a copy of a file into custody",
		Operands: "FOLDER FILE",
		About: "FOLDER is the agreement's. FILE, or - for standard input, is copied byte for byte and\n" +
			"stays your own to delete. Retention counts from --acquired-at, which `agent fetch` prints.",
		Examples: []string{"custody store deal tides.txt --acquired-at 2026-03-01T12:00:00Z" + custodyIdentity},
		Flags:    []cli.Flag{acquiredFlag()},
		Required: []string{"acquired-at"},
	}), func(c *cmdutil.Call, agreement *agent.Agreement) error {
		acquired, err := c.TimeValue("acquired-at")
		if err != nil {
			return err
		}
		// An interrupt also ends the program that feeds a pipe, and the early end of input can be seen first. Opening
		// the folder afterwards lets the signal arrive.
		input := c.OpenInput(c.Args().Get(1))
		defer input.Close()
		content, err := io.ReadAll(io.LimitReader(input, custody.MaxCopyBytes+1)) // Store refuses the byte too many
		if err != nil {
			return err
		}
		return makeCopy(c, agreement, custody.Options{}, func(executor *custody.Executor) (custody.Copy, error) {
			return executor.Store(content, acquired, custody.Disk)
		})
	})
}

func custodyRegisterCommand() *cli.Command {
	return inAgreement(withCustodyFlags(cmdutil.Command{
		Name:     "register",
		Usage:    "answer for a copy that lives elsewhere, with the command that deletes it",
		Operands: "FOLDER COMMAND...",
		About: "COMMAND, after --, is a program and its arguments. `custody run` calls it in time, without\n" +
			"a shell, and reports the end only once it has exited 0. It may be called again, and must\n" +
			"then exit 0 too. Nothing checks the copy: its reports are your word.",
		Examples: []string{
			"custody register deal --digest $DIGEST --bytes 52428800 --acquired-at 2026-03-01T12:00:00Z" +
				custodyIdentity + " -- rm -f film.mp4",
		},
		Flags: []cli.Flag{
			cmdutil.TextFlag("digest", "the `DIGEST` of the copy's bytes, as a fetch prints it with --json"),
			&cli.Int64Flag{Name: "bytes", Usage: "the copy's `SIZE`", DefaultText: "none", Base: 10},
			acquiredFlag(), cmdutil.TextFlag("lead", "the `DURATION` to allow for the command, instead of 3s"),
		},
		Required: []string{"digest", "bytes", "acquired-at"},
	}), func(c *cmdutil.Call, agreement *agent.Agreement) error {
		acquired, err := c.TimeValue("acquired-at")
		if err != nil {
			return err
		}
		lead, err := c.Period("lead")
		if err != nil {
			return err
		}
		described := custody.Elsewhere{
			ContentDigest: c.String("digest"), Bytes: c.Int64("bytes"), AcquiredAt: acquired, Delete: c.Args().Tail(),
			Lead: lead,
		}
		return makeCopy(c, agreement, custody.Options{}, func(executor *custody.Executor) (custody.Copy, error) {
			return executor.Register(described)
		})
	})
}

func acquiredFlag() cli.Flag {
	return cmdutil.TextFlag("acquired-at", "the `TIME` at which the content was fetched")
}
