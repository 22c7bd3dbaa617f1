package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func agentCommand() *cli.Command {
	return group("agent", "agree terms with a publisher, fetch, report and revoke",
		agentAgreeCommand(), agentOfferCommand(), agentAcceptCommand(), agentShowCommand(), agentFetchCommand(),
		agentReportCommand(), agentFlushCommand(), agentStatusCommand(), agentRevokeCommand())
}

// asAgent gives a command the flags that say who the agent is.
func asAgent(spec command, run func(*call, *agent.Client) error) *cli.Command {
	spec.flags = append(spec.flags, credentialFlag("the agent's"),
		&cli.StringFlag{Name: "key", Usage: "the agent's private `KEY`", EnvVars: []string{"ODEXA_AGENT_KEY"}}, caFlag())
	spec.required = append(spec.required, "credential", "key")
	spec.run = func(c *call) error {
		id, err := c.identity()
		if err != nil {
			return err
		}
		client, err := agent.New(agent.Config{Credential: id.credential, Key: id.key, HTTP: id.http})
		if err != nil {
			return err
		}
		return run(c, client)
	}
	return spec.build()
}

// inAgreement is asAgent for a command whose first operand is an agreement's folder.
func inAgreement(spec command, run func(*call, *agent.Agreement) error) *cli.Command {
	return asAgent(spec, func(c *call, client *agent.Client) error {
		agreement, err := client.Open(c.Args().First())
		if err != nil {
			return err
		}
		return run(c, agreement)
	})
}

func requestFlags() []cli.Flag {
	return []cli.Flag{
		listFlag("action", "an `ACTION` to ask for, instead of retrieve alone; may be repeated"),
		listFlag("purpose", "a `PURPOSE` to ask for; may be repeated"),
		textFlag("access", "the `DURATION` for which to fetch"), textFlag("use", "the `DURATION` for which to use what was fetched"),
	}
}

var requestRequired = []string{"purpose", "access", "use"}

func (c *call) getOffer(client *agent.Client) (*agent.Offer, error) {
	request := agent.Request{ResourceURL: c.Args().Get(1), Actions: c.StringSlice("action"), Purposes: c.StringSlice("purpose")}
	if len(request.Actions) == 0 {
		request.Actions = []string{"retrieve"}
	}
	var errs [2]error
	request.Access, errs[0] = c.period("access")
	request.Use, errs[1] = c.period("use")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return client.Offer(c.ctx(), c.Args().First(), request)
}

func assentFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("terms", "agree only to the human terms in this `FILE`, byte for byte"),
		textFlag("terms-digest", "agree only to the human terms with this `DIGEST`"),
	}
}

func (c *call) assent() (assent agent.Assent, err error) {
	if c.IsSet("terms") == c.IsSet("terms-digest") {
		return assent, c.usageError("say which terms you agree to, with either --terms or --terms-digest; `agent offer` fetches them")
	}
	if assent.TermsDigest = c.String("terms-digest"); c.IsSet("terms") {
		terms, err := files.Read(c.String("terms"), wire.MaxFileBytes)
		if err != nil {
			return assent, err
		}
		assent.TermsDigest = wire.DigestOf(terms).String()
	}
	if c.IsSet("mandate") {
		mandate, err := files.ReadText(c.String("mandate"), wire.MaxLineBytes)
		if err != nil {
			return assent, err
		}
		assent.Mandate = string(mandate)
	}
	return assent, nil
}

func (c *call) accept(client *agent.Client, assent agent.Assent) error {
	agreement, err := client.Accept(c.ctx(), c.Args().First(), assent)
	if err != nil {
		return err
	}
	return showAgreement(c, agreement)
}

