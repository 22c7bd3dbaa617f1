// Package agent is the client side of the exchange. Start with [New], then [Client.Offer] and [Client.Accept];
// [Client.Open] reopens an agreement offline.
//
// The agent does not trust the service: it fetches the origin's authority and policy itself, verifies the offer, terms,
// receipt, statuses and intakes, and sends its credential only to the service that is appointed now. It does not make
// its caller honour the terms, and it reports only when told to.
//
// Each agreement lives in a folder of its own, which docs/exchange-api.md describes.
package agent

import (
	"cmp"
	"context"
	"crypto"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

// Config is who the agent is.
type Config struct {
	Credential exchange.Credential
	Key        crypto.Signer    // one whose public half the service was given
	HTTP       *http.Client     // http.DefaultClient if nil
	Clock      func() time.Time // time.Now if nil
	// UserAgent is sent with every request. It is "odexa-evidence" if empty.
	UserAgent string
}

// Client is one agent at one service. It is safe for concurrent use.
type Client struct {
	service   *api.Client
	signer    wire.Signer
	principal wire.ID
	policy    *policy.Source
	// kind lacks the asset choice, which each offer makes.
	kind wire.Profile
	// sharedWatches has the *watch.Watch of each workspace's history, by its folder.
	sharedWatches *sync.Map
	// lastTerms spares a crawl fetching the same terms for each offer.
	lastTerms *atomic.Pointer[[]byte]
	// takesNoLists says that the service has refused a list of reports as malformed, so each goes by itself.
	takesNoLists *atomic.Bool
}

// New checks the configuration. It does not use the network.
func New(config Config) (*Client, error) {
	service, err := api.NewClient(config.Credential, config.HTTP, config.Clock, exchange.Agent)
	if err != nil {
		return nil, err
	}
	userAgent := cmp.Or(config.UserAgent, "odexa-evidence")
	if !httpguts.ValidHeaderFieldValue(userAgent) {
		return nil, fmt.Errorf("the user agent %s holds a control character", wire.Quote(userAgent))
	}
	service.HTTP.Transport = identified{userAgent, api.RetryOn429(service.HTTP.Transport)}
	signer, err := api.HolderSigner(config.Credential, config.Key)
	if err != nil {
		return nil, err
	}
	return &Client{
		service: service, signer: signer, principal: wire.ID(config.Credential.PrincipalID),
		kind:          wire.Profile{Storage: config.Credential.Storage, Paid: config.Credential.Paid},
		policy:        &policy.Source{Origin: service.Binding.Origin, HTTP: service.HTTP},
		sharedWatches: new(sync.Map), lastTerms: new(atomic.Pointer[[]byte]), takesNoLists: new(atomic.Bool),
	}, nil
}

// identified is a transport that names its user.
type identified struct {
	userAgent string
	next      http.RoundTripper
}

func (i identified) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", i.userAgent)
	return i.next.RoundTrip(request)
}

// HTTP returns a client for the origin's public pages, which names the agent and honours Retry-After. It sends no
// credential, and follows no redirect.
func (c *Client) HTTP() *http.Client { return new(*c.service.HTTP) }

// Identity says whose credential the client has.
func (c *Client) Identity() (origin, serviceID, clientID string) {
	return string(c.service.Binding.Origin), string(c.service.Binding.ServiceID), string(c.service.ID)
}

// ServiceTime returns the Date of an answer from the service, or zero if it has none. Nothing signs it, and the
// credential is not sent.
func (c *Client) ServiceTime(ctx context.Context) (time.Time, error) { return c.service.Date(ctx) }

// Now returns the time by the client's clock.
func (c *Client) Now() time.Time { return c.service.Clock() }

func (c *Client) now() wire.Time { return wire.TimeOf(c.service.Clock()) }

// Terms are what an offer proposes and an agreement holds.
type Terms struct {
	// Profile is the short name, such as storage-free.
	Profile     string   `json:"profile"`
	Origin      string   `json:"origin"`
	ServiceID   string   `json:"service_id"`
	ResourceURL string   `json:"resource_url"`
	Actions     []string `json:"actions"`
	Purposes    []string `json:"purposes"`
	// TermsDigest is that of the human terms.
	TermsDigest      string `json:"terms_digest"`
	AccessSeconds    int64  `json:"access_seconds"`
	UseSeconds       int64  `json:"use_seconds"`
	RetentionSeconds int64  `json:"retention_seconds"`
	// ReportUsage may name other endpoints than the service's. This package reports to the service alone; the others
	// are the caller's duty.
	ReportUsage []Duty `json:"report_usage"`
	Price       *Price `json:"price"`                 // nil when free
	AssetDigest string `json:"asset_digest,omitzero"` // empty without assets
}

// Duty is a duty to report each use to an endpoint within a deadline.
type Duty struct {
	Endpoint        string `json:"endpoint"`
	DeadlineSeconds int64  `json:"deadline_seconds"`
}

// Price is in minor units, such as cents.
type Price struct {
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	PayeeID  string `json:"payee_id"`
}

func termsOf(profile wire.Profile, offer *wire.Offer) Terms {
	terms := Terms{
		Profile: profile.String(), Origin: string(offer.Binding.Origin), ServiceID: string(offer.Binding.ServiceID),
		ResourceURL: string(offer.ResourceURL), Actions: api.Strings(offer.Actions),
		Purposes:      api.Strings(offer.Purposes),
		TermsDigest:   offer.TermsDigest.String(),
		AccessSeconds: int64(offer.AccessSeconds), UseSeconds: int64(offer.UseSeconds),
		RetentionSeconds: int64(offer.RetentionSeconds),
	}
	for _, duty := range offer.ReportUsage {
		terms.ReportUsage = append(terms.ReportUsage, Duty{string(duty.Endpoint), int64(duty.DeadlineSeconds)})
	}
	if price := offer.Price; price != nil {
		terms.Price = &Price{int64(price.Amount), string(price.Currency), string(price.PayeeID)}
	}
	if offer.AssetDigest != nil {
		terms.AssetDigest = offer.AssetDigest.String()
	}
	return terms
}
