package cli

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// killAt kills an import some time after its nth request arrives, and reports
// whether that ended it. It returns once the server has done all that it was asked.
func (r bucketRig) killAt(nth int64, delay time.Duration, path string) (landed bool) {
	cmd := r.process("import", path)
	var serving sync.RWMutex
	started, over := make(chan struct{}), false
	r.bucket.Requests.Store(0)
	r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		serving.RLock()
		defer serving.RUnlock()
		if over {
			server = http.NotFoundHandler()
		}
		if r.bucket.Requests.Load() != nth {
			server.ServeHTTP(w, request)
			return
		}
		<-started
		if delay > 0 {
			time.AfterFunc(delay, func() { cmd.Process.Kill() })
			server.ServeHTTP(w, request)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), request)
		cmd.Process.Kill()
	})
	r.ok(cmd.Start())
	close(started)
	err := cmd.Wait()
	serving.Lock()
	over = true
	serving.Unlock()
	r.bucket.Intercept(nil)
	return err != nil && cmd.ProcessState.ExitCode() != int(cmdutil.ExitUnchecked)
}

func TestAKilledImportIsInABucketOnceOrNotAtAll(t *testing.T) {
	start := newBucketRig(t, s3test.Plain, 1, 12)
	kills := 12
	if s3test.HasMinIO() {
		kills = 100
	}
	incoming := start.bundles[1]
	start.want(cmdutil.ExitSound, "imported", "import", start.bundles[0])
	whole := start.on(start.bucket.Clone())
	whole.want(cmdutil.ExitSound, "imported", "import", incoming)
	requests := whole.bucket.Requests.Load()
	head := whole.want(cmdutil.ExitSound, "", "archive", "head")

	random := rand.New(rand.NewPCG(1, 2))
	var landed, in, halfway int
	for attempt := int64(0); landed < kills; attempt++ {
		if attempt > 1000 {
			t.Fatalf("only %d kills landed", landed)
		}
		r := start.on(start.bucket.Clone())
		r.cache = t.TempDir()
		// Every other kill comes during the last three requests, which are the writes.
		nth := 1 + random.Int64N(requests)
		if attempt%2 == 0 {
			nth = requests - attempt/2%3
		}
		var delay time.Duration // none has the server act, and keeps its answer back
		if attempt%4 != 0 {
			delay = time.Duration(random.Int64N(int64(5 * time.Millisecond)))
		}
		if !r.killAt(nth, delay, incoming) {
			continue
		}
		landed++
		if len(r.bucket.Keys("packs/")) > len(r.bucket.Keys("log/")) {
			halfway++
		}
		outcome := "  imported\n"
		if len(r.bucket.Keys("log/")) == 2 {
			outcome = "already in the archive; nothing changed"
			in++
		}
		// With whatever the kill left of the cache.
		r.want(cmdutil.ExitSound, outcome, "import", incoming)
		r.want(cmdutil.ExitSound, head, "archive", "check")
		if entries := r.bucket.Keys("log/"); len(entries) != 2 {
			t.Fatalf("the log is %q", entries)
		}
	}
	t.Logf("%d kills landed; the snapshot was in %d times, and %d times only its pack was", landed, in, halfway)
	if in == 0 || halfway == 0 || in+halfway == landed {
		t.Error("some stage of the import met no kill")
	}
}
