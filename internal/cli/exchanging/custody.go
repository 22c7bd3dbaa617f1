package exchanging

import (
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func CustodyCommand() *cli.Command {
	return cmdutil.Group("custody", "keep copies for as long as a storage agreement allows, and report them",
		custodyStoreCommand(), custodyRegisterCommand(), custodyCopyCommand(), custodyFindCommand(),
		custodyReadCommand(),
		custodyReleaseCommand(), custodySettleCommand(), custodyPurgeCommand(),
		custodyStatusCommand(), custodyTickCommand(), custodyFlushCommand(), custodyRunCommand())
}

const custodyIdentity = " --credential agent.json --key agent.pem"

func withCustodyFlags(spec cmdutil.Command) cmdutil.Command {
	spec.Flags = append(spec.Flags, cmdutil.PathFlag("dir", "the custody `DIR`, instead of FOLDER/custody"),
		&cli.StringFlag{
			Name: "wait", Usage: "the `DURATION` to wait for another process's turn, or for the service", Value: "10s",
		})
	return spec
}

func readWait(c *cmdutil.Call) (time.Duration, error) {
	wait, err := c.Period("wait")
	if err == nil && wait == 0 {
		return 0, c.UsageError("--wait must be at least 1s")
	}
	return wait, err
}

// makeCopy makes one copy unless it has been interrupted, and then sends its reports. It takes turns, so that it works
// beside `custody run`.
func makeCopy(
	c *cmdutil.Call, agreement *agent.Agreement, options custody.Options,
	create func(*custody.Executor) (custody.Copy, error),
) error {
	wait, err := readWait(c)
	if err != nil {
		return err
	}
	options.TakeTurns = wait
	options.Context = c.Ctx()
	executor, err := custody.Open(custody.Place{Agreement: c.Args().First(), Custody: c.String("dir")}.Dir(), agreement,
		options)
	if err != nil {
		return err
	}
	defer executor.Close()
	if err := c.Ctx().Err(); err != nil {
		return err
	}
	made, err := create(executor)
	if err != nil {
		return err
	}
	c.Resultf(made, "%s", copyLine(made))
	sendAfterChange(c, executor, wait)
	return nil
}

// sendAfterChange sends the waiting reports. It only warns of a failure, or the caller would make the change again.
func sendAfterChange(c *cmdutil.Call, executor *custody.Executor, wait time.Duration) {
	if err := executor.FlushAll(c.Ctx(), wait, nil); err != nil {
		warnOfUnsent(c, err)
	}
}

func warnOfUnsent(c *cmdutil.Call, err error) {
	c.Warn("that is done, but %v; `%s custody run` or `custody flush` sends what waits", err, cmdutil.Name)
}

func custodyCopyCommand() *cli.Command {
	return inAgreement(withCustodyFlags(cmdutil.Command{
		Name:     "copy",
		Usage:    "make a child of a copy, with the same deadline",
		Operands: "FOLDER COPY",
		Examples: []string{"custody copy deal $COPY" + custodyIdentity},
	}), func(c *cmdutil.Call, agreement *agent.Agreement) error {
		return makeCopy(c, agreement, custody.Options{MustExist: true},
			func(executor *custody.Executor) (custody.Copy, error) {
				return executor.Copy(c.Args().Get(1), custody.Disk)
			})
	})
}

// copyContent is the result of `custody read`. It is in base64, since a copy need not be text.
type copyContent struct {
	CopyID  string `json:"copy_id"`
	Content []byte `json:"content_base64"`
}

func custodyReadCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "read",
		Usage:    "write a copy's exact bytes to standard output",
		Operands: "FOLDER COPY",
		About: "They are checked against the journal first. What you do with them is your own custody.\n" +
			"If FOLDER is a workspace, COPY is a URL, and its newest copy is read.",
		Examples: []string{
			"custody read deal $COPY" + custodyIdentity + " | wc",
			"custody read crawl https://news.example/articles/tides.txt" + custodyIdentity,
		},
		Required: []string{"credential", "key"},
	}, func(k keeper) error {
		found, err := readCopy(k)
		if err == nil {
			k.Result(found, func(w io.Writer) { w.Write(found.Content) })
		}
		return err
	})
}

func readCopy(k keeper) (copyContent, error) {
	client, err := k.Client()
	if err != nil {
		return copyContent{}, err
	}
	if k.inWorkspace {
		newest, content, err := k.ReadURL(k.Args().First(), k.Args().Get(1))
		return copyContent{newest.ID, content}, err
	}
	agreement, err := client.Open(k.Args().First())
	if err != nil {
		return copyContent{}, err
	}
	executor, err := custody.Open(k.place().Dir(), agreement, k.Options)
	if err != nil {
		return copyContent{}, err
	}
	defer executor.Close()
	content, err := executor.Read(k.Args().Get(1))
	return copyContent{k.Args().Get(1), content}, err
}
