// Package service is the agreement service: it makes offers and agreements,
// admits deliveries and collects reports, into a store from which every
// agreement can be exported. Start with [Create] and [New].
//
// Each new operation fetches the origin's authority and fails closed without it.
// That is a local guarantee: a withdrawal published after the fetch is seen by
// the next operation, not by this one. No money moves here.
package service

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Config is what a [Service] runs with.
type Config struct {
	// Keys are tried in order for one that the current authority permits, so a
	// service given its next key keeps running through a rotation.
	Keys []*ecdsa.PrivateKey
	// Terms are the exact human terms of every offer. They are public, so a key or credential is refused.
	Terms []byte
	HTTP  *http.Client     // reaches the origin; http.DefaultClient if nil
	Clock func() time.Time // time.Now if nil
	Log   *slog.Logger     // is told of refusals and failures, never of a secret; may be nil
}

// Service answers the routes of docs/exchange-api.md. Serve it over HTTPS at its
// store's base URL, with the whole path left on each request.
type Service struct {
	store    *Store
	config   Config
	terms    wire.Digest
	basePath string
	watch    *watch.Watch

	queue   chan *job
	closing chan struct{}
	stopped chan struct{}
	close   sync.Once
	// unprepared belongs to the goroutine that commits.
	unprepared []string

	mu     sync.Mutex
	parsed map[wire.ID]*rules.Agreement // an agreement's records never change
	void   sync.Map                     // the ids of the agreements that were logged as void

	refreshing sync.Mutex
	judged     int // how many revisions the agreements have been held against
}

// New starts a service on a store. It does not yet reach the origin.
func New(store *Store, config Config) (*Service, error) {
	if len(config.Keys) == 0 {
		return nil, errors.New("a service needs a signing key")
	}
	for _, key := range config.Keys {
		if _, err := api.PublicOf(key); err != nil {
			return nil, err
		}
	}
	if err := checkTerms(config.Terms); err != nil {
		return nil, err
	}
	if config.Clock == nil {
		config.Clock = time.Now
	}
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	known, err := store.history.Load(context.Background())
	if err != nil {
		return nil, err
	}
	config.Keys, config.Terms = slices.Clone(config.Keys), slices.Clone(config.Terms)
	base := store.tenant.BaseURL
	s := &Service{
		store: store, config: config, terms: wire.DigestOf(config.Terms),
		basePath: string(base[len(base.Origin()):]), watch: store.watch(config.HTTP, config.Clock),
		queue: make(chan *job), closing: make(chan struct{}), stopped: make(chan struct{}),
		parsed: map[wire.ID]*rules.Agreement{}, judged: len(known.Revisions()),
	}
	go s.commitJobs()
	return s, nil
}

// Close waits for the commit under way, and refuses later ones. It leaves the store open.
func (s *Service) Close() {
	s.close.Do(func() { close(s.closing) })
	<-s.stopped
}

// call is one request.
type call struct {
	ctx  context.Context
	who  *caller // nil on the public route
	id   string  // the {id} in the path
	body []byte
}

type route struct {
	method string
	roles  []exchange.Role // none: public
	answer func(*Service, *call) ([]byte, error)
}

var everyRole = []exchange.Role{exchange.Agent, exchange.Gateway, exchange.Payer, exchange.Admin}

var routes = map[string]route{
	"offers":                   {http.MethodPost, []exchange.Role{exchange.Agent}, (*Service).offer},
	"agreements":               {http.MethodPost, []exchange.Role{exchange.Agent}, (*Service).accept},
	"tokens":                   {http.MethodPost, []exchange.Role{exchange.Agent}, (*Service).token},
	"introspect":               {http.MethodPost, []exchange.Role{exchange.Gateway}, (*Service).introspect},
	"events":                   {http.MethodPost, []exchange.Role{exchange.Agent, exchange.Gateway}, (*Service).collect},
	"agreements/{id}/receipt":  {http.MethodGet, everyRole, (*Service).receipt},
	"agreements/{id}/status":   {http.MethodGet, everyRole, (*Service).status},
	"agreements/{id}/revoke":   {http.MethodPost, []exchange.Role{exchange.Agent, exchange.Admin}, (*Service).revoke},
	"agreements/{id}/payments": {http.MethodPost, []exchange.Role{exchange.Payer, exchange.Admin}, (*Service).payment},
	"contexts/{id}":            {http.MethodGet, nil, (*Service).context},
}

