package exchanging

import (
	"context"
	"crypto"
	"log/slog"
	"net/http"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
	"github.com/odexaevidence/odexa-evidence/keys"
)

// gatewayService is what a running gateway has for one of its services.
type gatewayService struct {
	*gateway.Gateway // nil until it is opened
	journal          string
	key              crypto.Signer
	credential       *serving.Watched[exchange.Credential]
	log              *slog.Logger
}

// gatewayServicesOf pairs each --credential with its --journal and --key, by their order. It makes no file.
func gatewayServicesOf(c *cmdutil.Call, log *slog.Logger) ([]*gatewayService, error) {
	credentials, journals, keyPaths := c.StringSlice("credential"), c.StringSlice("journal"), c.StringSlice("key")
	if len(credentials) == 0 || slices.Contains(credentials, "") {
		return nil, c.UsageError("--credential is required")
	}
	if len(journals) != len(credentials) {
		return nil, c.UsageError("give one --journal for each --credential")
	}
	if len(keyPaths) != 1 && len(keyPaths) != len(credentials) {
		return nil, c.UsageError("give one --key, or one for each --credential")
	}
	var services []*gatewayService
	var key crypto.Signer
	var err error
	for i, path := range credentials {
		if i < len(keyPaths) {
			key, err = keys.Open(c.Ctx(), keyPaths[i])
			if err != nil {
				return nil, err
			}
		}
		service := &gatewayService{journal: journals[i], key: key, log: log}
		service.credential, err = serving.Watch(log, func() (exchange.Credential, error) {
			return service.loadCredential(path)
		}, path)
		if err != nil {
			return nil, err
		}
		services = append(services, service)
	}
	return services, nil
}

// loadCredential reads the credential, and hands it to the gateway if that is open.
func (s *gatewayService) loadCredential(path string) (exchange.Credential, error) {
	credential, err := exchange.LoadCredential(path)
	if err != nil || s.Gateway == nil {
		return credential, err
	}
	return credential, s.SetCredential(credential)
}

func (s *gatewayService) reloadCredential(context.Context) { s.credential.Current() }

func (s *gatewayService) open(ctx context.Context, client *http.Client) (err error) {
	s.Gateway, err = gateway.Open(ctx,
		s.journal, gateway.Config{Credential: s.credential.Current(), Key: s.key, HTTP: client, Log: s.log})
	return err
}

func (s *gatewayService) waitingGauge() serving.Gauge {
	return serving.Gauge{
		Name:   "odexa_gateway_reports_waiting",
		Help:   "Delivery reports that the service has not acknowledged yet.",
		Labels: map[string]string{"service": s.credential.Current().ServiceID},
		Read: func(ctx context.Context) (float64, error) {
			waiting, err := s.Waiting(ctx)
			return float64(waiting), err
		},
	}
}

func withCurrentCredentials(services []*gatewayService, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, service := range services {
			service.reloadCredential(r.Context())
		}
		next.ServeHTTP(w, r)
	})
}
