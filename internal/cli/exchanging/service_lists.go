package exchanging

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func serviceAgreementsCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "agreements",
		Usage: "list the agreements in a store, oldest first",
		About: "It reads the store as it is, and verifies nothing. The service may be running.",
		Examples: []string{
			"service agreements --store store.db", "service agreements --store store.db --unpaid --json",
		},
		Flags: []cli.Flag{
			serviceStoreFlag(),
			cmdutil.TextFlag("client", "list only those of the agent, payer or gateway with this `ID`"),
			cmdutil.SwitchFlag("unpaid", "list only those with a price and no confirmed payment"),
		},
		Required: []string{"store"},
		Run:      withServiceStore(listAgreements),
	}.Build()
}

var agreementColumns = []text.Column[service.ListedAgreement]{
	text.Shown("AGREEMENT", func(a service.ListedAgreement) any { return a.AgreementID }),
	text.Shown("CLIENT", func(a service.ListedAgreement) any { return a.ClientID }),
	text.Shown("STATE", func(a service.ListedAgreement) any { return a.State }),
	text.Shown("ISSUED", func(a service.ListedAgreement) any { return a.IssuedAt }),
	text.Shown("PAYMENT", func(a service.ListedAgreement) any { return describePayment(a) }),
	text.Shown("ADMISSIONS", func(a service.ListedAgreement) any { return a.Admissions }),
	text.Shown("REPORTS", func(a service.ListedAgreement) any { return a.Reports }),
	text.Shown("RESOURCE", func(a service.ListedAgreement) any { return a.ResourceURL }),
}

func listAgreements(c *cmdutil.Call, store *service.Store) error {
	rows := cmdutil.NewRows(c, agreementColumns)
	filter := service.AgreementFilter{ClientID: c.String("client"), Unpaid: c.Bool("unpaid")}
	if err := store.Agreements(c.Ctx(), filter, rows.Print); err != nil {
		return err
	}
	rows.Flush() // standard output keeps any error
	c.Warn("%s", text.Count(rows.Count, "agreement"))
	return nil
}

func describePayment(a service.ListedAgreement) string {
	switch a.Payment {
	case "free":
		return a.Payment
	case "none":
		return "unpaid, " + rules.Money(a.Amount, a.Currency)
	}
	return a.Payment + ", " + rules.Money(a.Amount, a.Currency)
}

func serviceClientsCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "clients",
		Usage:    "list the clients in a store",
		About:    "The service may be running. With --json, each client's key thumbprints are listed too.",
		Examples: []string{"service clients --store store.db"},
		Flags:    []cli.Flag{serviceStoreFlag()},
		Required: []string{"store"},
		Run:      withServiceStore(listClients),
	}.Build()
}

var clientColumns = []text.Column[service.ListedClient]{
	text.Shown("CLIENT", func(c service.ListedClient) any { return c.ClientID }),
	text.Shown("ROLE", func(c service.ListedClient) any { return c.Role }),
	text.Shown("STATE", func(c service.ListedClient) any { return describeClient(c) }),
	text.Shown("KEYS", func(c service.ListedClient) any { return len(c.KeyIDs) }),
	text.Shown("AGREEMENTS", func(c service.ListedClient) any { return c.Agreements }),
	text.Shown("FOR", func(c service.ListedClient) any { return c.PrincipalID + strings.Join(c.Prefixes, " ") }),
}

func listClients(c *cmdutil.Call, store *service.Store) error {
	clients, err := store.Clients(c.Ctx())
	if err != nil {
		return err
	}
	cmdutil.PrintRows(c, clientColumns, clients)
	c.Warn("%s", text.Count(len(clients), "client"))
	return c.Stdout.Err
}

func describeClient(client service.ListedClient) string {
	state := "enabled"
	if client.Disabled {
		state = "disabled"
	}
	if client.Barred {
		state += ", barred"
	}
	return state
}
