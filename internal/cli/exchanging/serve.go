package exchanging

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/remotekey"
	"github.com/odexaevidence/odexa-evidence/keys"
)

func ServeCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "serve",
		Usage: "run the agreement service",
		About: "It runs until it is interrupted, and logs one line a request to standard error.\n" +
			"Give --key twice to keep running through a rotation: the one that the origin\n" +
			"lists is used. Any number may share a store in PostgreSQL. docs/operator.md has\n" +
			"the rest.",
		Examples: []string{
			"serve --store store.db --key service.pem --terms terms.txt --tls-cert tls.pem --tls-key tls-key.pem " +
				"--admin 127.0.0.1:9444",
		},
		Flags: append([]cli.Flag{
			serviceStoreFlag(), serviceKeysFlag(),
			cmdutil.PathFlag("terms", "the human terms of every offer, a `FILE` that is served byte for byte"),
			cmdutil.CAFlag(), maxSkewFlag(),
		}, serverFlags("127.0.0.1:8444")...),
		Required: []string{"store", "key", "terms"},
		Run: func(c *cmdutil.Call) error {
			if err := checkServerFlags(c); err != nil {
				return err
			}
			return withServiceStore(runServe)(c)
		},
	}.Build()
}

func serviceKeysFlag() cli.Flag {
	return cmdutil.KeyListFlag("the service's private `KEY`; may be repeated")
}

func maxSkewFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "max-skew", Usage: "sign nothing while the clock is over this `DURATION` from the origin's",
		Value: watch.MaxSkew.String(),
	}
}

// serviceConfig reads --key, --ca and --max-skew.
func serviceConfig(c *cmdutil.Call, log *slog.Logger) (config service.Config, err error) {
	config.Log = log
	config.MaxSkew, err = positivePeriod(c, "max-skew")
	if err != nil {
		return config, err
	}
	config.Keys, err = openKeys(c)
	if err != nil {
		return config, err
	}
	config.HTTP, err = serving.NewClient(log, c.String("ca"))
	return config, err
}

func openKeys(c *cmdutil.Call) (opened []crypto.Signer, err error) {
	for _, name := range c.StringSlice("key") {
		key, err := keys.Open(c.Ctx(), name)
		if err != nil {
			return nil, err
		}
		opened = append(opened, key)
	}
	return opened, nil
}

func runServe(c *cmdutil.Call, store *service.Store) error {
	config, err := serviceConfig(c, serverLog(c))
	if err != nil {
		return err
	}
	config.Terms, err = files.Read(c.String("terms"), wire.MaxFileBytes)
	if err != nil {
		return err
	}
	handler, err := service.New(store, config)
	if err != nil {
		return err
	}
	defer handler.Close()
	nameChanges, err := watchFixedFiles(c, config)
	if err != nil {
		return err
	}
	return runServer(c, store.BaseURL(), serving.Server{
		Handler:      handler,
		AnswerWithin: 2 * time.Minute,
		Log:          config.Log,
		Ready:        handler.Ready,
		Gauges:       serviceGauges(handler),
		Tasks: []serving.Task{
			serving.Every(time.Minute, handler.Refresh), serving.Every(time.Second, nameChanges),
		},
	})
}

// watchFixedFiles returns a function that logs a change to the terms or a key. Neither is loaded again: a half-edited
// text must never become an offer's terms.
func watchFixedFiles(c *cmdutil.Call, running service.Config) (func(context.Context), error) {
	termsPath, keyNames := c.String("terms"), c.StringSlice("key")
	keyPaths := slices.DeleteFunc(slices.Clone(keyNames), remotekey.IsName)
	started := false
	compare := func() (struct{}, error) {
		// The files were just read, and a pipe cannot be read again.
		if !started {
			return struct{}{}, nil
		}
		terms, err := files.Read(termsPath, wire.MaxFileBytes)
		if err != nil {
			return struct{}{}, err
		}
		same := bytes.Equal(terms, running.Terms)
		for _, path := range keyPaths {
			key, err := keys.LoadPrivate(path)
			if err != nil {
				return struct{}{}, err
			}
			same = same && key.Equal(running.Keys[slices.Index(keyNames, path)])
		}
		if !same {
			return struct{}{}, errors.New("new terms and signing keys take effect only at a restart")
		}
		return struct{}{}, nil
	}
	watched, err := serving.Watch(running.Log, compare, append([]string{termsPath}, keyPaths...)...)
	started = true
	return func(context.Context) { watched.Current() }, err
}

func serviceGauges(handler *service.Service) []serving.Gauge {
	gauge := func(name, help string, pick func(service.Health) int64) serving.Gauge {
		return serving.Gauge{Name: name, Help: help, Read: func(ctx context.Context) (float64, error) {
			health, err := handler.Health(ctx)
			return float64(pick(health)), err
		}}
	}
	return []serving.Gauge{
		gauge("odexa_service_agreements", "Agreements in the store.", func(h service.Health) int64 {
			return h.Agreements
		}),
		gauge("odexa_service_barred_clients", "Clients whose key the origin has listed as a service's.",
			func(h service.Health) int64 { return h.BarredClients }),
		gauge("odexa_service_store_bytes", "The size of the store.", func(h service.Health) int64 {
			return h.StoreBytes
		}),
		gauge("odexa_service_clock_ahead_seconds", "The service's clock less the origin's.",
			func(h service.Health) int64 { return int64(h.ClockAhead.Seconds()) }),
		gauge("odexa_service_authority_revision", "The newest revision of the authority in the store.",
			func(h service.Health) int64 { return h.Revision }),
		gauge("odexa_service_authority_expiry_timestamp_seconds", "When that revision ends.",
			func(h service.Health) int64 { return max(0, h.AuthorityExpiresAt.Unix()) }),
	}
}