// match returns the name of a request's route, and the id in its path.
func (s *Service) match(r *http.Request) (name, id string) {
	path, beneath := strings.CutPrefix(r.URL.EscapedPath(), s.basePath)
	segments := strings.Split(path, "/")
	if len(segments) > 1 {
		id, _ = url.PathUnescape(segments[1])
		segments[1] = "{id}"
	}
	if name = strings.Join(segments, "/"); !beneath || routes[name].answer == nil {
		return "", ""
	}
	return name, id
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, id := s.match(r)
	c := &call{ctx: r.Context(), id: id}
	reply, err := s.answer(w, r, name, c)
	switch {
	case err != nil:
		s.logRefusal(name, c, api.WriteProblem(w, err), err)
	case routes[name].roles == nil:
		// A context is exact bytes of any kind, which no browser may take for a page.
		api.Write(w, http.StatusOK, "application/octet-stream", reply)
	default:
		api.Write(w, http.StatusOK, "application/json", reply)
	}
}

func (s *Service) answer(w http.ResponseWriter, r *http.Request, name string, c *call) (reply []byte, err error) {
	route, known := routes[name]
	if !known {
		return nil, api.NotFound.Because("there is no such route beneath %s", s.store.tenant.BaseURL)
	}
	if r.Method != route.method {
		w.Header().Set("Allow", route.method)
		return nil, api.MethodNotAllowed.Because("%s takes %s", name, route.method)
	}
	if route.roles != nil {
		if c.who, err = authenticate(c.ctx, s.store.statements, hashOf(api.Bearer(r))); err != nil {
			return nil, err
		}
		if !slices.Contains(route.roles, c.who.role) {
			return nil, api.WrongRole.Because("%s is for the roles %v, and this credential's is %s", name, route.roles, c.who.role)
		}
	}
	c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, api.TooLarge.Because("a request may have at most 128 KiB")
	} else if err != nil {
		return nil, api.MalformedRequest.Because("the body was cut short")
	}
	return route.answer(s, c)
}

// logRefusal leaves out the path and the detail of a client's mistake, either of
// which could repeat a misplaced secret.
func (s *Service) logRefusal(route string, c *call, problem *exchange.Problem, cause error) {
	fields := []any{"route", route, "code", problem.Code}
	if c.who != nil {
		fields = append(fields, "client", string(c.who.id))
	}
	if problem.Status < http.StatusInternalServerError || c.ctx.Err() != nil {
		s.config.Log.Info("refused", fields...)
	} else {
		s.config.Log.Error("failed", append(fields, "cause", cause.Error())...)
	}
}

func bodyOf[T any](c *call) (*T, error) {
	body, err := wire.Decode[T](c.body)
	if err != nil {
		return nil, api.MalformedRequest.Because("%v", err)
	}
	return body, nil
}

func recordOf[T wire.Record](token string) (*wire.Signed[T], error) {
	record, err := wire.ParseSigned[T](token)
	if err != nil {
		var zero T
		return nil, api.Refuse(wire.Malformed(zero.Kind(), err))
	}
	return record, nil
}

func (s *Service) context(c *call) ([]byte, error) {
	var body []byte
	known, err := found(s.store.statements.QueryRowContext(c.ctx, `SELECT body FROM documents WHERE digest = ?`, "sha256:"+c.id).Scan(&body))
	if err == nil && !known {
		err = api.NotFound.Because("no authority, policy or terms has that digest")
	}
	return body, err
}
