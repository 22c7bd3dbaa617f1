package exchanging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func GatewayCommand() *cli.Command {
	return frame.Group("gateway", "guard a publisher's resources, and report each delivery", gatewayRunCommand(), gatewayFlushCommand(), gatewayJournalCommand())
}

func gatewayFlags() []cli.Flag {
	return []cli.Flag{
		frame.TextFlag("journal", "the gateway's journal, a SQLite `DB`"), credentialFlag("the gateway's"), frame.TextFlag("key", "the gateway's private `KEY`"), frame.CAFlag(),
	}
}

func openGateway(c *frame.Call, id identity, log *slog.Logger) (*gateway.Gateway, error) {
	return gateway.Open(c.Ctx(), c.String("journal"), gateway.Config{Credential: id.credential, Key: id.key, HTTP: id.http, Log: log})
}

func gatewayRunCommand() *cli.Command {
	return frame.Command{
		Name:  "run",
		Usage: "guard a folder or an upstream server",
		About: "Requests for the origin must reach it with their whole path. It makes the journal\nif there is none, sends reports every second, and runs until it is interrupted.\nAn upstream server must begin its answer within 30 seconds, whatever --timeout is.\nWithout --site, a server before the gateway must host the origin's site.",
		Examples: []string{
			"gateway run --dir content --site site --journal gateway.db --credential gateway.json --key gateway.pem --tls-cert tls.pem --tls-key tls-key.pem",
		},
		Flags: append(append(gatewayFlags(),
			frame.TextFlag("dir", "guard the files in this `FOLDER`"), frame.TextFlag("upstream", "guard the server at this `URL`"),
			frame.TextFlag("site", "also host this origin's `SITE`, to everyone"),
			&cli.StringFlag{Name: "timeout", Usage: "the longest `DURATION` of one delivery", Value: "10m"},
		), serverFlags("127.0.0.1:8443")...),
		Required: []string{"journal", "credential", "key", "tls-cert", "tls-key"},
		Run:      runGateway,
	}.Build()
}

func runGateway(c *frame.Call) error {
	server := api.Server{Log: serverLog(c)}
	id, err := loadIdentity(c)
	if err != nil {
		return err
	}
	if server.AnswerWithin, err = c.Period("timeout"); err != nil {
		return err
	} else if server.AnswerWithin == 0 {
		return c.UsageError("--timeout must be longer than zero")
	}
	content, err := guardedContent(c, id.http.Transport, server.Log)
	if err != nil {
		return err
	}
	host, err := hostSite(c, server.Log)
	if err != nil {
		return err
	}
	guard, err := openGateway(c, id, server.Log)
	if err != nil {
		return err
	}
	server.Handler = host(guard.Guard(content))
	var last string
	err = serveHTTPS(c, server, id.credential.Origin+"/", time.Second, func() {
		// An outage is logged once, not every second.
		_, err := flushAll(c.Ctx(), guard)
		if err != nil && err.Error() != last && c.Ctx().Err() == nil {
			server.Log.Warn("reports are waiting in the journal", "cause", err.Error())
		}
		last = fmt.Sprint(err)
	})
	return errors.Join(err, guard.Close())
}

func flushAll(ctx context.Context, guard *gateway.Gateway) (total int, err error) {
	for {
		sent, err := guard.Flush(ctx)
		if total += sent; sent == 0 || err != nil {
			return total, err
		}
	}
}

func gatewayFlushCommand() *cli.Command {
	return frame.Command{
		Name:     "flush",
		Usage:    "send the reports that wait in a journal, whether or not its gateway is running",
		Examples: []string{"gateway flush --journal gateway.db --credential gateway.json --key gateway.pem"},
		Flags:    gatewayFlags(),
		Required: []string{"journal", "credential", "key"},
		Run: func(c *frame.Call) error {
			id, err := loadIdentity(c)
			if err != nil {
				return err
			}
			if _, err := os.Stat(c.String("journal")); err != nil {
				return fmt.Errorf("cannot open the journal: %w", err)
			}
			guard, err := openGateway(c, id, nil)
			if err != nil {
				return err
			}
			sent, err := flushAll(c.Ctx(), guard)
			c.Resultf(map[string]int{"acknowledged": sent}, "%s acknowledged", report.Count(sent, "report"))
			return errors.Join(err, guard.Close())
		},
	}.Build()
}

func gatewayJournalCommand() *cli.Command {
	return frame.Command{
		Name:     "journal",
		Usage:    "list a gateway's deliveries",
		Operands: "JOURNAL",
		About:    "An entry that stays admitted or in_flight was cut off, and is never reported.\nWith --json, the lines that have an intake_jws make a file for `verify --kept`.",
		Examples: []string{"gateway journal gateway.db"},
		Run: func(c *frame.Call) error {
			return gateway.ReadJournal(c.Ctx(), c.Args().First(), func(entry gateway.Entry) error {
				outcome := "not acknowledged"
				if entry.IntakeJWS != "" {
					outcome = "acknowledged"
				} else if entry.Refusal != "" {
					outcome = "refused: " + entry.Refusal
				}
				c.Resultf(entry, "%s  %-9s  %s  %s  %s  %s", entry.AdmittedAt.Format(time.RFC3339), entry.State, entry.AgreementID, entry.ResourceURL, report.Count(entry.Bytes, "byte"), outcome)
				return nil
			})
		},
	}.Build()
}
