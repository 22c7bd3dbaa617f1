package cli

import (
	"crypto/ecdsa"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func originCommand() *cli.Command {
	return group("origin", "keep a publisher's authority, policy and assets as static files",
		originInitCommand(), originPolicyCommand(), originAppointCommand(), originRotateCommand(),
		originHandoverCommand(), originWithdrawCommand(), originRenewCommand(), originAssetCommand())
}

func validFlag() cli.Flag {
	return &cli.StringFlag{Name: "valid", Usage: "the `DURATION` for which the new document is valid", Value: "365d"}
}

func (c *call) siteOptions() (origin.Options, error) {
	validity, err := c.period("valid")
	if err == nil && validity == 0 && c.IsSet("valid") {
		err = c.usageError("--valid must be longer than zero")
	}
	return origin.Options{Validity: validity}, err
}

// changeSite runs a command whose first operand is the site.
func changeSite(change func(*call, *origin.Site) (origin.Published, error)) func(*call) error {
	return func(c *call) error {
		options, err := c.siteOptions()
		if err != nil {
			return err
		}
		site, err := origin.Open(c.Args().First(), options)
		if err != nil {
			return err
		}
		published, err := change(c, site)
		if err == nil {
			c.printPublished(published)
		}
		return err
	}
}

func (c *call) printPublished(published origin.Published) {
	if published.Revision == 0 {
		c.resultf(published, "published asset %s", published.Digest)
		return
	}
	c.result(published, func(w io.Writer) {
		fmt.Fprintf(w, "published revision %d of %s, valid until %s, %s\n", published.Revision, published.URL, published.ExpiresAt.Format(time.RFC3339), published.Digest)
		for _, rights := range published.Services {
			fmt.Fprintf(w, "  %s may %s beneath %s, with %s\n", report.Plain(rights.ServiceID),
				strings.Join(rights.Capabilities, ", "), report.Plain(strings.Join(rights.Prefixes, " and ")), report.Count(len(rights.KeyIDs), "key"))
		}
	})
	if !published.UploadBy.IsZero() {
		c.warn("this takes a right away: upload the site within 5 minutes, by %s; an agreement made under that right between then and the upload is void, and can never be exported",
			published.UploadBy.Format(time.RFC3339))
	}
}

const uploadInTime = "Upload a revision that takes a right away within 5 minutes: agreements made between\nthen and the upload are void. docs/exchange.md says what to do if you are late."

func originInitCommand() *cli.Command {
	return command{
		name:     "init",
		usage:    "start a site that appoints no one and allows nothing",
		operands: "SITE ORIGIN",
		about:    "SITE is a folder of public files. Host it at the root of ORIGIN, with any web\nserver or with `gateway run --site`.",
		examples: []string{"origin init site https://news.example"},
		flags:    []cli.Flag{validFlag()},
		run: func(c *call) error {
			name, err := c.originOf(c.Args().Get(1))
			if err != nil {
				return err
			}
			options, err := c.siteOptions()
			if err != nil {
				return err
			}
			if _, err = origin.Create(c.Args().First(), string(name), options); err == nil {
				c.resultf(map[string]string{"site": c.Args().First(), "origin": string(name)}, "started the site of %s in %s", name, c.Args().First())
			}
			return err
		},
	}.build()
}

func originPolicyCommand() *cli.Command {
	return command{
		name:     "policy",
		usage:    "publish the next revision of the policy",
		operands: "SITE RULES",
		about:    "RULES is a JSON file, {\"rules\": [...]}; docs/exchange-api.md describes it. Any new\nrevision stops access under the agreements made before it.",
		examples: []string{"origin policy site rules.json"},
		flags:    []cli.Flag{validFlag()},
		run: changeSite(func(c *call, site *origin.Site) (published origin.Published, err error) {
			rules, err := files.ReadText(c.Args().Get(1), wire.MaxFileBytes)
			if err != nil {
				return published, err
			}
			if published, err = site.SetPolicy(rules); err != nil {
				err = fmt.Errorf("%s was not published: %w", c.Args().Get(1), err)
			} else if published.Revision == 1 {
				c.warn("the site had lost its policy, so this one starts again under a new policy_id")
			}
			return published, err
		}),
	}.build()
}

func appointmentFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("url", "the service's base `URL`"),
		textFlag("key", "the service's public `KEY`"),
		textFlag("delegation", "an `ID` for the appointment of another party; leave it out if the origin runs the service"),
		listFlag("capability", "grant only this `CAPABILITY`; a new service otherwise gets the four of an agreement service; may be repeated"),
		listFlag("prefix", "confine the service to resources beneath this `URL`; may be repeated"),
		validFlag(),
	}
}

func (c *call) appointment(serviceID string) (_ origin.Appointment, err error) {
	var key *ecdsa.PublicKey
	if c.IsSet("key") {
		key, err = c.publicKey("key")
	}
	return origin.Appointment{
		ServiceID: serviceID, BaseURL: c.String("url"), DelegationID: c.String("delegation"),
		Capabilities: c.StringSlice("capability"), Prefixes: c.StringSlice("prefix"), Key: key,
	}, err
}

