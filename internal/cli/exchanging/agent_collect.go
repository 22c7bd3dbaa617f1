package exchanging

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func agentCollectCommand() *cli.Command {
	return asAgent(cmdutil.Command{
		Name:     "collect",
		Usage:    "agree, fetch and report for many URLs, and with the action store keep them in custody",
		Operands: "WORKSPACE",
		About: "WORKSPACE gets a folder for each agreement. The same command can be run again after any\n" +
			"failure or interrupt, and does only what is left. It exits 2 if any URL failed, and 3 if\n" +
			"any was redirected. Leave `custody run WORKSPACE` running to delete the copies in time.",
		Examples: []string{
			"agent collect crawl --urls urls.txt --action retrieve --action store --purpose search --access 1h " +
				"--use 30d --terms terms.txt --credential agent.json --key agent.pem",
		},
		Flags: slices.Concat([]cli.Flag{
			cmdutil.PathFlag("urls", "a `FILE` with one URL or path a line, or - for standard input"),
		}, requestFlags(), assentFlags(), []cli.Flag{
			&cli.IntFlag{Name: "jobs", Usage: "work on `N` URLs at once", Value: 4, Base: 10},
			cmdutil.SwitchFlag("refresh", "fetch again what has been collected"),
			cmdutil.SwitchFlag("agree-again",
				"make a new agreement where one was revoked, is refused or no longer verifies"),
			cmdutil.PathFlag("out", "without the action store, the `DIR` that gets each page as a file"), timeoutFlag(),
		}),
		Required: append([]string{"urls"}, requestRequired...),
	}, func(c *cmdutil.Call, client *agent.Client) error {
		config, err := readCollectConfig(c, client)
		if err != nil {
			return err
		}
		input := c.OpenInput(c.String("urls"))
		defer input.Close()
		urls, err := collect.ReadList(input, c.String("urls"))
		if err != nil {
			return err
		}
		tally := c.NewTally("URL")
		defer tally.Finish()
		return collect.Run(c.Ctx(), c.Args().First(), urls, config, func(result collect.Result) {
			printCollected(c, tally, result)
		})
	})
}

func readCollectConfig(c *cmdutil.Call, client *agent.Client) (config collect.Config, err error) {
	config = collect.Config{
		Client: client, Jobs: c.Int("jobs"), Refresh: c.Bool("refresh"), AgreeAgain: c.Bool("agree-again"),
		OutDir: c.String("out"),
	}
	if config.Jobs < 1 || config.Jobs > 64 {
		return config, c.UsageError("--jobs must be from 1 to 64")
	}
	assent, err := readAssent(c)
	if err != nil {
		return config, err
	}
	config.TermsDigest = assent.TermsDigest
	config.Request, err = readRequest(c)
	if err != nil {
		return config, err
	}
	config.Timeout, err = c.Period("timeout")
	return config, err
}

type collected struct {
	collect.Result
	cmdutil.Failure
}

func printCollected(c *cmdutil.Call, tally *cmdutil.Tally, result collect.Result) {
	line := collected{result, c.Judge(result.Err)}
	tally.Count(string(result.Outcome))
	var detail string
	switch result.Outcome {
	case collect.Failed:
		tally.Fail(result.URL, sharedCause(line))
	case collect.Redirected:
		c.Raise(cmdutil.ExitFlagged)
		detail = " to " + result.RedirectTo
	default:
		detail = ": " + text.Count(result.Content.Bytes, "byte")
		warnOfEncoding(c, result.URL, *result.Content)
		if result.Copy != nil {
			detail += ", until " + result.Copy.Deadline.Format(time.RFC3339)
		} else if result.File != "" {
			detail += ", in " + result.File
		}
	}
	c.Resultf(line, "%-10s %s%s", result.Outcome, cmp.Or(result.ResourceURL, result.URL), detail)
}

// sharedCause returns a failure's message with the URL as it was typed, so that the tally can tell one cause from many.
func sharedCause(line collected) string {
	cause := line.Err.Error()
	if line.Error != nil {
		cause = *line.Error
	}
	if line.ResourceURL == "" {
		return cause
	}
	return strings.ReplaceAll(cause, line.ResourceURL, line.URL)
}
