package loopback

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

// Party is a provisioned client. An admin has no key.
type Party struct {
	Credential              exchange.Credential
	Key                     *ecdsa.PrivateKey
	CredentialFile, KeyFile string
}

// Service is one agreement service, with a client in each role.
type Service struct {
	ID, BaseURL                     string
	Key                             *ecdsa.PrivateKey
	KeyFile, StorePath, JournalPath string
	// NextKey is one that the service holds, and the origin has not listed yet.
	NextKey *ecdsa.PrivateKey

	Store   *service.Store
	Handler *service.Service
	Guard   *gateway.Gateway
	Client  *agent.Client // acts as Agent

	Agent, Gateway, Payer, Admin Party

	deployment *Deployment
	dir        string
}

func (d *Deployment) startFirstService(ctx context.Context) error {
	return d.startService(ctx, d.Delegated, d.Site.Appoint)
}

// HandOver appoints a new service at the provider, moves the gateway to it and makes it d.Service. It returns the
// predecessor, which keeps running.
func (d *Deployment) HandOver(ctx context.Context) (*Service, error) {
	predecessor := d.Service
	return predecessor, d.startService(ctx, true, func(successor origin.Appointment) (origin.Published, error) {
		return d.Site.HandOver(predecessor.ID, successor)
	})
}

func (d *Deployment) startService(
	ctx context.Context, delegated bool, appoint func(origin.Appointment) (origin.Published, error),
) (err error) {
	id := fmt.Sprintf("service-%d", len(d.services)+1)
	s := &Service{ID: id, deployment: d, dir: filepath.Join(d.Dir, id)}
	s.KeyFile, s.StorePath, s.JournalPath = filepath.Join(s.dir, "service.pem"), filepath.Join(s.dir,
		"store.db"), filepath.Join(s.dir, "gateway.db")
	if d.NewStore != nil {
		s.StorePath = d.NewStore()
	}
	d.services = append(d.services, s)
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return err
	}
	var errs [2]error
	s.Key, errs[0] = keyfile.Generate(s.KeyFile)
	s.NextKey, errs[1] = keyfile.Generate(filepath.Join(s.dir, "next.pem"))
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	host, appointment := d.Origin, origin.Appointment{ServiceID: id, Key: &s.Key.PublicKey}
	if delegated {
		host, appointment.DelegationID = d.Provider, "delegation-to-"+id
	}
	s.BaseURL = host.URL + "/" + id + "/"
	appointment.BaseURL = s.BaseURL
	if _, err := appoint(appointment); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{s.serve, s.provisionAll, s.connect} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	host.mux.Handle("/"+id+"/", s.Handler)
	d.Protect(s.Guard, http.HandlerFunc(serveContent))
	d.Service = s
	return nil
}

// Protect puts another gateway or other content behind the origin.
func (d *Deployment) Protect(guard *gateway.Gateway, content http.Handler) {
	d.guarded.Store(new(guard.Guard(content)))
}

func serveContent(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != ResourcePath {
		http.NotFound(w, r)
		return
	}
	http.ServeContent(w, r, ResourcePath, time.Time{}, strings.NewReader(Content))
}

func (s *Service) serve(ctx context.Context) error {
	d := s.deployment
	authority, err := os.ReadFile(filepath.Join(d.SiteDir, wire.AuthorityURLPath))
	if err != nil {
		return err
	}
	s.Store, err = service.Create(ctx,
		s.StorePath, service.Setup{
			Authority: authority, ServiceID: s.ID, Storage: d.Profile.Storage, Paid: d.Profile.Paid,
		})
	if err != nil {
		return err
	}
	s.Handler, err = service.New(s.Store, service.Config{
		Keys:  []crypto.Signer{d.signer(s.Key), d.signer(s.NextKey)},
		Terms: []byte(Terms), HTTP: d.HTTP, Clock: d.Clock, Log: d.Log,
	})
	return err
}

func (s *Service) provisionAll(ctx context.Context) (err error) {
	for role, party := range map[exchange.Role]*Party{
		exchange.Agent: &s.Agent, exchange.Gateway: &s.Gateway, exchange.Payer: &s.Payer, exchange.Admin: &s.Admin,
	} {
		*party, err = s.Provision(ctx, string(role), role)
		if err != nil {
			return err
		}
	}
	return nil
}

