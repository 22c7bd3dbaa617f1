package exchanging

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// listing prints one JSON line a row, or a table under its headings.
type listing struct {
	call     *cmdutil.Call
	headings string // separated by tabs
	table    *tabwriter.Writer
	rows     int
}

func (l *listing) add(value any, cells ...any) error {
	l.rows++
	l.call.Result(value, func(w io.Writer) {
		if l.table == nil {
			l.table = tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(l.table, l.headings)
		}
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = report.Plain(fmt.Sprint(cell))
		}
		fmt.Fprintln(l.table, strings.Join(texts, "\t"))
	})
	return l.call.Stdout.Err
}

// end takes the name of what was listed.
func (l *listing) end(noun string) {
	if l.table != nil {
		l.table.Flush() // standard output keeps any error
	}
	l.call.Warn("%s", report.Count(l.rows, noun))
}

func serviceAgreementsCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "agreements",
		Usage:    "list the agreements in a store, oldest first",
		About:    "It reads the store as it is, and verifies nothing. The service may be running.",
		Examples: []string{"service agreements --store store.db", "service agreements --store store.db --unpaid --json"},
		Flags: []cli.Flag{
			serviceStoreFlag(), cmdutil.TextFlag("client", "list only those of the agent, payer or gateway with this `ID`"),
			cmdutil.SwitchFlag("unpaid", "list only those with a price and no confirmed payment"),
		},
		Required: []string{"store"},
		Run:      withServiceStore(listAgreements),
	}.Build()
}

func listAgreements(c *cmdutil.Call, store *service.Store) error {
	list := listing{call: c, headings: "AGREEMENT\tCLIENT\tSTATE\tISSUED\tPAYMENT\tADMISSIONS\tREPORTS\tRESOURCE"}
	filter := service.AgreementFilter{ClientID: c.String("client"), Unpaid: c.Bool("unpaid")}
	err := store.Agreements(c.Ctx(), filter, func(a service.ListedAgreement) error {
		return list.add(a, a.AgreementID, a.ClientID, a.State, a.IssuedAt.Format(time.RFC3339), describePayment(a), a.Admissions, a.Reports, a.ResourceURL)
	})
	if err == nil {
		list.end("agreement")
	}
	return err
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

func listClients(c *cmdutil.Call, store *service.Store) error {
	clients, err := store.Clients(c.Ctx())
	if err != nil {
		return err
	}
	list := listing{call: c, headings: "CLIENT\tROLE\tSTATE\tKEYS\tAGREEMENTS\tFOR"}
	for _, client := range clients {
		scope := client.PrincipalID + strings.Join(client.Prefixes, " ")
		if err := list.add(client, client.ClientID, client.Role, describeClient(client), len(client.KeyIDs), client.Agreements, scope); err != nil {
			return err
		}
	}
	list.end("client")
	return nil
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