func agentAgreeCommand() *cli.Command {
	return asAgent(command{
		name:     "agree",
		usage:    "ask for a free offer and accept it, under terms that you have read",
		operands: "FOLDER URL",
		about:    "FOLDER, which is new, keeps the agreement. If a reply was lost, the same command\ngets the original receipt. For a price, use `agent offer` and `agent accept`.",
		examples: []string{"agent agree deal https://news.example/articles/tides.txt --purpose search --access 1h --use 30d --terms terms.txt --credential agent.json --key agent.pem"},
		flags:    slices.Concat(requestFlags(), assentFlags()),
		required: slices.Clone(requestRequired),
	}, func(c *call, client *agent.Client) error {
		assent, err := c.assent()
		if err != nil {
			return err
		}
		if _, err := c.getOffer(client); errors.Is(err, agent.ErrPending) {
			c.warn("resuming the acceptance that waits in %s, whatever this command line asks for", c.Args().First())
		} else if err != nil {
			return err
		}
		return c.accept(client, assent)
	})
}

func agentOfferCommand() *cli.Command {
	return asAgent(command{
		name:     "offer",
		usage:    "ask for an offer, verify it and keep it, without accepting",
		operands: "FOLDER URL",
		about:    "The offer is FOLDER/offer.json, and its human terms FOLDER/terms.txt. It lasts\n60 seconds; asking again replaces it.",
		examples: []string{"agent offer deal https://news.example/articles/tides.txt --purpose search --access 1h --use 30d --credential agent.json --key agent.pem"},
		flags:    requestFlags(),
		required: slices.Clone(requestRequired),
	}, func(c *call, client *agent.Client) error {
		offer, err := c.getOffer(client)
		if err == nil {
			c.result(offer, func(w io.Writer) {
				fmt.Fprintf(w, "offer, open until %s\n", offer.ExpiresAt.Format(time.RFC3339))
				printTerms(w, offer.Terms)
			})
		}
		return err
	})
}

func agentAcceptCommand() *cli.Command {
	return asAgent(command{
		name:     "accept",
		usage:    "accept the offer in a folder",
		operands: "FOLDER",
		about:    "It is safe to repeat: the same acceptance is sent, and gets the original receipt.",
		examples: []string{"agent accept deal --terms terms.txt --mandate mandate.jws --credential agent.json --key agent.pem"},
		flags:    append(assentFlags(), textFlag("mandate", "the payer's mandate for this offer, a `FILE`")),
	}, func(c *call, client *agent.Client) error {
		assent, err := c.assent()
		if err != nil {
			return err
		}
		return c.accept(client, assent)
	})
}

func agentShowCommand() *cli.Command {
	return inAgreement(command{
		name:     "show",
		usage:    "verify an agreement's folder offline, and print its terms",
		operands: "FOLDER",
		examples: []string{"agent show deal --credential agent.json --key agent.pem"},
	}, showAgreement)
}

func showAgreement(c *call, agreement *agent.Agreement) error {
	details := agreement.Details()
	c.result(details, func(w io.Writer) {
		fmt.Fprintf(w, "agreed %s: access until %s, use until %s\n",
			report.Plain(details.AgreementID), details.AccessExpiresAt.Format(time.RFC3339), details.UseExpiresAt.Format(time.RFC3339))
		printTerms(w, details.Terms)
	})
	return nil
}

func printTerms(w io.Writer, terms agent.Terms) {
	line := func(name, format string, args ...any) {
		fmt.Fprintf(w, "  %-10s %s\n", name, report.Plain(fmt.Sprintf(format, args...)))
	}
	line("resource", "%s (%s, with service %s)", terms.ResourceURL, terms.Profile, terms.ServiceID)
	line("allows", "%s, for %s", strings.Join(terms.Actions, ", "), strings.Join(terms.Purposes, ", "))
	line("retention", "%s", report.Count(terms.RetentionSeconds, "second"))
	for _, duty := range terms.ReportUsage {
		line("report", "within %s to %s", report.Count(duty.DeadlineSeconds, "second"), duty.Endpoint)
	}
	if price := terms.Price; price != nil {
		line("price", "%s, to %s", rules.Money(price.Amount, price.Currency), price.PayeeID)
	}
	if terms.AssetDigest != "" {
		line("asset", "%s", terms.AssetDigest)
	}
	line("terms", "%s", terms.TermsDigest)
}
