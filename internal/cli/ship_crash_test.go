//go:build unix

package cli

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// shipRig is a provider whose agreements each gain a line a night.
type shipRig struct {
	*desk
	provider *fixtures.Provider
	gainLine []func()
	nights   int
}

func newShipRig(t *testing.T, agreements int) *shipRig {
	skipIfShort(t)
	r := &shipRig{desk: newDesk(t)}
	r.env = append(r.env, "ODEXA_ARCHIVE=a.db", "ODEXA_TRUST=trust.json", "ODEXA_CACHE=cache")
	const year = 365 * 24 * time.Hour
	var err error
	r.provider, err = fixtures.NewProvider(t.Context(), r.dir, "storage-free", time.Now().Add(-year))
	r.must(err)
	t.Cleanup(func() { r.provider.Close() })
	for i := range agreements {
		a := r.provider.Agree(fmt.Sprint("a", i), fixtures.Terms{Use: 2 * year, Retention: 2 * year})
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
		r.gainLine = append(r.gainLine, func() { a.Send(a.Checkpoint(write)) })
	}
	return r
}

// night adds the lines, and returns the command line that ships them.
func (r *shipRig) night(out string) []string {
	r.provider.Wait(time.Hour)
	r.nights++
	for _, gain := range r.gainLine {
		gain()
	}
	r.must(r.provider.Save())
	return []string{
		"ship", "--store", "store.db", "--key", "service.pem", "--state", "state", "--out", out,
		"--at", r.provider.Now().Format(time.RFC3339),
	}
}

// wantOneChain requires every shipment to be in the archive, and none to share a sequence.
func (r *shipRig) wantOneChain() {
	r.Helper()
	r.run(0, "", "import", "inbox")
	shipped, _ := filepath.Glob(filepath.Join(r.dir, "inbox", "*.zst"))
	r.run(0, fmt.Sprintf(`%d snapshots of(?s:.*)is number %d, .*; its chain is unbroken`,
		r.nights*len(r.gainLine), len(shipped)), "archive", "check")
}

func TestAKilledShipOrImportLeavesAnUnbrokenChain(t *testing.T) {
	r := newShipRig(t, 20)
	random := rand.New(rand.NewPCG(1, 2))
	killed := 0
	// kill draws a moment from the time that the last whole run took.
	kill := func(usual *time.Duration, args ...string) {
		cmd := r.command(cmdutil.Name, args...)
		r.must(cmd.Start())
		time.Sleep(time.Duration(random.Float64() * float64(*usual)))
		cmd.Process.Kill()
		if cmd.Wait(); cmd.ProcessState.ExitCode() < 0 {
			killed++
		}
		start := time.Now()
		r.run(0, "", args...)
		*usual = time.Since(start)
	}
	var shipping, importing time.Duration
	for range rounds.Of(6, 24) {
		kill(&shipping, r.night("inbox")...)
		kill(&importing, "import", "inbox")
	}
	if killed < 3 {
		t.Errorf("only %d runs were killed", killed)
	}
	r.wantOneChain()
}

func TestAFullDiskInShipOrImportLeavesAnUnbrokenChain(t *testing.T) {
	r := newShipRig(t, 20)
	failed := map[string]int{}
	for size := 1 << 10; size < 1<<20; size = size * rounds.Of(6, 3) / 2 {
		for _, args := range [][]string{r.night("inbox"), {"import", "inbox"}} {
			cmd := r.command(cmdutil.Name, args...)
			if limited(cmd, size) != nil {
				failed[args[0]]++
				if code := cmd.ProcessState.ExitCode(); code != 2 {
					t.Errorf("%s with room for %d bytes exited %d", args[0], size, code)
				}
			}
			r.run(0, "", args...)
		}
	}
	if failed["ship"] == 0 || failed["import"] == 0 {
		t.Errorf("too few runs failed: %v", failed)
	}
	r.wantOneChain()
}

func TestAShipmentWaitsForABucketThatIsOutOfReach(t *testing.T) {
	r := newShipRig(t, 2)
	bucket := s3test.New(s3test.Plain)
	r.env = append(r.env, s3test.Env()...)
	r.run(0, "shipped s3://", r.night(bucket.URL())...)
	bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.Method == http.MethodGet {
			server.ServeHTTP(w, request)
			return
		}
		s3test.Refuse(w, http.StatusForbidden, "AccessDenied", "Access Denied")
	})
	r.run(2, "waits in .*state.next, and the next run publishes it", r.night(bucket.URL())...)
	bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) { server.ServeHTTP(w, request) })
	r.run(0, "published s3://.*/000002-.*left behind(?s:.*)number 3,", r.night(bucket.URL())...)
	r.run(0, "shipment 3, of 2 snapshots: 2 added", "import", bucket.URL())
	r.run(0, "shipment 3, already in the archive", "import", bucket.URL())
	r.run(2, "nothing was checked", "import", bucket.URL()+"/mistyped")
}
