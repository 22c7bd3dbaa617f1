package exchange_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/signertest"
)

// BenchmarkReports has 32 agents, each with its own credential, key and agreement, post reports over TLS, each waiting
// for its acknowledgement. The service fetches the authority over TLS for each, and commits durably. Reports are signed
// beforehand, but origin, service and clients share the machine.
//
// It then commits as many rows of the same size to SQLite, one at a time.
func BenchmarkReports(b *testing.B) {
	rowBytes := postReports(b, startWith(b, loopback.Options{Delegated: true}))
	b.ReportMetric(bareCommitRate(b, make([]byte, rowBytes)), "bare-commits/s")
}

// BenchmarkSlowSigner is the same with a service whose key is outside the process, and takes 10 ms over a signature.
func BenchmarkSlowSigner(b *testing.B) {
	device := new(signertest.Device)
	w := startWith(b, loopback.Options{Delegated: true, Signer: device.Hold})
	device.Before(onlyFor(w.Service.Key, func() error { time.Sleep(10 * time.Millisecond); return nil }))
	postReports(b, w)
}

// postReports returns the size of one report with its intake.
func postReports(b *testing.B, w *world) int64 {
	const clients = 32
	var parties [clients]loopback.Party
	var agreements [clients]*agent.Agreement
	for i := range clients {
		parties[i] = must(w.Service.Provision(b.Context(), fmt.Sprint("agent-", i), exchange.Agent))
		w.Service.Client = must(w.Service.ClientOf(parties[i]))
		agreements[i] = w.agree()
	}
	bodies := make([][]byte, b.N)
	for i := range bodies {
		bodies[i] = wire.Encode(api.Event{
			Report: must(agreements[i%clients].Sign(agent.Event{Action: "retrieve"})).JWS,
		})
	}

	var rowBytes atomic.Int64
	var running sync.WaitGroup
	b.ResetTimer()
	for client := range clients {
		running.Go(func() {
			for i := client; i < b.N; i += clients {
				rowBytes.Store(int64(len(bodies[i]) +
					len(decode[api.Acknowledgement](w.call(parties[client], "events", bodies[i])).Intake)))
			}
		})
	}
	running.Wait()
	b.StopTimer()
	equal(w, w.rows("intakes"), b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "reports/s")
	return rowBytes.Load()
}

func bareCommitRate(b *testing.B, row []byte) float64 {
	db := must(sqlite.Open(filepath.Join(b.TempDir(), "bare.db"), sqlite.Options{
		Access: sqlite.Create, WAL: true, Pragmas: []string{"page_size(16384)"},
	}))
	defer db.Close()
	must(db.Exec("CREATE TABLE rows (body BLOB)"))
	began := time.Now()
	for range b.N {
		must(db.Exec("INSERT INTO rows VALUES (?)", row))
	}
	return float64(b.N) / time.Since(began).Seconds()
}
