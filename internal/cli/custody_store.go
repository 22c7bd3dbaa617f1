package cli

import (
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
)

func custodyStoreCommand() *cli.Command {
	return inAgreement(withCustodyFlags(command{
		name:     "store",
		usage:    "take a copy of a file into custody",
		operands: "FOLDER FILE",
		about: "FOLDER is the agreement's. FILE, or - for standard input, is copied byte for byte and\n" +
			"stays your own to delete. Retention counts from --acquired-at, which `agent fetch` prints.",
		examples: []string{"custody store deal tides.txt --acquired-at 2026-03-01T12:00:00Z" + custodyIdentity},
		flags:    []cli.Flag{textFlag("acquired-at", "the `TIME` at which the content was fetched")},
		required: []string{"acquired-at"},
	}), func(c *call, agreement *agent.Agreement) error {
		acquired, err := c.timeValue("acquired-at")
		if err != nil {
			return err
		}
		// An interrupt also ends the program that feeds a pipe, and the early end of
		// input can be seen first. Opening the folder afterwards lets the signal arrive.
		content, err := c.readContent(c.Args().Get(1))
		if err != nil {
			return err
		}
		return c.withExecutor(agreement, custody.Options{}, changing(func(_ *call, executor *custody.Executor) (custody.Copy, error) {
			return executor.Store(content, acquired, custody.Disk)
		}))
	})
}

// readContent reads one byte more than a copy holds, for Store to refuse. A
// named file may be a pipe too.
func (c *call) readContent(name string) ([]byte, error) {
	input := c.interruptible(func() (io.ReadCloser, error) {
		if name == stdinName {
			return io.NopCloser(c.stdin), nil
		}
		return os.Open(name)
	})
	defer input.Close()
	return io.ReadAll(io.LimitReader(input, custody.MaxCopyBytes+1))
}
