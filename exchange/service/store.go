package service

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Setup is what a store is made for. None of it can change later.
type Setup struct {
	// Authority is a revision that appoints ServiceID, as the origin serves it. Only the binding and base URL are taken
	// from it; it is not trusted.
	Authority []byte
	ServiceID string
	// Storage makes every agreement a storage agreement, and Paid a paid one.
	Storage, Paid bool
}

// Store is a service's database, in SQLite or PostgreSQL: the evidence tables of docs/format.md, and its credentials and
// indexes. Several processes may have it open.
type Store struct{ db *storage.DB }

// Create makes a store, and replaces nothing. name is a new SQLite file, which only its owner can read, or the
// postgres:// URL of an empty database or schema. The PG* variables complete a URL, and no error holds its password.
//
// A server that could lose a commit is refused: a standby, or one with fsync or synchronous_commit off.
func Create(ctx context.Context, name string, setup Setup) (*Store, error) {
	authority, err := wire.Decode[wire.Authority](setup.Authority)
	if err != nil {
		return nil, fmt.Errorf("that is not an authority document: %w", err)
	}
	for _, listed := range authority.Services {
		if string(listed.ServiceID) == setup.ServiceID {
			tenant := api.Tenant{Binding: listed.Binding(authority.Origin), BaseURL: listed.BaseURL}
			return storeOf(storage.Create(ctx, name, store.Kind{Storage: setup.Storage, Paid: setup.Paid}, tenant))
		}
	}
	return nil, fmt.Errorf("revision %d of the authority of %s appoints no service %s; "+
		"the origin adds one with `odexa-evidence origin appoint`",
		authority.Revision, authority.Origin, wire.Quote(setup.ServiceID))
}

// Open opens a store that [Create], [Move] or [Restore] made. It refuses a backup, and a store that was moved away.
func Open(ctx context.Context, name string) (*Store, error) { return storeOf(storage.Open(ctx, name)) }

// Moved says what [Move] did.
type Moved struct {
	Store string `json:"store"` // the new one's name, without any password
	Rows  int64  `json:"rows"`  // were copied; none if an earlier call had done that
}

// Move copies a SQLite store, whole and with its credentials, into the empty database or schema of a postgres:// URL. No
// other process may have the file open. It is marked so that nothing serves or exports from it again.
//
// The same call finishes a move that was interrupted.
func Move(ctx context.Context, path, url string) (Moved, error) {
	moved, err := database.Move(ctx, path, url)
	return Moved{moved.To, moved.Rows}, err
}

func storeOf(db *storage.DB, err error) (*Store, error) {
	if err != nil {
		return nil, err
	}
	return &Store{db}, nil
}

// Backup writes a consistent copy of the store as one new SQLite file that only its owner can read. The service may be
// running. Only [Restore] takes the copy: served as it is, it would undo later revocations and fork the logs.
func (st *Store) Backup(ctx context.Context, path string) error {
	return database.Backup(ctx, st.db.DB, path)
}

// Name is what a message calls the store. It holds no password.
func (st *Store) Name() string { return st.db.Name() }

// Close closes the store. Close any [Service] on it first.
func (st *Store) Close() error { return st.db.Close() }

// BaseURL is the address beneath which the service's routes lie.
func (st *Store) BaseURL() string { return string(st.db.Tenant.BaseURL) }

// Refresh fetches the origin's current authority, keeps every revision missed, and returns the newest one's number. An
// export is signed under the newest revision in the store, so an idle service must refresh to outlast a renewal or a
// new key. client may be nil.
func (st *Store) Refresh(ctx context.Context, client *http.Client) (int64, error) {
	seen, err := observe(ctx, newWatch(st.db, client, st.db.Now))
	if err != nil {
		return 0, err
	}
	return int64(seen.Chain.Newest().Body.Revision), nil
}

func newWatch(db *storage.DB, client *http.Client, clock func() time.Time) *watch.Watch {
	client = cmp.Or(client, http.DefaultClient)
	return &watch.Watch{Origin: db.Tenant.Binding.Origin, HTTP: client, Clock: clock, History: db.History}
}

// observe is [api.Observe], but does not blame the origin for an outage of the store.
func observe(ctx context.Context, w *watch.Watch) (watch.Observation, error) {
	seen, err := w.Observe(ctx)
	if err == nil || database.IsUnavailable(err) {
		return seen, err
	}
	return seen, api.Unobserved(ctx, err)
}