func originAppointCommand() *cli.Command {
	return command{
		name:     "appoint",
		usage:    "appoint a service, or change what one may do",
		operands: "SITE SERVICE",
		about: "An agreement service has issue_agreements, issue_status, receive_events and\nexport_evidence. The other capabilities are verify_payments and publish_assets.\n" +
			"A new SERVICE needs --url and --key. For a listed one, a flag that is left out keeps\nits value. It cannot export agreements for resources outside its prefixes.\n\n" +
			"Never give the key of an agent, gateway or payer: that party's agreements may then\nnever be exported again, even if the next revision withdraws the key.\n\n" + uploadInTime,
		examples: []string{
			"origin appoint site provider --url https://provider.example/news/ --key service.jwk --delegation contract-7",
			"origin appoint site billing --url https://news.example/ --key billing.jwk --capability verify_payments",
			"origin appoint site provider --capability export_evidence",
		},
		flags: appointmentFlags(),
		run: changeSite(func(c *call, site *origin.Site) (origin.Published, error) {
			appointment, err := c.appointment(c.Args().Get(1))
			if err != nil {
				return origin.Published{}, err
			}
			return site.Appoint(appointment)
		}),
	}.build()
}

func originRotateCommand() *cli.Command {
	return command{
		name:     "rotate",
		usage:    "give a service a new key, and retire its others",
		operands: "SITE SERVICE",
		about:    uploadInTime,
		examples: []string{"origin rotate site provider --key next.jwk --overlap 7d"},
		flags: []cli.Flag{
			textFlag("key", "the new public `KEY`"),
			&cli.StringFlag{Name: "overlap", Usage: "the `DURATION` for which the old keys stay valid; 0 for a stolen key", Value: "1d"},
			validFlag(),
		},
		required: []string{"key"},
		run: changeSite(func(c *call, site *origin.Site) (origin.Published, error) {
			overlap, err := c.period("overlap")
			if err != nil {
				return origin.Published{}, err
			}
			key, err := c.publicKey("key")
			if err != nil {
				return origin.Published{}, err
			}
			return site.RotateKey(c.Args().Get(1), key, overlap)
		}),
	}.build()
}

func originHandoverCommand() *cli.Command {
	return command{
		name:     "handover",
		usage:    "appoint a successor, and leave a service only its old agreements",
		operands: "SITE OLD NEW",
		about:    "OLD still collects reports, states status and exports, under the original\ndeadlines. It makes no agreement and grants no access. The flags describe NEW,\nwhich needs --url and --key unless it is listed.\n\n" + uploadInTime,
		examples: []string{"origin handover site provider successor --url https://next.example/news/ --key next.jwk --delegation contract-8"},
		flags:    appointmentFlags(),
		run: changeSite(func(c *call, site *origin.Site) (origin.Published, error) {
			successor, err := c.appointment(c.Args().Get(2))
			if err != nil {
				return origin.Published{}, err
			}
			return site.HandOver(c.Args().Get(1), successor)
		}),
	}.build()
}

func originWithdrawCommand() *cli.Command {
	return command{
		name:     "withdraw",
		usage:    "end a service's appointment altogether",
		operands: "SITE SERVICE",
		about:    "The service can then no longer export either, so collect its bundles first.\n\n" + uploadInTime,
		examples: []string{"origin withdraw site provider"},
		flags:    []cli.Flag{validFlag()},
		run:      changeSite(func(c *call, site *origin.Site) (origin.Published, error) { return site.Withdraw(c.Args().Get(1)) }),
	}.build()
}

func originRenewCommand() *cli.Command {
	return command{
		name:     "renew",
		usage:    "publish the same appointments for a new period",
		operands: "SITE",
		about:    "The policy has a period of its own, which `origin policy` renews.",
		examples: []string{"origin renew site --valid 90d"},
		flags:    []cli.Flag{validFlag()},
		run:      changeSite(func(_ *call, site *origin.Site) (origin.Published, error) { return site.Renew() }),
	}.build()
}

func originAssetCommand() *cli.Command {
	return command{
		name:     "asset",
		usage:    "sign a file as the current version of a resource",
		operands: "SITE FILE",
		about:    "Only the signed record enters SITE, not FILE itself.",
		examples: []string{"origin asset site articles/tides.txt --url https://news.example/articles/tides.txt --id tides --version 1 --key assets.pem"},
		flags: []cli.Flag{
			textFlag("url", "the resource's `URL`"), textFlag("id", "the asset's `ID`"), textFlag("version", "this version's `ID`"),
			textFlag("key", "the private `KEY` of a service that may publish_assets"),
			listFlag("depends", "the `DIGEST` of an asset that this one depends on; may be repeated"),
		},
		required: []string{"url", "id", "version", "key"},
		run: changeSite(func(c *call, site *origin.Site) (origin.Published, error) {
			key, err := keyfile.Private(c.String("key"))
			if err != nil {
				return origin.Published{}, err
			}
			content, err := os.Open(c.Args().Get(1))
			if err != nil {
				return origin.Published{}, err
			}
			defer content.Close()
			return site.PublishAsset(key, origin.Asset{
				AssetID: c.String("id"), VersionID: c.String("version"), ResourceURL: c.String("url"), Content: content, Dependencies: c.StringSlice("depends"),
			})
		}),
	}.build()
}
