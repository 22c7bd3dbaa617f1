package service

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

func TestOneBadJobSpoilsNoOtherInItsBatch(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	authority := wire.Authority{ProtocolVersion: wire.ProtocolVersion, Origin: "https://news.example", Revision: 1, Services: []wire.Service{
		{ServiceID: "s", Issuer: "https://news.example", BaseURL: "https://news.example/s/", Capabilities: wire.Words{wire.IssueStatus}},
	}}
	store, err := Create(t.Context(), filepath.Join(t.TempDir(), "store.db"), Setup{Authority: wire.Encode(authority), ServiceID: "s"})
	check(err)
	defer store.Close()
	who := new(caller)
	check(store.Provision(t.Context(), Client{ID: "admin", Role: exchange.Admin}, func(c exchange.Credential) error { who.hash = hashOf(c.Secret); return nil }))
	now := time.Now()
	s := &Service{store: store, config: Config{Clock: func() time.Time { return now }}}

	errRefused := errors.New("refused")
	writeThen := func(name string, then func(*transaction) error) *job {
		return &job{who: who, seen: watch.Observation{At: now}, work: func(st *transaction) ([]byte, error) {
			var before int
			check(st.QueryRow("SELECT count(*) FROM barred_parties").Scan(&before))
			check(st.exec("INSERT INTO barred_parties VALUES (?)", name))
			return []byte{byte('0' + before)}, then(st)
		}}
	}
	deadline := wire.TimeOf(now) + 1
	batch := []*job{
		writeThen("first", func(*transaction) error { return nil }),
		writeThen("refused", func(*transaction) error { return errRefused }),
		writeThen("panics", func(*transaction) error { panic("a bug") }),
		writeThen("late", func(st *transaction) error {
			now = now.Add(2 * time.Second)
			return st.require(func(at wire.Time) error {
				if at >= deadline {
					return errRefused
				}
				return nil
			})
		}),
		writeThen("last", func(*transaction) error { return nil }),
	}
	s.commit(batch)

	var failed []bool
	for _, j := range batch {
		failed = append(failed, j.err != nil)
	}
	var rows string
	check(store.db.DB.QueryRow("SELECT group_concat(party_id ORDER BY party_id) FROM barred_parties").Scan(&rows))
	// The last job's answer must not rest on the row of the late one.
	if !slices.Equal(failed, []bool{false, true, true, true, false}) || rows != "first,last" || string(batch[4].reply) != "1" {
		t.Errorf("failed %v, rows %s, and the last job saw %s rows", failed, rows, batch[4].reply)
	}
}
