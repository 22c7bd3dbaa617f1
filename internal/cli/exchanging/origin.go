package exchanging

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/keys"
)

func OriginCommand() *cli.Command {
	return cmdutil.Group("origin", "keep a publisher's authority, policy and assets as static files",
		originInitCommand(), originPolicyCommand(), originAppointCommand(), originRotateCommand(),
		originHandoverCommand(), originWithdrawCommand(), originRenewCommand(), originAssetCommand(),
		originCheckCommand())
}

func validFlag() cli.Flag {
	return &cli.StringFlag{Name: "valid", Usage: "the `DURATION` for which the new document is valid", Value: "365d"}
}

func dryRunFlag() cli.Flag {
	return cmdutil.SwitchFlag("dry-run", "say what this would publish and end, and change nothing")
}

func siteOptions(c *cmdutil.Call) (origin.Options, error) {
	validity, err := positivePeriod(c, "valid")
	warn := func(consequence string) { c.Warn("warning: %s", consequence) }
	return origin.Options{Validity: validity, Context: c.Ctx(), Warn: warn, DryRun: c.Bool("dry-run")}, err
}

// changeSite runs a command whose first operand is the site.
func changeSite(change func(*cmdutil.Call, *origin.Site) (origin.Published, error)) func(*cmdutil.Call) error {
	return func(c *cmdutil.Call) error {
		options, err := siteOptions(c)
		if err != nil {
			return err
		}
		site, err := origin.Open(c.Args().First(), options)
		if err != nil {
			return err
		}
		published, err := change(c, site)
		if err == nil {
			printPublished(c, published)
		}
		return err
	}
}

func printPublished(c *cmdutil.Call, published origin.Published) {
	if published.Revision == 0 {
		c.Resultf(published, "published asset %s", published.Digest)
		return
	}
	verb := "published"
	if c.Bool("dry-run") {
		verb = "would publish"
	}
	c.Result(published, func(w io.Writer) {
		fmt.Fprintf(w, "%s revision %d of %s, valid until %s, %s\n",
			verb, published.Revision, published.URL, published.ExpiresAt.Format(time.RFC3339), published.Digest)
		for _, rights := range published.Services {
			fmt.Fprintf(w, "  %s may %s beneath %s, with %s\n", text.Plain(rights.ServiceID),
				strings.Join(rights.Capabilities, ", "), text.Plain(strings.Join(rights.Prefixes, " and ")),
				text.Count(len(rights.KeyIDs), "key"))
		}
	})
	if !published.UploadBy.IsZero() && !c.Bool("dry-run") {
		c.Warn("this takes a right away: upload the site within 5 minutes, by %s; "+
			"an agreement made under that right between then and the upload is void, and can never be exported",
			published.UploadBy.Format(time.RFC3339))
	}
}

const uploadInTime = "Upload a revision that takes a right away within 5 minutes: agreements made between\n" +
	"then and the upload are void. docs/operator.md says what to do if you are late."

func originInitCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "init",
		Usage:    "start a site that appoints no one and allows nothing",
		Operands: "SITE ORIGIN",
		About: "SITE is a folder of public files. Host it at the root of ORIGIN, with any web\n" +
			"server or with `gateway run --site`.",
		Examples: []string{"origin init site https://news.example"},
		Flags:    []cli.Flag{validFlag()},
		Run: func(c *cmdutil.Call) error {
			name, err := c.OriginOf(c.Args().Get(1))
			if err != nil {
				return err
			}
			options, err := siteOptions(c)
			if err != nil {
				return err
			}
			if _, err := origin.Create(c.Args().First(), string(name), options); err != nil {
				return err
			}
			c.Resultf(map[string]string{"site": c.Args().First(), "origin": string(name)},
				"started the site of %s in %s", name, c.Args().First())
			return nil
		},
	}.Build()
}

func originPolicyCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "policy",
		Usage:    "publish the next revision of the policy",
		Operands: "SITE RULES",
		About: "RULES is a JSON file, {\"rules\": [...]}; docs/exchange-api.md describes it. Any new\n" +
			"revision stops access under the agreements made before it, paid ones too, and the\n" +
			"command first says what that is.",
		Examples: []string{"origin policy site rules.json"},
		Flags:    []cli.Flag{validFlag(), dryRunFlag()},
		Run: changeSite(func(c *cmdutil.Call, site *origin.Site) (published origin.Published, err error) {
			rules, err := files.ReadText(c.Args().Get(1), wire.MaxFileBytes)
			if err != nil {
				return published, err
			}
			published, err = site.SetPolicy(rules)
			if err != nil {
				return published, fmt.Errorf("%s was not published: %w", c.Args().Get(1), err)
			}
			if published.Revision == 1 {
				c.Warn("the site had lost its policy, so this one starts again under a new policy_id")
			}
			return published, err
		}),
	}.Build()
}

func appointmentFlags() []cli.Flag {
	return []cli.Flag{
		cmdutil.TextFlag("url", "the service's base `URL`"),
		cmdutil.KeyFlag("the service's public `KEY`"),
		cmdutil.TextFlag("delegation",
			"an `ID` for the appointment of another party; leave it out if the origin runs the service"),
		cmdutil.ListFlag("capability", "grant only this `CAPABILITY`; "+
			"a new service otherwise gets the four of an agreement service; may be repeated"),
		cmdutil.ListFlag("prefix", "confine the service to resources beneath this `URL`; may be repeated"),
		validFlag(), dryRunFlag(),
	}
}

func readAppointment(c *cmdutil.Call, serviceID string) (origin.Appointment, error) {
	key, err := publicKey(c)
	return origin.Appointment{
		ServiceID: serviceID, BaseURL: c.String("url"), DelegationID: c.String("delegation"),
		Capabilities: c.StringSlice("capability"), Prefixes: c.StringSlice("prefix"), Key: key,
	}, err
}

func originAppointCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "appoint",
		Usage:    "appoint a service, or change what one may do",
		Operands: "SITE SERVICE",
		About: "An agreement service has issue_agreements, issue_status, receive_events and\n" +
			"export_evidence. The other capabilities are verify_payments and publish_assets.\n" +
			"A new SERVICE needs --url and --key. For a listed one, a flag that is left out keeps\n" +
			"its value. It cannot export agreements for resources outside its prefixes.\n\n" +
			"Never give the key of an agent, gateway or payer: that party then needs a new id and\n" +
			"key, and its agreements go on only until the revision before this one ends.\n\n" + uploadInTime,
		Examples: []string{
			"origin appoint site provider --url https://provider.example/news/ --key service.jwk " +
				"--delegation contract-7",
			"origin appoint site billing --url https://news.example/ --key billing.jwk --capability verify_payments",
			"origin appoint site provider --capability export_evidence",
		},
		Flags: appointmentFlags(),
		Run: changeSite(func(c *cmdutil.Call, site *origin.Site) (origin.Published, error) {
			appointment, err := readAppointment(c, c.Args().Get(1))
			if err != nil {
				return origin.Published{}, err
			}
			return site.Appoint(appointment)
		}),
	}.Build()
}

func originRotateCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "rotate",
		Usage:    "give a service a new key, and retire its others",
		Operands: "SITE SERVICE",
		About:    uploadInTime,
		Examples: []string{"origin rotate site provider --key next.jwk --overlap 7d"},
		Flags: []cli.Flag{
			cmdutil.KeyFlag("the new public `KEY`"),
			&cli.StringFlag{
				Name: "overlap", Usage: "the `DURATION` for which the old keys stay valid; 0 for a stolen key",
				Value: "1d",
			},
			validFlag(),
		},
		Required: []string{"key"},
		Run: changeSite(func(c *cmdutil.Call, site *origin.Site) (origin.Published, error) {
			overlap, err := c.Period("overlap")
			if err != nil {
				return origin.Published{}, err
			}
			key, err := publicKey(c)
			if err != nil {
				return origin.Published{}, err
			}
			return site.RotateKey(c.Args().Get(1), key, overlap)
		}),
	}.Build()
}

func originHandoverCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "handover",
		Usage:    "appoint a successor, and leave a service only its old agreements",
		Operands: "SITE OLD NEW",
		About: "OLD still collects reports, states status and exports, under the original\n" +
			"deadlines. It makes no agreement and grants no access. The flags describe NEW,\n" +
			"which needs --url and --key unless it is listed.\n\n" + uploadInTime,
		Examples: []string{
			"origin handover site provider successor --url https://next.example/news/ --key next.jwk " +
				"--delegation contract-8",
		},
		Flags: appointmentFlags(),
		Run: changeSite(func(c *cmdutil.Call, site *origin.Site) (origin.Published, error) {
			successor, err := readAppointment(c, c.Args().Get(2))
			if err != nil {
				return origin.Published{}, err
			}
			return site.HandOver(c.Args().Get(1), successor)
		}),
	}.Build()
}

func originWithdrawCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "withdraw",
		Usage:    "end a service's appointment altogether",
		Operands: "SITE SERVICE",
		About: "The service then takes no report, so every copy still held under its agreements becomes\n" +
			"end_missing. Use `origin handover` until the last copy has ended. It can no longer export\n" +
			"either, so collect its bundles first.\n\n" + uploadInTime,
		Examples: []string{"origin withdraw site provider"},
		Flags:    []cli.Flag{validFlag(), dryRunFlag()},
		Run: changeSite(func(c *cmdutil.Call, site *origin.Site) (origin.Published, error) {
			return site.Withdraw(c.Args().Get(1))
		}),
	}.Build()
}

func originRenewCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "renew",
		Usage:    "publish the same appointments for a new period",
		Operands: "SITE",
		About:    "The policy has a period of its own, which `origin policy` renews.",
		Examples: []string{"origin renew site --valid 90d"},
		Flags:    []cli.Flag{validFlag()},
		Run: changeSite(func(_ *cmdutil.Call, site *origin.Site) (origin.Published, error) {
			return site.Renew()
		}),
	}.Build()
}

func originAssetCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "asset",
		Usage:    "sign a file as the current version of a resource",
		Operands: "SITE FILE",
		About:    "Only the signed record enters SITE, not FILE itself.",
		Examples: []string{
			"origin asset site articles/tides.txt --url https://news.example/articles/tides.txt --id tides " +
				"--version 1 --key assets.pem",
		},
		Flags: []cli.Flag{
			cmdutil.TextFlag("url", "the resource's `URL`"), cmdutil.TextFlag("id", "the asset's `ID`"),
			cmdutil.TextFlag("version", "this version's `ID`"),
			cmdutil.KeyFlag("the private `KEY` of a service that may publish_assets"),
			cmdutil.ListFlag("depends", "the `DIGEST` of an asset that this one depends on; may be repeated"),
		},
		Required: []string{"url", "id", "version", "key"},
		Run: changeSite(func(c *cmdutil.Call, site *origin.Site) (origin.Published, error) {
			key, err := keys.Open(c.Ctx(), c.String("key"))
			if err != nil {
				return origin.Published{}, err
			}
			content := files.Interruptible(c.Ctx(), func() (io.ReadCloser, error) { return files.Open(c.Args().Get(1)) })
			defer content.Close()
			return site.PublishAsset(key, origin.Asset{
				AssetID: c.String("id"), VersionID: c.String("version"), ResourceURL: c.String("url"), Content: content,
				Dependencies: c.StringSlice("depends"),
			})
		}),
	}.Build()
}
