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
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	Log   *slog.Logger     // gets one line a request, and never a secret; may be nil
	// MaxSkew is how far Clock may be from the Date of the origin's answers before
	// the service refuses to sign; 2 minutes if zero.
	MaxSkew time.Duration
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
	unprepared map[string]bool

	mu     sync.Mutex
	parsed map[wire.ID]*rules.Agreement // an agreement's records never change

	logged   sync.Map // of each notice
	statuses statusLimits
	skew     atomic.Int64 // a time.Duration

	refreshing sync.Mutex
	judged     int // how many revisions the agreements have been held against
}

// New starts a service on a store. It does not yet reach the origin.
func New(store *Store, config Config) (*Service, error) {
	if err := checkTerms(config.Terms); err != nil {
		return nil, err
	}
	s, err := newService(store, config)
	if err != nil {
		return nil, err
	}
	go s.commitJobs()
	return s, nil
}

func newService(store *Store, config Config) (*Service, error) {
	if len(config.Keys) == 0 {
		return nil, errors.New("a service needs a signing key")
	}
	for _, key := range config.Keys {
		if _, err := api.PublicOf(key); err != nil {
			return nil, err
		}
	}
	if config.MaxSkew == 0 {
		config.MaxSkew = watch.MaxSkew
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
	return &Service{
		store: store, config: config, terms: wire.DigestOf(config.Terms),
		basePath: string(base[len(base.Origin()):]), watch: store.watch(config.HTTP, config.Clock),
		queue: make(chan *job), closing: make(chan struct{}), stopped: make(chan struct{}),
		parsed: map[wire.ID]*rules.Agreement{}, judged: len(known.Revisions()),
	}, nil
}

// Close waits for the commit under way, and refuses later ones. It leaves the store open.
func (s *Service) Close() {
	s.close.Do(func() { close(s.closing) })
	<-s.stopped
}

// notice is something about an agreement or a client that is logged once.
type notice struct {
	kind    string
	subject wire.ID
}

func (s *Service) firstTime(n notice) bool {
	_, logged := s.logged.LoadOrStore(n, true)
	return !logged
}
