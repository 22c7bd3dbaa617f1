package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func purposeFlag() cli.Flag {
	return listFlag("purpose", "the `PURPOSE`, instead of all that were agreed; may be repeated")
}

func agentFetchCommand() *cli.Command {
	return inAgreement(command{
		name:     "fetch",
		usage:    "fetch the agreement's resource",
		operands: "FOLDER",
		about:    "Fetching reports nothing: follow it with `agent report`.",
		examples: []string{"agent fetch deal --out tides.txt --credential agent.json --key agent.pem"},
		flags:    []cli.Flag{textFlag("out", "the `FILE` to write"), forceFlag(), purposeFlag(), &cli.StringFlag{Name: "timeout", Usage: "give up after this `DURATION`", Value: "10m"}},
		required: []string{"out"},
	}, func(c *call, agreement *agent.Agreement) error {
		if err := c.checkOutput("out", c.String("credential"), c.String("key"), agreement.KeptPath()); err != nil {
			return err
		}
		timeout, err := c.period("timeout")
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(c.ctx(), timeout)
		defer cancel()
		var content agent.Content
		err = files.Write(c.String("out"), c.outputMode(), func(w io.Writer) (err error) {
			content, err = agreement.Fetch(ctx, w, c.StringSlice("purpose")...)
			return err
		})
		if err == nil {
			c.resultf(content, "fetched %s to %s at %s", report.Count(content.Bytes, "byte"), c.String("out"), content.AcquiredAt.Format(time.RFC3339))
		}
		return offerForce(err)
	})
}

func agentReportCommand() *cli.Command {
	return inAgreement(command{
		name:     "report",
		usage:    "report a completed action, and keep the acknowledgement",
		operands: "FOLDER ACTION",
		about: "The acknowledgement goes into FOLDER/kept.jsonl, for `verify --kept`. A report that\ncannot be sent waits for `agent flush`; do not report it again. A REF is one of your\n" +
			"earlier reports as this command printed it, EVENT@DIGEST.",
		examples: []string{"agent report deal retrieve --credential agent.json --key agent.pem"},
		flags: []cli.Flag{
			purposeFlag(), textFlag("at", "the `TIME` of the action, instead of now"), listFlag("related", "a related report's `REF`; may be repeated"),
			textFlag("asset", "with assets, the `DIGEST` of the one used"), listFlag("derived-from", "with assets, the `REF` of a source's report; may be repeated"),
		},
	}, func(c *call, agreement *agent.Agreement) error {
		event := agent.Event{Action: c.Args().Get(1), Purposes: c.StringSlice("purpose"), AssetDigest: c.String("asset")}
		details := agreement.Details()
		if profile, _ := wire.Parse[wire.Profile](details.Profile); profile.Storage && wire.Word(event.Action) == wire.Store {
			return fmt.Errorf("under a storage agreement a copy is reported from its making to its end; keep it with `%s custody store`, which does that", program)
		}
		reporter := details.ReporterID
		var errs [3]error
		event.OccurredAt, errs[0] = c.timeValue("at")
		event.Related, errs[1] = c.refs("related", reporter)
		event.DerivedFrom, errs[2] = c.refs("derived-from", reporter)
		if err := errors.Join(errs[:]...); err != nil {
			return err
		}
		acknowledgement, err := agreement.Report(c.ctx(), event)
		if err == nil {
			c.printAcknowledgement(acknowledgement)
		}
		return err
	})
}

func (c *call) refs(flag, reporter string) (refs []agent.Ref, err error) {
	for _, text := range c.StringSlice(flag) {
		at := strings.LastIndexByte(text, '@')
		if at < 0 {
			return nil, c.usageError("--%s %q is not EVENT@DIGEST", flag, text)
		}
		refs = append(refs, agent.Ref{ReporterID: reporter, EventID: text[:at], PayloadDigest: text[at+1:]})
	}
	return refs, nil
}

func (c *call) printAcknowledgement(a agent.Acknowledgement) {
	c.resultf(a, "acknowledged as report %d: %s@%s", a.Sequence, a.EventID, a.PayloadDigest)
}

func agentFlushCommand() *cli.Command {
	return inAgreement(command{
		name:     "flush",
		usage:    "send again the reports that were not acknowledged",
		operands: "FOLDER",
		examples: []string{"agent flush deal --credential agent.json --key agent.pem"},
	}, func(c *call, agreement *agent.Agreement) error {
		sent, err := agreement.Flush(c.ctx())
		for _, acknowledgement := range sent {
			c.printAcknowledgement(acknowledgement)
		}
		if len(sent) == 0 && err == nil {
			c.warn("no report was waiting")
		}
		return err
	})
}

func showStatus(get func(*agent.Agreement, context.Context) (agent.Status, error)) func(*call, *agent.Agreement) error {
	return func(c *call, agreement *agent.Agreement) error {
		status, err := get(agreement, c.ctx())
		if err != nil {
			return err
		}
		paid := ""
		if status.PaymentID != "" {
			paid = ", paid by " + status.PaymentID
		}
		c.resultf(status, "%s since %s%s", status.State, status.EffectiveAt.Format(time.RFC3339), paid)
		return nil
	}
}

func agentStatusCommand() *cli.Command {
	return inAgreement(command{
		name:     "status",
		usage:    "get, verify and keep the agreement's signed status",
		operands: "FOLDER",
		examples: []string{"agent status deal --credential agent.json --key agent.pem"},
	}, showStatus((*agent.Agreement).Status))
}

func agentRevokeCommand() *cli.Command {
	return inAgreement(command{
		name:     "revoke",
		usage:    "end access under the agreement, for good",
		operands: "FOLDER",
		about:    "The duties to report and to delete go on.",
		examples: []string{"agent revoke deal --credential agent.json --key agent.pem"},
	}, showStatus((*agent.Agreement).Revoke))
}
