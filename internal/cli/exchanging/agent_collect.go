package exchanging

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/keys"
)

func agentCollectCommand() *cli.Command {
	return asAgent(cmdutil.Command{
		Name:     "collect",
		Usage:    "agree, fetch and report for many URLs, and with the action store keep them in custody",
		Operands: "WORKSPACE",
		About: "WORKSPACE gets a folder for each agreement. The same command can be run again after any\n" +
			"failure or interrupt, and does only what is left. It exits 2 if any URL failed, and 3 if\n" +
			"any was redirected or awaits payment. Leave `custody run WORKSPACE` running to delete\n" +
			"the copies in time. For priced pages, give all five of the payer's flags.",
		Examples: []string{
			"agent collect crawl --urls urls.txt --action retrieve --action store --purpose search --access 1h " +
				"--use 30d --terms terms.txt --credential agent.json --key agent.pem",
		},
		Flags: slices.Concat([]cli.Flag{
			cmdutil.PathOrURLFlag("urls", "a sitemap, a sitemap index, or one URL or path a line: "+
				"a `FILE`, an https:// URL of the origin, or - for standard input"),
		}, requestFlags(), assentFlags(), []cli.Flag{
			&cli.IntFlag{Name: "jobs", Usage: "download `N` pages at once", Value: 4, Base: 10},
			cmdutil.TextFlag("rate", "ask for at most `N` pages a second, such as 2 or 0.5"),
			&cli.StringFlag{
				Name: "retry", Usage: "the `DURATION` for which to retry a failure that can pass; 0 for never",
				Value: "30s",
			},
			cmdutil.TextFlag("user-agent", "send this `TEXT` as User-Agent, instead of the program's name and version"),
			cmdutil.SwitchFlag("refresh", "ask again for what has been collected, and take what has changed"),
			cmdutil.SwitchFlag("agree-again",
				"make a new agreement where one was revoked, is refused, no longer verifies, or ended unused with a price"),
			cmdutil.PathFlag("out", "without the action store, the `DIR` that gets each page as a file"), timeoutFlag(),
		}, payerFlags()),
		Required: append([]string{"urls"}, requestRequired...),
	}, func(c *cmdutil.Call, client *agent.Client) error {
		config, err := readCollectConfig(c, client)
		if err != nil {
			return err
		}
		urls, err := readURLs(c, config)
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

func readURLs(c *cmdutil.Call, config collect.Config) ([]string, error) {
	name := c.String("urls")
	if files.IsURL(name) {
		return collect.FetchList(c.Ctx(), name, config)
	}
	input := c.OpenInput(name)
	defer input.Close()
	return collect.ExpandList(c.Ctx(), input, name, config)
}

func payerFlags() []cli.Flag {
	key := cmdutil.NamedKeyFlag("payer-key", "the payer's private `KEY`")
	return []cli.Flag{
		cmdutil.PathFlag("payer", "the payer's credential `FILE`, to accept priced offers"), key, currencyFlag(),
		cmdutil.TextFlag("max-price", "the highest `AMOUNT` for one page, in minor units"),
		cmdutil.TextFlag("budget", "the highest `AMOUNT` for the whole workspace, over all runs, in minor units"),
	}
}

// readPayer returns nil if none of the payerFlags is given.
func readPayer(c *cmdutil.Call) (*collect.Payer, error) {
	names := []string{"payer", "payer-key", "currency", "max-price", "budget"}
	if !slices.ContainsFunc(names, c.IsSet) {
		return nil, nil
	}
	if err := c.Require(names...); err != nil {
		return nil, err
	}
	payer := &collect.Payer{Currency: c.String("currency")}
	var errs [4]error
	payer.MaxPrice, errs[0] = readAmount(c, "max-price")
	payer.Budget, errs[1] = readAmount(c, "budget")
	payer.Credential, errs[2] = exchange.LoadCredential(c.String("payer"))
	payer.Key, errs[3] = keys.Open(c.Ctx(), c.String("payer-key"))
	return payer, cmp.Or(errs[:]...)
}

// readPace reads --rate and --retry.
func readPace(c *cmdutil.Call, config *collect.Config) (err error) {
	if c.IsSet("rate") {
		config.Rate, err = strconv.ParseFloat(c.String("rate"), 64)
		if err != nil || !(config.Rate > 0) {
			return c.UsageError("--rate %q must be a number of pages a second above zero, such as 2 or 0.5",
				c.String("rate"))
		}
	}
	config.Retry, err = c.Period("retry")
	if config.Retry == 0 {
		config.Retry = -1
	}
	return err
}

func readCollectConfig(c *cmdutil.Call, client *agent.Client) (config collect.Config, err error) {
	config = collect.Config{
		Client: client, Jobs: c.Int("jobs"), Refresh: c.Bool("refresh"), AgreeAgain: c.Bool("agree-again"),
		OutDir: c.String("out"), Warn: func(err error) { c.Warn("warning: %v", err) },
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
	if err := readPace(c, &config); err != nil {
		return config, err
	}
	config.Payer, err = readPayer(c)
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
	case collect.AwaitingPayment:
		c.Raise(cmdutil.ExitFlagged)
		detail = ": " + result.AgreementID
		if price := result.Price; price != nil {
			detail += ", for " + rules.Money(price.Amount, price.Currency)
		}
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
