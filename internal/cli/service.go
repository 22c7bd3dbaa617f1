package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

func serviceCommand() *cli.Command {
	return group("service", "set up and manage an agreement service's store",
		serviceInitCommand(), serviceCredentialCommand(), serviceDisableCommand(), serviceRefreshCommand(), serviceRevokeCommand())
}

func serviceStoreFlag() cli.Flag { return textFlag("store", "the service's store, a SQLite `DB`") }

func withServiceStore(use func(*call, *service.Store) error) func(*call) error {
	return func(c *call) error {
		store, err := service.Open(c.ctx(), c.String("store"))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w; make one with `%s service init`", err, program)
		} else if err != nil {
			return err
		}
		return errors.Join(use(c, store), store.Close())
	}
}

func serviceInitCommand() *cli.Command {
	return command{
		name:     "init",
		usage:    "make the store of a service that an origin has appointed",
		operands: "SERVICE",
		about:    "A store serves one origin and one kind of agreement, for good.",
		examples: []string{"service init provider --store store.db --authority odexa-service.json --storage"},
		flags: []cli.Flag{
			serviceStoreFlag(), textFlag("authority", "a revision of the origin's authority that appoints SERVICE, a JSON `FILE`"),
			switchFlag("storage", "make storage agreements"), switchFlag("paid", "make paid agreements"),
		},
		required: []string{"store", "authority"},
		run: func(c *call) error {
			authority, err := files.ReadText(c.String("authority"), wire.MaxFileBytes)
			if err != nil {
				return err
			}
			setup := service.Setup{Authority: authority, ServiceID: c.Args().First(), Storage: c.Bool("storage"), Paid: c.Bool("paid")}
			store, err := service.Create(c.ctx(), c.String("store"), setup)
			if err != nil {
				return fmt.Errorf("no store was made from %s: %w", c.String("authority"), err)
			}
			profile := wire.Profile{Storage: setup.Storage, Paid: setup.Paid}.String()
			c.resultf(map[string]string{"store": c.String("store"), "profile": profile, "base_url": store.BaseURL()},
				"made %s, for %s agreements at %s", c.String("store"), profile, store.BaseURL())
			return store.Close()
		},
	}.build()
}

func serviceCredentialCommand() *cli.Command {
	return command{
		name:     "credential",
		usage:    "make a credential for an agent, gateway, payer or admin",
		operands: "CLIENT",
		about:    "The store keeps only a hash of the secret. For a known CLIENT, the old secret\nand its tokens stop working, the key is added to its others, and a gateway keeps\nits prefixes unless --prefix is given. The service may be running.",
		examples: []string{
			"service credential crawler --store store.db --role agent --key agent.jwk --principal search-co --out agent.json",
			"service credential operator --store store.db --role admin --out admin.json",
		},
		flags: []cli.Flag{
			serviceStoreFlag(), textFlag("role", "the `ROLE`: agent, gateway, payer or admin"), textFlag("out", "the new credential `FILE`"),
			textFlag("key", "the client's public `KEY`; not for an admin"), textFlag("principal", "the `ID` on whose behalf an agent acts"),
			listFlag("prefix", "confine a gateway to resources beneath this `URL`; may be repeated"),
		},
		required: []string{"store", "role", "out"},
		run: withServiceStore(func(c *call, store *service.Store) (err error) {
			client := service.Client{ID: c.Args().First(), Role: exchange.Role(c.String("role")), PrincipalID: c.String("principal"), Prefixes: c.StringSlice("prefix")}
			if c.IsSet("key") {
				if client.Key, err = c.publicKey("key"); err != nil {
					return err
				}
			}
			out := c.String("out")
			if err := store.Provision(c.ctx(), client, func(credential exchange.Credential) error { return credential.Save(out) }); err != nil {
				return fmt.Errorf("no credential was made: %w", err)
			}
			c.resultf(map[string]string{"client_id": client.ID, "role": c.String("role"), "credential": out}, "wrote the credential of %s %s to %s", client.Role, client.ID, out)
			return nil
		}),
	}.build()
}

