// Package exchanging has the commands that run the exchange.
package exchanging

import (
	"crypto/ecdsa"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

func publicKey(c *frame.Call, name string) (*ecdsa.PublicKey, error) {
	key, err := keyfile.Public(c.String(name))
	if err != nil {
		return nil, err
	}
	return key.Point().PublicKey()
}

func credentialFlag(whose string) cli.Flag {
	return &cli.StringFlag{Name: "credential", Usage: whose + " credential `FILE`", EnvVars: []string{"ODEXA_CREDENTIAL"}}
}

// identity is what --credential, --key and --ca give a client of a service.
type identity struct {
	credential exchange.Credential
	key        *ecdsa.PrivateKey // nil if the command has no --key
	http       *http.Client
}

func loadIdentity(c *frame.Call) (id identity, err error) {
	if id.credential, err = exchange.LoadCredential(c.String("credential")); err != nil {
		return id, err
	}
	if c.IsSet("key") {
		if id.key, err = keyfile.Private(c.String("key")); err != nil {
			return id, err
		}
	}
	id.http, err = authority.NewClient(c.String("ca"))
	return id, err
}

func serverFlags(address string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "listen", Usage: "the `ADDRESS` to listen on", Value: address},
		frame.TextFlag("tls-cert", "the server's certificate chain, a PEM `FILE`"),
		frame.TextFlag("tls-key", "that certificate's private key, a PEM `FILE`"),
	}
}

func serverLog(c *frame.Call) *slog.Logger { return slog.New(slog.NewTextHandler(c.Stderr, nil)) }

// listening is the one result of a server, printed once it takes connections.
type listening struct {
	Listening string `json:"listening"`
	URL       string `json:"url"`
}

// serveHTTPS serves until an interrupt, and meanwhile does chore at once and then at every interval.
func serveHTTPS(c *frame.Call, server api.Server, url string, interval time.Duration, chore func()) error {
	chain, err := files.ReadText(c.String("tls-cert"), 1<<20)
	key, keyErr := files.ReadText(c.String("tls-key"), 1<<20)
	if err = errors.Join(err, keyErr); err == nil {
		server.Certificate, err = tls.X509KeyPair(chain, key)
	}
	if err != nil {
		return fmt.Errorf("cannot use --tls-cert %s with --tls-key %s: %w", c.String("tls-cert"), c.String("tls-key"), err)
	}
	listener, err := net.Listen("tcp", c.String("listen"))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	c.Resultf(listening{listener.Addr().String(), url}, "serving %s on %s", url, listener.Addr())
	stopped := make(chan error)
	go func() { stopped <- server.Serve(c.Ctx(), listener) }()
	for {
		chore()
		select {
		case err := <-stopped:
			return err
		case <-time.After(interval):
		}
	}
}
