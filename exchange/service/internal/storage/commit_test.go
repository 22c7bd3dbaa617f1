package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

func TestOneBadJobSpoilsNoOtherInItsBatch(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tenant := api.Tenant{BaseURL: "https://news.example/s/"}
	name := filepath.Join(t.TempDir(), "store.db")
	if newStore := pgtest.Stores(t); newStore != nil {
		name = newStore()
	}
	db, err := Create(t.Context(), name, store.Kind{}, tenant)
	check(err)
	defer db.Close()
	now := time.Now()

	errRefused := errors.New("refused")
	writeThen := func(name string, then func(*Tx) error) *Job {
		return &Job{Seen: watch.Observation{At: now}, Work: func(tx *Tx) ([]byte, error) {
			before, readErr := tx.BarredParties()
			if err := errors.Join(readErr, tx.exec("INSERT INTO barred_parties VALUES ($1)", name)); err != nil {
				return nil, err
			}
			return []byte{byte('0' + len(before))}, then(tx)
		}}
	}
	deadline := wire.TimeOf(now) + 1
	batch := []*Job{
		writeThen("first", func(*Tx) error { return nil }),
		writeThen("refused", func(*Tx) error { return errRefused }),
		writeThen("refused after a query", func(tx *Tx) error {
			_, err := tx.BarredParties()
			return errors.Join(err, errRefused)
		}),
		writeThen("first", func(*Tx) error { return nil }), // its key is taken
		writeThen("panics", func(*Tx) error { panic("a bug") }),
		writeThen("late", func(tx *Tx) error {
			now = now.Add(2 * time.Second)
			return tx.Require(func(at wire.Time) error {
				if at >= deadline {
					return errRefused
				}
				return nil
			})
		}),
		writeThen("last", func(*Tx) error { return nil }),
	}
	db.Commit(batch, func() time.Time { return now })

	var failed []bool
	for _, j := range batch {
		failed = append(failed, j.Err != nil)
	}
	rows, err := db.Reader(t.Context()).BarredParties()
	check(err)
	slices.Sort(rows)
	// The last job's answer must not rest on the row of the late one.
	if last := batch[len(batch)-1]; !slices.Equal(failed, []bool{false, true, true, true, true, true, false}) ||
		!slices.Equal(rows, []wire.ID{"first", "last"}) || string(last.Reply) != "1" {
		t.Errorf("failed %v, rows %s, and the last job saw %s rows", failed, rows, last.Reply)
	}
}

// A frozen process cannot see that its time is up, so the server has to.
func TestPostgreSQLEndsAWriteThatStalls(t *testing.T) {
	db, err := Create(t.Context(), pgtest.Schema(t), store.Kind{}, api.Tenant{BaseURL: "https://news.example/s/"})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.Transact(t.Context(), database.Shared, func(tx *Tx) error {
		// This waits for the lock that tx has.
		if err := db.Transact(t.Context(), database.Exclusive, func(*Tx) error { return nil }); err != nil {
			t.Errorf("the stalled write kept its lock: %v", err)
		}
		return tx.exec("INSERT INTO barred_parties VALUES ('late')")
	})
	rows, readErr := db.Reader(t.Context()).BarredParties()
	if !database.IsUnavailable(err) || readErr != nil || len(rows) > 0 {
		t.Errorf("the write gave %v, and left %v (%v)", err, rows, readErr)
	}
}
