package exchanging

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
)

func gatewayRunCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "run",
		Usage: "guard a folder or an upstream server, or some of its paths",
		About: "Requests for the origin must reach it with their whole path. It makes the journal\n" +
			"if there is none, sends reports every second, and runs until it is interrupted.\n" +
			"An upstream server must begin a guarded answer within 30 seconds, whatever\n" +
			"--timeout is. Without --site, another server must host the origin's site.\n" +
			"For several services, give a --credential and a --journal for each, in one order.",
		Examples: []string{
			"gateway run --dir content --site site --journal gateway.db --credential gateway.json --key gateway.pem " +
				"--tls-cert tls.pem --tls-key tls-key.pem",
			"gateway run --upstream http://127.0.0.1:8080 --guard /articles/ --site site --journal gateway.db " +
				"--credential gateway.json --key gateway.pem --plain-http",
		},
		Flags: append([]cli.Flag{
			cmdutil.PathListFlag("journal", "the gateway's journal, a SQLite `DB`; one for each --credential"),
			cmdutil.PathListFlag("credential",
				"the gateway's credential `FILE`, which is read again when it changes; one for each service",
				"ODEXA_CREDENTIAL"),
			cmdutil.KeyListFlag("the gateway's private `KEY`; one for all, or one for each --credential"),
			cmdutil.CAFlag(),
			cmdutil.PathFlag("dir", "serve the files in this `FOLDER`"),
			cmdutil.TextFlag("upstream", "pass requests to the server at this `URL`"),
			cmdutil.ListFlag("guard", "guard the paths that begin with `PREFIX`, and open the rest to everyone; "+
				"may be repeated (default: guard all)"),
			cmdutil.SwitchFlag("keep-host", "send the origin's host as Host, to --upstream and --readers"),
			cmdutil.TextFlag("readers", "let a request with no token through to a guarded path, unjournalled, "+
				"if this `URL` answers its headers with a 2xx"),
			cmdutil.PathFlag("site", "also host this origin's `SITE`, to everyone"),
			&cli.StringFlag{Name: "timeout", Usage: "the longest `DURATION` of one answer", Value: "10m"},
		}, serverFlags("127.0.0.1:8443")...),
		Required: []string{"journal", "credential", "key"},
		Run:      runGateway,
	}.Build()
}

func runGateway(c *cmdutil.Call) (err error) {
	timeout, err := positivePeriod(c, "timeout")
	if err != nil {
		return err
	}
	if c.IsSet("dir") == c.IsSet("upstream") {
		return c.UsageError("give either --dir or --upstream")
	}
	if c.Bool("keep-host") && !c.IsSet("upstream") {
		return c.UsageError("--keep-host needs --upstream")
	}
	if err := checkServerFlags(c); err != nil {
		return err
	}
	log := serverLog(c)
	client, err := serving.NewClient(log, c.String("ca"))
	if err != nil {
		return err
	}
	services, err := gatewayServicesOf(c, log)
	if err != nil {
		return err
	}
	served := services[0].credential.Current().Origin
	config, err := frontConfigOf(c, served, client)
	if err != nil {
		return err
	}
	server := serving.Server{AnswerWithin: timeout, Log: log}
	for _, service := range services {
		if err := service.open(c.Ctx(), client); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, service.Close()) }()
		config.Gateways = append(config.Gateways, service.Gateway)
		server.Gauges = append(server.Gauges, service.waitingGauge())
		server.Tasks = append(server.Tasks, serving.Every(time.Second, service.reloadCredential))
	}
	front, err := gateway.NewFront(config)
	if err != nil {
		return err
	}
	server.Handler = withCurrentCredentials(services, front)
	server.Ready = front.Ready
	server.Tasks = append(server.Tasks, front.Run)
	return runServer(c, served+"/", server)
}

// frontConfigOf reads all of the front's configuration but its gateways, so that a mistake in it makes no journal.
func frontConfigOf(c *cmdutil.Call, served string, client *http.Client) (config gateway.FrontConfig, err error) {
	config.Prefixes = c.StringSlice("guard")
	config.Readers, config.ReadersTransport = c.String("readers"), client.Transport
	if c.IsSet("site") {
		config.Site, err = origin.Open(c.String("site"), origin.Options{})
		if err != nil {
			return config, err
		}
	}
	if c.IsSet("upstream") {
		var options []gateway.ProxyOption
		if c.Bool("keep-host") {
			options = append(options, gateway.KeepHost)
		}
		config.Content, err = gateway.Proxy(c.String("upstream"), served, client.Transport, options...)
		return config, err
	}
	folder := gateway.Folder{Dir: c.String("dir"), Private: privateFilesOf(c)}
	config.Content = folder
	return config, folder.Check()
}

func privateFilesOf(c *cmdutil.Call) []string {
	private := slices.Concat(c.StringSlice("key"), c.StringSlice("credential"))
	if c.IsSet("tls-key") {
		private = append(private, c.String("tls-key"))
	}
	// A journal holds no secret, but is not for everyone to read.
	if c.IsSet("guard") {
		for _, journal := range c.StringSlice("journal") {
			private = append(private, journal, journal+"-wal")
		}
	}
	return private
}
