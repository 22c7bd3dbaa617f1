package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

func TestOneBadJobSpoilsNoOtherInItsBatch(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tenant := api.Tenant{BaseURL: "https://news.example/s/"}
	db, err := Create(t.Context(), filepath.Join(t.TempDir(), "store.db"), store.Kind{}, tenant)
	check(err)
	defer db.Close()
	now := time.Now()

	errRefused := errors.New("refused")
	writeThen := func(name string, then func(*Tx) error) *Job {
		return &Job{Seen: watch.Observation{At: now}, Work: func(tx *Tx) ([]byte, error) {
			var before int
			check(tx.QueryRow("SELECT count(*) FROM barred_parties").Scan(&before))
			check(tx.Exec("INSERT INTO barred_parties VALUES (?)", name))
			return []byte{byte('0' + before)}, then(tx)
		}}
	}
	deadline := wire.TimeOf(now) + 1
	batch := []*Job{
		writeThen("first", func(*Tx) error { return nil }),
		writeThen("refused", func(*Tx) error { return errRefused }),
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
	var rows string
	check(db.DB.QueryRow("SELECT group_concat(party_id ORDER BY party_id) FROM barred_parties").Scan(&rows))
	// The last job's answer must not rest on the row of the late one.
	if !slices.Equal(failed, []bool{false, true, true, true, false}) || rows != "first,last" ||
		string(batch[4].Reply) != "1" {
		t.Errorf("failed %v, rows %s, and the last job saw %s rows", failed, rows, batch[4].Reply)
	}
}
