package exchanging

import (
	"fmt"
	"log/slog"
	"net"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
)

func serverFlags(address string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "listen", Usage: "the `ADDRESS` to listen on", Value: address},
		cmdutil.PathFlag("tls-cert", "the server's certificate chain, a PEM `FILE` that is read again when it changes"),
		cmdutil.PathFlag("tls-key", "that certificate's private key, a PEM `FILE`"),
		cmdutil.SwitchFlag("plain-http", "listen without TLS, on loopback only, behind a proxy that ends TLS"),
		cmdutil.TextFlag("admin", "serve /healthz, /readyz and /metrics to anyone at this `ADDRESS`, in plain HTTP"),
	}
}

func serverLog(c *cmdutil.Call) *slog.Logger { return slog.New(slog.NewTextHandler(c.Stderr, nil)) }

// checkServerFlags checks the serverFlags. A command calls it before it makes any file.
func checkServerFlags(c *cmdutil.Call) error {
	if !c.Bool("plain-http") {
		return c.Require("tls-cert", "tls-key")
	}
	if c.IsSet("tls-cert") || c.IsSet("tls-key") {
		return c.UsageError("give either --plain-http, or --tls-cert and --tls-key")
	}
	address, err := net.ResolveTCPAddr("tcp", c.String("listen"))
	if err != nil || !address.IP.IsLoopback() {
		return c.UsageError("with --plain-http, --listen must be a loopback address such as 127.0.0.1:8080, " +
			"or secrets would cross a network unencrypted")
	}
	return nil
}

func listen(c *cmdutil.Call, log *slog.Logger) (on serving.Listeners, err error) {
	if !c.Bool("plain-http") {
		on.Certificate, err = serving.WatchCertificate(log, c.String("tls-cert"), c.String("tls-key"))
		if err != nil {
			return on, err
		}
	}
	on.Main, err = net.Listen("tcp", c.String("listen"))
	if err != nil {
		return on, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if c.IsSet("admin") {
		on.Admin, err = net.Listen("tcp", c.String("admin"))
		if err != nil {
			on.Main.Close()
			return on, fmt.Errorf("%w; choose another address with --admin", err)
		}
	}
	return on, nil
}

// listening is the one result of a server, printed once it takes connections.
type listening struct {
	Listening string `json:"listening"`
	URL       string `json:"url"`
	Admin     string `json:"admin,omitzero"`
}

// runServer serves as the serverFlags say, until an interrupt. The caller has checked them.
// url is where clients reach it.
func runServer(c *cmdutil.Call, url string, server serving.Server) error {
	// Renewal hooks and log rotation send it. Changed files are taken up unasked.
	signal.Ignore(syscall.SIGHUP)
	on, err := listen(c, server.Log)
	if err != nil {
		return err
	}
	defer on.Close()
	started := listening{Listening: on.Main.Addr().String(), URL: url}
	text := fmt.Sprintf("serving %s on %s", url, started.Listening)
	if on.Admin != nil {
		started.Admin = on.Admin.Addr().String()
		text += ", with the admin address " + started.Admin
	}
	c.Resultf(started, "%s", text)
	return server.Run(c.Ctx(), on)
}