// Provision adds a client with a new key. prefixes are for a gateway.
func (s *Service) Provision(ctx context.Context, id string, role exchange.Role, prefixes ...string) (party Party, err error) {
	client := service.Client{ID: id, Role: role, Prefixes: prefixes}
	if role != exchange.Admin {
		party.KeyFile = filepath.Join(s.dir, id+".pem")
		party.Key, err = keyfile.Generate(party.KeyFile)
		if err != nil {
			return party, err
		}
		client.Key = &party.Key.PublicKey
	}
	if role == exchange.Agent {
		client.PrincipalID = "principal-of-" + id
	}
	party.CredentialFile = filepath.Join(s.dir, id+".json")
	err = s.Store.Provision(ctx, client, func(credential exchange.Credential) error {
		party.Credential = credential
		return credential.Save(party.CredentialFile)
	})
	return party, err
}

func (s *Service) connect(ctx context.Context) (err error) {
	d := s.deployment
	s.Client, err = s.ClientOf(s.Agent)
	if err != nil {
		return err
	}
	s.Guard, err = gateway.Open(ctx,
		s.JournalPath, gateway.Config{
			Credential: s.Gateway.Credential, Key: d.signer(s.Gateway.Key), HTTP: d.HTTP, Clock: d.Clock,
		})
	return err
}

// ClientOf returns a new client that acts as an agent.
func (s *Service) ClientOf(party Party) (*agent.Client, error) {
	return agent.New(agent.Config{
		Credential: party.Credential, Key: s.deployment.signer(party.Key), HTTP: s.deployment.HTTP, Clock: s.deployment.Clock,
	})
}

// Request asks to retrieve the resource, and with storage to store it, with access for a day and use for 90.
func (d *Deployment) Request() agent.Request {
	request := agent.Request{
		ResourceURL: d.Resource, Actions: []string{"retrieve"}, Purposes: []string{Purpose}, Access: 24 * time.Hour,
		Use: 90 * 24 * time.Hour,
	}
	if d.Profile.Storage {
		request.Actions = append(request.Actions, "store")
	}
	return request
}

// Agree makes the agreement of [Deployment.Request] in dir, and pays for it if it has a price.
func (s *Service) Agree(ctx context.Context, dir string) (*agent.Agreement, error) {
	agreement, err := s.Accept(ctx, dir, s.deployment.Request())
	if err == nil && s.deployment.Profile.Paid {
		err = s.Pay(ctx, agreement)
	}
	return agreement, err
}

// Accept makes any agreement, with a mandate if it needs one, and leaves it unpaid.
func (s *Service) Accept(ctx context.Context, dir string, request agent.Request) (*agent.Agreement, error) {
	offer, err := s.Client.Offer(ctx, dir, request)
	if err != nil {
		return nil, err
	}
	assent := agent.Assent{TermsDigest: wire.DigestOf([]byte(Terms)).String()}
	if offer.Price != nil {
		limit := payment.Limit{
			Amount: Amount, Currency: Currency, ExpiresAt: s.deployment.Clock().Add(30 * 24 * time.Hour),
		}
		assent.Mandate, err = payment.Mandate(s.Payer.Credential, s.Payer.Key, offer.Document, limit)
		if err != nil {
			return nil, err
		}
	}
	return s.Client.Accept(ctx, dir, assent)
}

// Pay has the payment service confirm an agreement's price.
func (s *Service) Pay(ctx context.Context, agreement *agent.Agreement) error {
	d := s.deployment
	_, err := payment.Record(ctx,
		payment.Config{Key: d.PaymentKey, Credential: s.Payer.Credential, HTTP: d.HTTP, Clock: d.Clock},
		payment.Statement{
			AgreementID: agreement.Details().AgreementID, PaymentID: "invoice-1", Amount: Amount, Currency: Currency,
		})
	return err
}

// Drain sends the report of every delivery so far.
func (s *Service) Drain(ctx context.Context) error {
	s.deployment.waitForDeliveries()
	_, err := s.Guard.FlushAll(ctx)
	return err
}

// Close stops the service and its gateway, and may be called again.
func (s *Service) Close() error {
	var errs []error
	if s.Guard != nil {
		errs = append(errs, s.Guard.Close())
	}
	if s.Handler != nil {
		s.Handler.Close()
	}
	if s.Store != nil {
		errs = append(errs, s.Store.Close())
	}
	return errors.Join(errs...)
}

func (d *Deployment) signer(key *ecdsa.PrivateKey) crypto.Signer {
	if d.Signer == nil {
		return key
	}
	return d.Signer(key)
}
