package exchanging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func purposeFlag() cli.Flag {
	return cmdutil.ListFlag("purpose", "the `PURPOSE`, instead of all that were agreed; may be repeated")
}

func timeoutFlag() cli.Flag {
	return &cli.StringFlag{Name: "timeout", Usage: "give up on a fetch after this `DURATION`", Value: "10m"}
}

func agentFetchCommand() *cli.Command {
	return inAgreement(cmdutil.Command{
		Name:     "fetch",
		Usage:    "fetch the agreement's resource",
		Operands: "FOLDER",
		About:    "Fetching reports nothing: follow it with `agent report`.",
		Examples: []string{"agent fetch deal --out tides.txt --credential agent.json --key agent.pem"},
		Flags: []cli.Flag{
			cmdutil.PathFlag("out", "the `FILE` to write"), cmdutil.ForceFlag(), purposeFlag(), timeoutFlag(),
		},
		Required: []string{"out"},
	}, func(c *cmdutil.Call, agreement *agent.Agreement) error {
		if err := c.CheckOutput("out", c.String("credential"), c.String("key"), agreement.KeptPath()); err != nil {
			return err
		}
		timeout, err := c.Period("timeout")
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(c.Ctx(), timeout)
		defer cancel()
		var content agent.Content
		err = files.Write(c.String("out"), c.OutputMode(), func(w io.Writer) (err error) {
			content, err = agreement.Fetch(ctx, w, c.StringSlice("purpose")...)
			return err
		})
		if err == nil {
			c.Resultf(content, "fetched %s to %s at %s",
				text.Count(content.Bytes, "byte"), c.String("out"), content.AcquiredAt.Format(time.RFC3339))
			warnOfEncoding(c, c.String("out"), content)
		}
		return cmdutil.OfferForce(err)
	})
}

func warnOfEncoding(c *cmdutil.Call, name string, content agent.Content) {
	if content.ContentEncoding != "" {
		c.Warn("warning: %s came with Content-Encoding %q, and is kept packed as it came",
			name, content.ContentEncoding)
	}
}

func agentReportCommand() *cli.Command {
	return inAgreement(cmdutil.Command{
		Name:     "report",
		Usage:    "report a completed action, and keep the acknowledgement",
		Operands: "FOLDER ACTION",
		About: "The acknowledgement goes into FOLDER/kept.jsonl, for `verify --kept`. A report that\n" +
			"cannot be sent waits for `agent flush`; do not report it again. A REF is one of your\n" +
			"earlier reports as this command printed it, EVENT@DIGEST.",
		Examples: []string{"agent report deal retrieve --agreed-only --credential agent.json --key agent.pem"},
		Flags: []cli.Flag{
			purposeFlag(), cmdutil.TextFlag("at", "the `TIME` of the action, instead of now"),
			cmdutil.ListFlag("related", "a related report's `REF`; may be repeated"),
			cmdutil.TextFlag("asset", "with assets, the `DIGEST` of the one used"),
			cmdutil.ListFlag("derived-from", "with assets, the `REF` of a source's report; may be repeated"),
			cmdutil.SwitchFlag("agreed-only",
				"refuse an action or purpose that was not agreed, rather than warn and report the breach"),
		},
	}, func(c *cmdutil.Call, agreement *agent.Agreement) error {
		event := agent.Event{
			Action: c.Args().Get(1), Purposes: c.StringSlice("purpose"), AssetDigest: c.String("asset"),
		}
		reporter := agreement.ReporterID()
		var errs [3]error
		event.OccurredAt, errs[0] = c.TimeValue("at")
		event.Related, errs[1] = readRefs(c, "related", reporter)
		event.DerivedFrom, errs[2] = readRefs(c, "derived-from", reporter)
		if err := errors.Join(errs[:]...); err != nil {
			return err
		}
		if err := agreement.CheckAgreed(event); err != nil {
			if c.Bool("agreed-only") {
				return fmt.Errorf("%w, so nothing was reported; to report a real breach, leave out --agreed-only", err)
			}
			c.Warn("warning: %v, so this report is a signed breach; --agreed-only refuses such a report", err)
		}
		acknowledgement, err := agreement.Report(c.Ctx(), event)
		if err == nil {
			printAcknowledgement(c, acknowledgement)
		}
		return err
	})
}

func readRefs(c *cmdutil.Call, flag, reporter string) (refs []agent.Ref, err error) {
	for _, text := range c.StringSlice(flag) {
		at := strings.LastIndexByte(text, '@')
		if at < 0 {
			return nil, c.UsageError("--%s %q is not EVENT@DIGEST", flag, text)
		}
		refs = append(refs, agent.Ref{ReporterID: reporter, EventID: text[:at], PayloadDigest: text[at+1:]})
	}
	return refs, nil
}

func printAcknowledgement(c *cmdutil.Call, a agent.Acknowledgement) {
	c.Resultf(a, "acknowledged as report %d: %s@%s", a.Sequence, a.EventID, a.PayloadDigest)
}

func agentFlushCommand() *cli.Command {
	return asAgent(cmdutil.Command{
		Name:     "flush",
		Usage:    "send again the reports that were not acknowledged",
		Operands: "FOLDER",
		About: "FOLDER may be a workspace. The reports of its copies are sent too, and so is whatever\n" +
			"a restored service turns out to have lost.",
		Flags: []cli.Flag{
			cmdutil.SwitchFlag("all", "also send every acknowledged report, for a service that may have lost some"),
		},
		Examples: []string{"agent flush deal --credential agent.json --key agent.pem"},
	}, func(c *cmdutil.Call, client *agent.Client) error {
		flush := collect.Flush
		if c.Bool("all") {
			flush = collect.Resend
		}
		sent, err := flush(c.Ctx(), c.Args().First(), client)
		for _, acknowledgement := range sent {
			printAcknowledgement(c, acknowledgement)
		}
		if len(sent) == 0 && err == nil {
			c.Warn("no report was waiting")
		}
		return err
	})
}

func showStatus(
	get func(*agent.Agreement, context.Context) (agent.Status, error),
) func(*cmdutil.Call, *agent.Agreement) error {
	return func(c *cmdutil.Call, agreement *agent.Agreement) error {
		status, err := get(agreement, c.Ctx())
		if err != nil {
			return err
		}
		paid := ""
		if status.PaymentID != "" {
			paid = ", paid by " + status.PaymentID
		}
		c.Resultf(status, "%s since %s%s", status.State, status.EffectiveAt.Format(time.RFC3339), paid)
		return nil
	}
}

func agentStatusCommand() *cli.Command {
	return inAgreement(cmdutil.Command{
		Name:     "status",
		Usage:    "get, verify and keep the agreement's signed status",
		Operands: "FOLDER",
		Examples: []string{"agent status deal --credential agent.json --key agent.pem"},
	}, showStatus((*agent.Agreement).Status))
}

func agentRevokeCommand() *cli.Command {
	return inAgreement(cmdutil.Command{
		Name:     "revoke",
		Usage:    "end access under the agreement, for good",
		Operands: "FOLDER",
		About:    "The duties to report and to delete go on.",
		Examples: []string{"agent revoke deal --credential agent.json --key agent.pem"},
	}, showStatus((*agent.Agreement).Revoke))
}
