package exchanging

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func GatewayCommand() *cli.Command {
	return cmdutil.Group("gateway", "guard a publisher's resources, and report each delivery", gatewayRunCommand(),
		gatewayFlushCommand(), gatewayJournalCommand())
}

func gatewayFlushCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "flush",
		Usage:    "send the reports that wait in a journal, whether or not its gateway is running",
		Examples: []string{"gateway flush --journal gateway.db --credential gateway.json --key gateway.pem"},
		Flags: []cli.Flag{
			cmdutil.PathFlag("journal", "the gateway's journal, a SQLite `DB`"), credentialFlag("the gateway's"),
			cmdutil.KeyFlag("the gateway's private `KEY`"), cmdutil.CAFlag(),
		},
		Required: []string{"journal", "credential", "key"},
		Run: func(c *cmdutil.Call) error {
			id, err := loadIdentity(c)
			if err != nil {
				return err
			}
			if _, err := os.Stat(c.String("journal")); err != nil {
				return fmt.Errorf("cannot open the journal: %w", err)
			}
			guard, err := gateway.Open(c.Ctx(),
				c.String("journal"), gateway.Config{Credential: id.credential, Key: id.key, HTTP: id.http})
			if err != nil {
				return err
			}
			sent, err := guard.FlushAll(c.Ctx())
			c.Resultf(map[string]int{"acknowledged": sent}, "%s acknowledged", text.Count(sent, "report"))
			return errors.Join(err, guard.Close())
		},
	}.Build()
}

func gatewayJournalCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "journal",
		Usage:    "list a gateway's deliveries",
		Operands: "JOURNAL",
		About: "An entry that stays in_flight was cut off by a crash, and is never reported. With --json,\n" +
			"the lines make a file for `verify --kept` and `service restore --kept`.",
		Examples: []string{"gateway journal gateway.db"},
		Run: func(c *cmdutil.Call) error {
			return gateway.ReadJournal(c.Ctx(), c.Args().First(), func(entry gateway.Entry) error {
				outcome := "not acknowledged"
				if entry.IntakeJWS != "" {
					outcome = "acknowledged"
				} else if entry.Refusal != "" {
					outcome = "refused: " + entry.Refusal
				}
				c.Resultf(entry, "%s  %-9s  %s  %s  %s  %s",
					entry.AdmittedAt.Format(time.RFC3339), entry.State, entry.AgreementID, entry.ResourceURL,
					text.Count(entry.Bytes, "byte"), outcome)
				return nil
			})
		},
	}.Build()
}
