package exchanging

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

func ServiceCommand() *cli.Command {
	return cmdutil.Group("service", "set up and manage an agreement service's store",
		serviceInitCommand(), serviceCredentialCommand(), serviceDisableCommand(), serviceRefreshCommand(),
		serviceRevokeCommand(),
		serviceAgreementsCommand(), serviceClientsCommand(), serviceBackupCommand(), serviceRestoreCommand(),
		serviceMoveCommand())
}

func serviceStoreFlag() cli.Flag {
	return cmdutil.PathOrURLFlag("store", "the service's store, a SQLite `DB` or a postgres:// URL")
}

func withServiceStore(use func(*cmdutil.Call, *service.Store) error) func(*cmdutil.Call) error {
	return func(c *cmdutil.Call) error {
		store, err := service.Open(c.Ctx(), c.String("store"))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w; make one with `%s service init`", err, cmdutil.Name)
		} else if err != nil {
			return err
		}
		return errors.Join(use(c, store), store.Close())
	}
}

func serviceInitCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "init",
		Usage:    "make the store of a service that an origin has appointed",
		Operands: "SERVICE",
		About: "A store serves one origin and one kind of agreement, for good. In PostgreSQL it\n" +
			"takes an empty database or schema, and any number of services may share it.",
		Examples: []string{"service init provider --store store.db --authority odexa-service.json --storage"},
		Flags: []cli.Flag{
			serviceStoreFlag(),
			cmdutil.PathFlag("authority", "a revision of the origin's authority that appoints SERVICE, a JSON `FILE`"),
			cmdutil.SwitchFlag("storage", "make storage agreements"),
			cmdutil.SwitchFlag("paid", "make paid agreements"),
		},
		Required: []string{"store", "authority"},
		Run: func(c *cmdutil.Call) error {
			authority, err := files.ReadText(c.String("authority"), wire.MaxFileBytes)
			if err != nil {
				return err
			}
			setup := service.Setup{
				Authority: authority, ServiceID: c.Args().First(), Storage: c.Bool("storage"), Paid: c.Bool("paid"),
			}
			store, err := service.Create(c.Ctx(), c.String("store"), setup)
			if err != nil {
				return fmt.Errorf("no store was made from %s: %w", c.String("authority"), err)
			}
			profile := wire.Profile{Storage: setup.Storage, Paid: setup.Paid}.String()
			c.Resultf(map[string]string{"store": store.Name(), "profile": profile, "base_url": store.BaseURL()},
				"made %s, for %s agreements at %s", store.Name(), profile, store.BaseURL())
			return store.Close()
		},
	}.Build()
}

func serviceCredentialCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "credential",
		Usage:    "make a credential for an agent, gateway, payer or admin",
		Operands: "CLIENT",
		About: "The store keeps only a hash of the secret. For a known CLIENT, the old secret\n" +
			"and its tokens stop working, the key is added to its others, and a gateway keeps\n" +
			"its prefixes unless --prefix is given. The service may be running.",
		Examples: []string{
			"service credential crawler --store store.db --role agent --key agent.jwk --principal search-co " +
				"--out agent.json",
			"service credential operator --store store.db --role admin --out admin.json",
		},
		Flags: []cli.Flag{
			serviceStoreFlag(), cmdutil.TextFlag("role", "the `ROLE`: agent, gateway, payer or admin"),
			cmdutil.PathFlag("out", "the new credential `FILE`"),
			cmdutil.KeyFlag("the client's public `KEY`; not for an admin"),
			cmdutil.TextFlag("principal", "the `ID` on whose behalf an agent acts"),
			cmdutil.ListFlag("prefix", "confine a gateway to resources beneath this `URL`; may be repeated"),
		},
		Required: []string{"store", "role", "out"},
		Run: withServiceStore(func(c *cmdutil.Call, store *service.Store) (err error) {
			client := service.Client{
				ID: c.Args().First(), Role: exchange.Role(c.String("role")), PrincipalID: c.String("principal"),
				Prefixes: c.StringSlice("prefix"),
			}
			client.Key, err = publicKey(c)
			if err != nil {
				return err
			}
			out := c.String("out")
			save := func(credential exchange.Credential) error { return credential.Save(out) }
			if err := store.Provision(c.Ctx(), client, save); err != nil {
				return fmt.Errorf("no credential was made: %w", err)
			}
			c.Resultf(map[string]string{"client_id": client.ID, "role": c.String("role"), "credential": out},
				"wrote the credential of %s %s to %s", client.Role, client.ID, out)
			return nil
		}),
	}.Build()
}

func serviceDisableCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "disable",
		Usage:    "end a client's credential and tokens at once",
		Operands: "CLIENT",
		About:    "Its records stay. `service credential` gives it a new secret.",
		Examples: []string{"service disable crawler --store store.db"},
		Flags:    []cli.Flag{serviceStoreFlag()},
		Required: []string{"store"},
		Run: withServiceStore(func(c *cmdutil.Call, store *service.Store) error {
			err := store.Disable(c.Ctx(), c.Args().First())
			if err == nil {
				c.Resultf(map[string]string{"client_id": c.Args().First()}, "disabled %s", c.Args().First())
			}
			return err
		}),
	}.Build()
}

func serviceRefreshCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "refresh",
		Usage: "fetch the origin's current authority into the store",
		About: "`build` signs under the newest revision in the store. A running service keeps it\n" +
			"current; use this before exporting from one that has stopped.",
		Examples: []string{"service refresh --store store.db"},
		Flags:    []cli.Flag{serviceStoreFlag(), cmdutil.CAFlag()},
		Required: []string{"store"},
		Run: withServiceStore(func(c *cmdutil.Call, store *service.Store) error {
			client, err := authority.NewClient(c.String("ca"))
			if err != nil {
				return err
			}
			revision, err := store.Refresh(c.Ctx(), client)
			if err == nil {
				c.Resultf(map[string]int64{"revision": revision},
					"the store holds the authority up to revision %d, which is current", revision)
			}
			return err
		}),
	}.Build()
}

func serviceRevokeCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "revoke",
		Usage:    "end access under an agreement, as an admin of the running service",
		Operands: "AGREEMENT",
		Examples: []string{"service revoke agreement-7 --credential admin.json"},
		Flags:    []cli.Flag{credentialFlag("an admin's"), cmdutil.CAFlag()},
		Required: []string{"credential"},
		Run: func(c *cmdutil.Call) error {
			id, err := loadIdentity(c)
			if err != nil {
				return err
			}
			client, err := api.NewClient(id.credential, id.http, nil, exchange.Admin)
			if err != nil {
				return err
			}
			status, err := client.Revoke(c.Ctx(), wire.ID(c.Args().First()))
			if err == nil {
				c.Resultf(status, "%s since %s", status.State, status.EffectiveAt)
			}
			return err
		},
	}.Build()
}
