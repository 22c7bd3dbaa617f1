package watch

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

func revision(t *testing.T, origin string, previous *wire.Revision, expires wire.Time) *wire.Revision {
	next := wire.Authority{
		ProtocolVersion: wire.ProtocolVersion, Origin: wire.Origin(origin), Revision: 1, ExpiresAt: expires,
	}
	if previous != nil {
		next.Revision, next.PreviousDigest = previous.Body.Revision+1, &previous.Digest
	}
	doc, err := wire.NewDoc(next)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestAnObservationNeverSharesAFetchThatBeganBeforeIt(t *testing.T) {
	var published atomic.Pointer[wire.Revision]
	begun, release := make(chan bool, 2), make(chan bool)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		body := published.Load().Bytes
		begun <- true
		<-release
		w.Write(body)
	}))
	defer server.Close()
	published.Store(revision(t, server.URL, nil, 0))
	w := &Watch{Origin: wire.Origin(server.URL), HTTP: server.Client(), Clock: time.Now, History: new(Memory)}
	observe := func(result chan wire.Int) {
		seen, err := w.Observe(t.Context())
		if err != nil {
			t.Error(err)
			close(result)
			return
		}
		result <- seen.Chain.Newest().Body.Revision
	}
	early, late := make(chan wire.Int), make(chan wire.Int)
	go observe(early)
	<-begun
	published.Store(revision(t, server.URL, published.Load(), 0))
	go observe(late)
	time.Sleep(20 * time.Millisecond) // for the late caller to arrive; if it is later still, nothing is shared
	close(release)
	if first, second := <-early, <-late; first != 1 || second != 2 {
		t.Errorf("the two callers saw revisions %d and %d, want 1 and 2", first, second)
	}
}

func TestADurableHistoryRefusesAForkFromAnotherProcess(t *testing.T) {
	db, err := sqlite.Open(filepath.Join(t.TempDir(), "history.db"), sqlite.Options{Access: sqlite.Create})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(watchdb.Schema); err != nil {
		t.Fatal(err)
	}
	const origin = "https://news.example"
	first := revision(t, origin, nil, 0)
	second, rival := revision(t, origin, first, 1), revision(t, origin, first, 2)
	table, err := watchdb.OpenTable(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	for _, history := range []History{table, &Folder{Dir: filepath.Join(t.TempDir(), "authority")}} {
		insert := func(revisions ...*wire.Revision) error { return history.Append(t.Context(), revisions) }
		if err := errors.Join(insert(first), insert(first, second)); err != nil {
			t.Fatal(err)
		}
		if err := insert(rival); !errors.Is(err, authority.ErrFork) {
			t.Errorf("%T took a fork: %v", history, err)
		}
		if chain, err := history.Load(t.Context()); err != nil || chain.Newest().Digest != second.Digest {
			t.Errorf("%T lost its newest revision: %v", history, err)
		}
	}
}
