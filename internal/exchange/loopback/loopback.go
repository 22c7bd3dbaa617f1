// Package loopback runs a whole exchange in one process, over real TLS on 127.0.0.1: an origin with its gateway, a
// provider, and an agreement service at either. It serves the live demo and the tests. Start with [Start], then
// [Service.Agree].
package loopback

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// What the origin publishes and the service offers.
const (
	ResourcePath = "/articles/tides.txt"
	Content      = "High water at the harbour mouth is at 06:12 and 18:37.\n"
	Terms        = "Use the article for search only, report each use, and delete every copy in time.\n"
	Purpose      = "search"
	Amount       = 500
	Currency     = "EUR"
)

// Options choose the deployment. The zero value is free, direct and on the real clock.
type Options struct {
	// Signer, if not nil, stands between each key of a service, a gateway or an agent and its user.
	Signer    func(*ecdsa.PrivateKey) crypto.Signer
	Profile   wire.Profile
	Delegated bool
	// Clock is every party's. TLS keeps to the real one.
	Clock func() time.Time
	// Date is the clock of the servers' Date header; Clock if nil.
	Date func() time.Time
	// Retention is 30 days, and ReportDeadline an hour, if zero.
	Retention, ReportDeadline time.Duration
	// NewStore, if not nil, names each service's store, as with a postgres:// URL.
	NewStore func() string
	// Log is each service's, and may be nil.
	Log *slog.Logger
}

// Clock stands still until it is moved. Its zero value reads 2026-03-01T12:00:00Z.
type Clock struct{ offset atomic.Int64 }

// Now returns the clock's time, for [Options].
func (c *Clock) Now() time.Time {
	return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.offset.Load()))
}

// Advance moves the clock, backwards if d is negative.
func (c *Clock) Advance(d time.Duration) { c.offset.Add(int64(d)) }

// Deployment is the running exchange.
type Deployment struct {
	Options
	Dir  string
	TLS  TLSFiles
	HTTP *http.Client // trusts only TLS.CA

	Origin, Provider *Server
	Site             *origin.Site
	SiteDir          string
	Resource         string // the URL of Content
	// PaymentKey and AssetKey are appointed in the profiles that need them.
	PaymentKey, AssetKey *ecdsa.PrivateKey
	// Service is the one that issues agreements.
	Service *Service

	services   []*Service
	guarded    atomic.Pointer[http.Handler]
	deliveries sync.RWMutex // held for reading by each request to the gateway
}

// Start runs a deployment. It keeps every file, private keys included, under dir, which must hold no earlier one.
func Start(ctx context.Context, dir string, options Options) (*Deployment, error) {
	if options.Clock == nil {
		options.Clock = time.Now
	}
	if options.Date == nil {
		options.Date = options.Clock
	}
	options.Retention = cmp.Or(options.Retention, 30*24*time.Hour)
	options.ReportDeadline = cmp.Or(options.ReportDeadline, time.Hour)
	d := &Deployment{Options: options, Dir: dir, SiteDir: filepath.Join(dir, "site")}
	d.TLS = TLSFiles{filepath.Join(dir, "ca.pem"), filepath.Join(dir, "tls.pem"), filepath.Join(dir, "tls-key.pem")}
	for _, step := range []func(context.Context) error{d.startServers, d.publish, d.startFirstService} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot start the exchange on loopback: %w", err), d.Close())
		}
	}
	return d, nil
}

func (d *Deployment) startServers(ctx context.Context) error {
	if err := os.MkdirAll(d.Dir, 0o700); err != nil {
		return err
	}
	if err := d.TLS.Create(); err != nil {
		return err
	}
	certificate, err := tls.LoadX509KeyPair(d.TLS.Cert, d.TLS.Key)
	if err != nil {
		return err
	}
	d.HTTP, err = authority.NewClient(d.TLS.CA)
	if err != nil {
		return err
	}
	d.Origin, err = listen(ctx, certificate, d.Date)
	if err != nil {
		return err
	}
	d.Provider, err = listen(ctx, certificate, d.Date)
	return err
}

