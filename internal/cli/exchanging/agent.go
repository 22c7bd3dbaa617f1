package exchanging

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/keys"
)

func AgentCommand() *cli.Command {
	return cmdutil.Group("agent", "agree terms with a publisher, fetch, report and revoke",
		agentAgreeCommand(), agentCollectCommand(), agentOfferCommand(), agentAcceptCommand(), agentShowCommand(),
		agentFetchCommand(),
		agentReportCommand(), agentFlushCommand(), agentStatusCommand(), agentRevokeCommand())
}

// asAgent gives a command the flags that say who the agent is.
func asAgent(spec cmdutil.Command, run func(*cmdutil.Call, *agent.Client) error) *cli.Command {
	spec.Flags = append(spec.Flags, agentFlags()...)
	spec.Required = append(spec.Required, "credential", "key")
	spec.Run = func(c *cmdutil.Call) error {
		client, err := loadAgent(c, keys.Open)
		if err != nil {
			return err
		}
		return run(c, client)
	}
	return spec.Build()
}

func agentFlags() []cli.Flag {
	return []cli.Flag{
		credentialFlag("the agent's"), cmdutil.KeyFlag("the agent's private `KEY`", "ODEXA_AGENT_KEY"),
		cmdutil.CAFlag(),
	}
}

func loadAgent(c *cmdutil.Call, open keyOpener) (*agent.Client, error) {
	id, err := loadIdentityWith(c, open)
	if err != nil {
		return nil, err
	}
	release, _, _ := strings.Cut(c.App.Version, " ")
	userAgent := cmp.Or(c.String("user-agent"), cmdutil.Name+"/"+release)
	return agent.New(agent.Config{Credential: id.credential, Key: id.key, HTTP: id.http, UserAgent: userAgent})
}

// inAgreement is asAgent for a command whose first operand is an agreement's folder.
func inAgreement(spec cmdutil.Command, run func(*cmdutil.Call, *agent.Agreement) error) *cli.Command {
	return asAgent(spec, func(c *cmdutil.Call, client *agent.Client) error {
		if err := refuseWorkspace(c); err != nil {
			return err
		}
		agreement, err := client.Open(c.Args().First())
		if err != nil {
			return err
		}
		return run(c, agreement)
	})
}

func refuseWorkspace(c *cmdutil.Call) error {
	if workspace.Is(c.Args().First()) {
		return c.UsageError("%s is a workspace; name one agreement's folder in it, as `custody find` prints it",
			c.Args().First())
	}
	return nil
}

func requestFlags() []cli.Flag {
	return []cli.Flag{
		cmdutil.ListFlag("action", "an `ACTION` to ask for, instead of retrieve alone; may be repeated"),
		cmdutil.ListFlag("purpose", "a `PURPOSE` to ask for; may be repeated"),
		cmdutil.TextFlag("access", "the `DURATION` for which to fetch"),
		cmdutil.TextFlag("use", "the `DURATION` for which to use what was fetched"),
	}
}

var requestRequired = []string{"purpose", "access", "use"}

// readRequest reads the requestFlags. It leaves the URL to its caller.
func readRequest(c *cmdutil.Call) (request agent.Request, err error) {
	request = agent.Request{Actions: c.StringSlice("action"), Purposes: c.StringSlice("purpose")}
	if len(request.Actions) == 0 {
		request.Actions = []string{"retrieve"}
	}
	request.Access, err = c.Period("access")
	if err != nil {
		return request, err
	}
	request.Use, err = c.Period("use")
	return request, err
}

func getOffer(c *cmdutil.Call, client *agent.Client) (*agent.Offer, error) {
	request, err := readRequest(c)
	if err != nil {
		return nil, err
	}
	request.ResourceURL = c.Args().Get(1)
	return client.Offer(c.Ctx(), c.Args().First(), request)
}

func assentFlags() []cli.Flag {
	return []cli.Flag{
		cmdutil.PathFlag("terms", "agree only to the human terms in this `FILE`, byte for byte"),
		cmdutil.TextFlag("terms-digest", "agree only to the human terms with this `DIGEST`"),
	}
}

