package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func gatewayCommand() *cli.Command {
	return group("gateway", "guard a publisher's resources, and report each delivery", gatewayRunCommand(), gatewayFlushCommand(), gatewayJournalCommand())
}

func gatewayFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("journal", "the gateway's journal, a SQLite `DB`"), credentialFlag("the gateway's"), textFlag("key", "the gateway's private `KEY`"), caFlag(),
	}
}

func (c *call) openGateway(id identity, log *slog.Logger) (*gateway.Gateway, error) {
	return gateway.Open(c.ctx(), c.String("journal"), gateway.Config{Credential: id.credential, Key: id.key, HTTP: id.http, Log: log})
}

func gatewayRunCommand() *cli.Command {
	return command{
		name:  "run",
		usage: "guard a folder or an upstream server",
		about: "Requests for the origin must reach it with their whole path. It makes the journal\nif there is none, sends reports every second, and runs until it is interrupted.\nAn upstream server must begin its answer within 30 seconds, whatever --timeout is.\nWithout --site, a server before the gateway must host the origin's site.",
		examples: []string{
			"gateway run --dir content --site site --journal gateway.db --credential gateway.json --key gateway.pem --tls-cert tls.pem --tls-key tls-key.pem",
		},
		flags: append(append(gatewayFlags(),
			textFlag("dir", "guard the files in this `FOLDER`"), textFlag("upstream", "guard the server at this `URL`"),
			textFlag("site", "also host this origin's `SITE`, to everyone"),
			&cli.StringFlag{Name: "timeout", Usage: "the longest `DURATION` of one delivery", Value: "10m"},
		), serverFlags("127.0.0.1:8443")...),
		required: []string{"journal", "credential", "key", "tls-cert", "tls-key"},
		run:      runGateway,
	}.build()
}

func runGateway(c *call) error {
	server := api.Server{Log: c.serverLog()}
	id, err := c.identity()
	if err != nil {
		return err
	}
	if server.AnswerWithin, err = c.period("timeout"); err != nil {
		return err
	} else if server.AnswerWithin == 0 {
		return c.usageError("--timeout must be longer than zero")
	}
	content, err := c.guardedContent(id.http.Transport, server.Log)
	if err != nil {
		return err
	}
	host, err := c.hostSite(server.Log)
	if err != nil {
		return err
	}
	guard, err := c.openGateway(id, server.Log)
	if err != nil {
		return err
	}
	server.Handler = host(guard.Guard(content))
	var last string
	err = c.serveHTTPS(server, id.credential.Origin+"/", time.Second, func() {
		// An outage is logged once, not every second.
		_, err := flushAll(c.ctx(), guard)
		if err != nil && err.Error() != last && c.ctx().Err() == nil {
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
	return command{
		name:     "flush",
		usage:    "send the reports that wait in a journal, whether or not its gateway is running",
		examples: []string{"gateway flush --journal gateway.db --credential gateway.json --key gateway.pem"},
		flags:    gatewayFlags(),
		required: []string{"journal", "credential", "key"},
		run: func(c *call) error {
			id, err := c.identity()
			if err != nil {
				return err
			}
			if _, err := os.Stat(c.String("journal")); err != nil {
				return fmt.Errorf("cannot open the journal: %w", err)
			}
			guard, err := c.openGateway(id, nil)
			if err != nil {
				return err
			}
			sent, err := flushAll(c.ctx(), guard)
			c.resultf(map[string]int{"acknowledged": sent}, "%s acknowledged", report.Count(sent, "report"))
			return errors.Join(err, guard.Close())
		},
	}.build()
}

func gatewayJournalCommand() *cli.Command {
	return command{
		name:     "journal",
		usage:    "list a gateway's deliveries",
		operands: "JOURNAL",
		about:    "An entry that stays admitted or in_flight was cut off, and is never reported.\nWith --json, the lines that have an intake_jws make a file for `verify --kept`.",
		examples: []string{"gateway journal gateway.db"},
		run: func(c *call) error {
			return gateway.ReadJournal(c.ctx(), c.Args().First(), func(entry gateway.Entry) error {
				outcome := "not acknowledged"
				if entry.IntakeJWS != "" {
					outcome = "acknowledged"
				} else if entry.Refusal != "" {
					outcome = "refused: " + entry.Refusal
				}
				c.resultf(entry, "%s  %-9s  %s  %s  %s  %s", entry.AdmittedAt.Format(time.RFC3339), entry.State, entry.AgreementID, entry.ResourceURL, report.Count(entry.Bytes, "byte"), outcome)
				return nil
			})
		},
	}.build()
}