func (d *Deployment) publish(context.Context) (err error) {
	d.Resource = d.Origin.URL + ResourcePath
	d.Site, err = origin.Create(d.SiteDir, d.Origin.URL, origin.Options{Clock: d.Clock})
	if err != nil {
		return err
	}
	d.Origin.mux.Handle("/", d.Site.Host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.deliveries.RLock()
		defer d.deliveries.RUnlock()
		(*d.guarded.Load()).ServeHTTP(w, r)
	})))
	if d.Profile.Paid {
		d.PaymentKey, err = d.appoint("payments", wire.VerifyPayments)
		if err != nil {
			return err
		}
	}
	if d.Profile.Asset {
		if err := d.publishAssets(); err != nil {
			return err
		}
	}
	return d.SetPolicy(d.Rule())
}

func (d *Deployment) appoint(id string, capability wire.Word) (*ecdsa.PrivateKey, error) {
	key, err := keyfile.Generate(filepath.Join(d.Dir, id+".pem"))
	if err == nil {
		_, err = d.Site.Appoint(origin.Appointment{
			ServiceID: id, BaseURL: d.Origin.URL, Capabilities: []string{string(capability)}, Key: &key.PublicKey,
		})
	}
	return key, err
}

// publishAssets publishes the article, and a table that it depends on.
func (d *Deployment) publishAssets() (err error) {
	d.AssetKey, err = d.appoint("assets", wire.PublishAssets)
	if err != nil {
		return err
	}
	table, err := d.Site.PublishAsset(d.AssetKey, origin.Asset{
		AssetID: "tide-table", VersionID: "1", ResourceURL: d.Origin.URL + "/articles/tides.csv",
		Content: bytes.NewBufferString("06:12,18:37\n"),
	})
	if err != nil {
		return err
	}
	_, err = d.Site.PublishAsset(d.AssetKey, origin.Asset{
		AssetID: "tides", VersionID: "1", ResourceURL: d.Resource, Content: bytes.NewBufferString(Content),
		Dependencies: []string{table.Digest},
	})
	return err
}

// Rule is the policy's one rule at the start, for a test to vary.
func (d *Deployment) Rule() policy.Rule {
	const year = 365 * 24 * 60 * 60
	allow := &policy.Allowance{
		MaxAccessSeconds: year, MaxUseSeconds: year, RetentionSeconds: wire.Seconds(d.Retention / time.Second),
		ReportUsage: []policy.Duty{{DeadlineSeconds: wire.Seconds(d.ReportDeadline / time.Second)}},
		Asset:       d.Profile.Asset,
	}
	if d.Profile.Paid {
		allow.Price = &wire.Price{Amount: Amount, Currency: Currency, PayeeID: "publisher"}
	}
	return policy.Rule{
		ResourcePrefixes: []wire.URL{wire.URL(d.Origin.URL + "/articles/")},
		Actions:          wire.Words{"retrieve", "store", "transform"}, Purposes: wire.Words{Purpose, "research"},
		Allow: allow,
	}
}

// SetPolicy publishes the next policy.
func (d *Deployment) SetPolicy(list ...policy.Rule) error {
	_, err := d.Site.SetPolicy(wire.Encode(map[string][]policy.Rule{"rules": list}))
	return err
}

// pinAuthority pins, in the trust file at path, what the origin serves now.
func (d *Deployment) pinAuthority(ctx context.Context, path string) error {
	revisions, gap, err := authority.History(ctx, d.HTTP, wire.Origin(d.Origin.URL), rules.NewChain(nil))
	if err := errors.Join(err, gap); err != nil {
		return err
	}
	return trust.Edit(path, func(editor *trust.Editor) error {
		for _, revision := range revisions {
			if _, err := editor.AddAuthority(revision.Bytes); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close stops the servers and closes the stores. It removes no file.
func (d *Deployment) Close() error {
	var errs []error
	for _, server := range []*Server{d.Origin, d.Provider} {
		if server != nil {
			errs = append(errs, server.server.Close())
		}
	}
	if d.HTTP != nil {
		d.HTTP.CloseIdleConnections()
	}
	d.waitForDeliveries()
	for _, service := range d.services {
		errs = append(errs, service.Close())
	}
	return errors.Join(errs...)
}

// waitForDeliveries waits for the gateway's handlers: a client has the last byte a moment before its delivery is
// journalled.
func (d *Deployment) waitForDeliveries() {
	d.deliveries.Lock()
	defer d.deliveries.Unlock()
}