func serviceDisableCommand() *cli.Command {
	return command{
		name:     "disable",
		usage:    "end a client's credential and tokens at once",
		operands: "CLIENT",
		about:    "Its records stay. `service credential` gives it a new secret.",
		examples: []string{"service disable crawler --store store.db"},
		flags:    []cli.Flag{serviceStoreFlag()},
		required: []string{"store"},
		run: withServiceStore(func(c *call, store *service.Store) error {
			err := store.Disable(c.ctx(), c.Args().First())
			if err == nil {
				c.resultf(map[string]string{"client_id": c.Args().First()}, "disabled %s", c.Args().First())
			}
			return err
		}),
	}.build()
}

func serviceRefreshCommand() *cli.Command {
	return command{
		name:     "refresh",
		usage:    "fetch the origin's current authority into the store",
		about:    "`build` signs under the newest revision in the store. A running service keeps it\ncurrent; use this before exporting from one that has stopped.",
		examples: []string{"service refresh --store store.db"},
		flags:    []cli.Flag{serviceStoreFlag(), caFlag()},
		required: []string{"store"},
		run: withServiceStore(func(c *call, store *service.Store) error {
			client, err := authority.NewClient(c.String("ca"))
			if err != nil {
				return err
			}
			revision, err := store.Refresh(c.ctx(), client)
			if err == nil {
				c.resultf(map[string]int64{"revision": revision}, "the store holds the authority up to revision %d, which is current", revision)
			}
			return err
		}),
	}.build()
}

func serviceRevokeCommand() *cli.Command {
	return command{
		name:     "revoke",
		usage:    "end access under an agreement, as an admin of the running service",
		operands: "AGREEMENT",
		examples: []string{"service revoke agreement-7 --credential admin.json"},
		flags:    []cli.Flag{credentialFlag("an admin's"), caFlag()},
		required: []string{"credential"},
		run: func(c *call) error {
			id, err := c.identity()
			if err != nil {
				return err
			}
			client, err := api.NewClient(id.credential, id.http, nil, exchange.Admin)
			if err != nil {
				return err
			}
			status, err := client.Revoke(c.ctx(), wire.ID(c.Args().First()))
			if err == nil {
				c.resultf(status, "%s since %s", status.State, status.EffectiveAt)
			}
			return err
		},
	}.build()
}

func serveCommand() *cli.Command {
	return command{
		name:     "serve",
		usage:    "run the agreement service",
		about:    "It runs until it is interrupted, and logs to standard error. Give --key twice to\nkeep running through a rotation: the one that the origin lists is used.",
		examples: []string{"serve --store store.db --key service.pem --terms terms.txt --tls-cert tls.pem --tls-key tls-key.pem"},
		flags: append([]cli.Flag{
			serviceStoreFlag(), listFlag("key", "the service's private `KEY`; may be repeated"),
			textFlag("terms", "the human terms of every offer, a `FILE` that is served byte for byte"), caFlag(),
		}, serverFlags("127.0.0.1:8444")...),
		required: []string{"store", "key", "terms", "tls-cert", "tls-key"},
		run:      withServiceStore(runServe),
	}.build()
}

func runServe(c *call, store *service.Store) (err error) {
	config := service.Config{Log: c.serverLog()}
	for _, path := range c.StringSlice("key") {
		key, err := keyfile.Private(path)
		if err != nil {
			return err
		}
		config.Keys = append(config.Keys, key)
	}
	if config.Terms, err = files.Read(c.String("terms"), wire.MaxFileBytes); err != nil {
		return err
	}
	if config.HTTP, err = authority.NewClient(c.String("ca")); err != nil {
		return err
	}
	handler, err := service.New(store, config)
	if err != nil {
		return err
	}
	defer handler.Close()
	return c.serveHTTPS(api.Server{Handler: handler, AnswerWithin: 2 * time.Minute, Log: config.Log}, store.BaseURL(), time.Minute, func() { handler.Refresh(c.ctx()) })
}
