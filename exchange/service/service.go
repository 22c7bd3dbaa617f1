// Package service is the agreement service: it makes offers and agreements, admits deliveries and collects reports,
// into a store from which every agreement can be exported. Start with [Create] and [New].
//
// Each new operation fetches the origin's authority and fails closed without it. That is a local guarantee: a
// withdrawal published after the fetch is seen by the next operation, not by this one. No money moves here.
package service

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Config is what a [Service] runs with.
type Config struct {
	// Keys are tried in order for one that the current authority permits, so a service given its next key keeps running
	// through a rotation.
	Keys []crypto.Signer
	// Terms are the exact human terms of every offer. They are public, so a key or credential is refused.
	Terms []byte
	HTTP  *http.Client     // reaches the origin; http.DefaultClient if nil
	Clock func() time.Time // if nil, the store's: this machine's for SQLite, and the server's for PostgreSQL
	Log   *slog.Logger     // gets one line a request, and never a secret; may be nil
	// MaxSkew is how far Clock may be from the Date of the origin's answers before the service refuses to sign; 2
	// minutes if zero.
	MaxSkew time.Duration
}

// Service answers the routes of docs/exchange-api.md. Serve it over HTTPS at its store's base URL, with the whole path
// left on each request. Any number may share a store in PostgreSQL, and any of them may take any request.
type Service struct {
	db       *storage.DB
	config   Config
	terms    wire.Digest
	basePath string
	watch    *watch.Watch
	policy   *policy.Source
	queue    *storage.Queue

	logged sync.Map     // of each notice
	skew   atomic.Int64 // a time.Duration

	refreshing       sync.Mutex
	checkedRevisions int // how many revisions the agreements have been checked against
}

// New starts a service on a store. It does not yet reach the origin.
func New(store *Store, config Config) (*Service, error) {
	if err := checkTerms(config.Terms); err != nil {
		return nil, err
	}
	s, err := newService(store.db, config)
	if err != nil {
		return nil, err
	}
	s.queue = s.db.StartQueue(s.config.Clock)
	return s, nil
}

func newService(db *storage.DB, config Config) (*Service, error) {
	if len(config.Keys) == 0 {
		return nil, errors.New("a service needs a signing key")
	}
	for _, key := range config.Keys {
		if _, err := wire.PublicOf(key); err != nil {
			return nil, err
		}
	}
	config.MaxSkew = cmp.Or(config.MaxSkew, watch.MaxSkew)
	if config.Clock == nil {
		config.Clock = db.Now
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	known, err := db.History.Load(context.Background())
	if err != nil {
		return nil, err
	}
	config.Keys, config.Terms = slices.Clone(config.Keys), slices.Clone(config.Terms)
	base := db.Tenant.BaseURL
	origin := newWatch(db, config.HTTP, config.Clock)
	return &Service{
		db: db, config: config, terms: wire.DigestOf(config.Terms),
		basePath: string(base[len(base.Origin()):]), watch: origin,
		policy:           &policy.Source{Origin: origin.Origin, HTTP: origin.HTTP},
		checkedRevisions: len(known.Revisions()),
	}, nil
}

// Close waits for the commit under way, and refuses later ones. It leaves the store open.
func (s *Service) Close() { s.queue.Close() }

// notice is something about an agreement or a client that is logged once.
type notice struct {
	kind    string
	subject wire.ID
}

func (s *Service) firstTime(n notice) bool {
	_, logged := s.logged.LoadOrStore(n, true)
	return !logged
}