func readAssent(c *cmdutil.Call) (assent agent.Assent, err error) {
	if c.IsSet("terms") == c.IsSet("terms-digest") {
		return assent, c.UsageError(
			"say which terms you agree to, with either --terms or --terms-digest; `agent offer` fetches them")
	}
	assent.TermsDigest = c.String("terms-digest")
	if c.IsSet("terms") {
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

func accept(c *cmdutil.Call, client *agent.Client, assent agent.Assent) error {
	agreement, err := client.Accept(c.Ctx(), c.Args().First(), assent)
	if err != nil {
		return err
	}
	return showAgreement(c, agreement)
}

func agentAgreeCommand() *cli.Command {
	return asAgent(cmdutil.Command{
		Name:     "agree",
		Usage:    "ask for a free offer and accept it, under terms that you have read",
		Operands: "FOLDER URL",
		About: "FOLDER, which is new, keeps the agreement. If a reply was lost, the same command\n" +
			"gets the original receipt. For a price, use `agent offer` and `agent accept`.",
		Examples: []string{
			"agent agree deal https://news.example/articles/tides.txt --purpose search --access 1h --use 30d " +
				"--terms terms.txt --credential agent.json --key agent.pem",
		},
		Flags:    slices.Concat(requestFlags(), assentFlags()),
		Required: slices.Clone(requestRequired),
	}, func(c *cmdutil.Call, client *agent.Client) error {
		assent, err := readAssent(c)
		if err != nil {
			return err
		}
		if _, err := getOffer(c, client); errors.Is(err, agent.ErrPending) {
			c.Warn("resuming the acceptance that waits in %s, whatever this command line asks for", c.Args().First())
		} else if err != nil {
			return err
		}
		return accept(c, client, assent)
	})
}

func agentOfferCommand() *cli.Command {
	return asAgent(cmdutil.Command{
		Name:     "offer",
		Usage:    "ask for an offer, verify it and keep it, without accepting",
		Operands: "FOLDER URL",
		About: "The offer is FOLDER/offer.json, and its human terms FOLDER/terms.txt. It lasts\n" +
			"60 seconds; asking again replaces it.",
		Examples: []string{
			"agent offer deal https://news.example/articles/tides.txt --purpose search --access 1h --use 30d " +
				"--credential agent.json --key agent.pem",
		},
		Flags:    requestFlags(),
		Required: slices.Clone(requestRequired),
	}, func(c *cmdutil.Call, client *agent.Client) error {
		offer, err := getOffer(c, client)
		if err == nil {
			c.Result(offer, func(w io.Writer) {
				fmt.Fprintf(w, "offer, open until %s\n", offer.ExpiresAt.Format(time.RFC3339))
				printTerms(w, offer.Terms)
			})
		}
		return err
	})
}

func agentAcceptCommand() *cli.Command {
	return asAgent(cmdutil.Command{
		Name:     "accept",
		Usage:    "accept the offer in a folder",
		Operands: "FOLDER",
		About: "It is safe to repeat: the same acceptance is sent, and gets the original receipt, even\n" +
			"while the origin is down.",
		Examples: []string{
			"agent accept deal --terms terms.txt --mandate mandate.jws --credential agent.json --key agent.pem",
		},
		Flags: append(assentFlags(), cmdutil.PathFlag("mandate", "the payer's mandate for this offer, a `FILE`")),
	}, func(c *cmdutil.Call, client *agent.Client) error {
		assent, err := readAssent(c)
		if err != nil {
			return err
		}
		return accept(c, client, assent)
	})
}

func agentShowCommand() *cli.Command {
	return inAgreement(cmdutil.Command{
		Name:     "show",
		Usage:    "verify an agreement's folder offline, and print its terms",
		Operands: "FOLDER",
		Examples: []string{"agent show deal --credential agent.json --key agent.pem"},
	}, showAgreement)
}

func showAgreement(c *cmdutil.Call, agreement *agent.Agreement) error {
	details := agreement.Details()
	c.Result(details, func(w io.Writer) {
		fmt.Fprintf(w, "agreed %s: access until %s, use until %s\n",
			text.Plain(details.AgreementID), details.AccessExpiresAt.Format(time.RFC3339),
			details.UseExpiresAt.Format(time.RFC3339))
		printTerms(w, details.Terms)
	})
	return nil
}

func printTerms(w io.Writer, terms agent.Terms) {
	line := func(name, format string, args ...any) {
		fmt.Fprintf(w, "  %-10s %s\n", name, text.Plain(fmt.Sprintf(format, args...)))
	}
	line("resource", "%s (%s, with service %s)", terms.ResourceURL, terms.Profile, terms.ServiceID)
	line("allows", "%s, for %s", strings.Join(terms.Actions, ", "), strings.Join(terms.Purposes, ", "))
	line("retention", "%s", text.Count(terms.RetentionSeconds, "second"))
	for _, duty := range terms.ReportUsage {
		line("report", "within %s to %s", text.Count(duty.DeadlineSeconds, "second"), duty.Endpoint)
	}
	if price := terms.Price; price != nil {
		line("price", "%s, to %s", rules.Money(price.Amount, price.Currency), price.PayeeID)
	}
	if terms.AssetDigest != "" {
		line("asset", "%s", terms.AssetDigest)
	}
	line("terms", "%s", terms.TermsDigest)
}
