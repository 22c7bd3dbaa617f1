package collect_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

var errOffline = errors.New("the sample's servers are gone")

type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errOffline }

func clock() time.Time { return time.Date(2026, 3, 1, 12, 30, 0, 0, time.UTC) }

// openSample returns a private copy of a frozen workspace, and its client.
func openSample(t *testing.T, name string) (crawl string, client *agent.Client) {
	t.Parallel()
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("../../fixtures/"+name)))
	must(0, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o700))
	}))
	return filepath.Join(dir, "crawl"), must(agent.New(agent.Config{
		Credential: must(exchange.LoadCredential(filepath.Join(dir, "agent.json"))),
		Key:        must(keyfile.Generate(filepath.Join(dir, "agent.pem"))),
		HTTP:       &http.Client{Transport: offline{}}, Clock: clock,
	}))
}

func TestTheSampleWithOneHistoryOpens(t *testing.T) {
	crawl, client := openSample(t, "workspace2")
	keeper := custody.Keeper{
		Client: func() (*agent.Client, error) { return client, nil }, Options: custody.Options{Clock: clock},
	}
	for url, pending := range map[string]int{"/articles/a": 0, "/articles/b": 3} {
		if _, content, err := keeper.ReadURL(crawl, url); err != nil || string(content) != url {
			t.Errorf("read %q, %v", content, err)
		}
		place := must(custody.Find(crawl, url))[0]
		executor := must(keeper.Open(place))
		if got := must(executor.Status()).Reports.Pending; got != pending {
			t.Errorf("%s has %d reports waiting, want %d", url, got, pending)
		}
		must(0, executor.Close())
		// The secret is not the one that sent the kept reports, so even those are to be asked about.
		if !client.NeedsFlush(place.Agreement) {
			t.Errorf("%s has nothing to send", url)
		}
	}
}

func TestTheSampleWorkspaceOpens(t *testing.T) {
	const physics = "/articles/Tide_(physics).html"
	crawl, client := openSample(t, "workspace")

	// With no client, the deadlines come from the schedules alone.
	keeper := custody.Keeper{
		Client: func() (*agent.Client, error) { return nil, errOffline }, Options: custody.Options{Clock: clock},
	}
	var copies []string
	for _, url := range []string{physics, "/articles/b"} {
		place := custody.Place{Custody: must(custody.Find(crawl, url))[0].Dir()}
		executor := must(keeper.Open(place))
		for _, c := range must(executor.Status()).Copies {
			copies = append(copies,
				fmt.Sprint(c.State, " ", c.Doubt, " ", c.Elsewhere, " ", c.Deadline.Format(time.TimeOnly)))
		}
		must(0, executor.Close())
	}
	if want := []string{
		"active  false 13:00:00", "active  true 13:00:00", "uncertain end_unsigned false 13:00:00",
	}; !slices.Equal(copies, want) {
		t.Errorf("the copies are %q, want %q", copies, want)
	}

	keeper.Client = func() (*agent.Client, error) { return client, nil }
	if _, content, err := keeper.ReadURL(crawl, physics); err != nil || string(content) != physics {
		t.Errorf("read %q, %v", content, err)
	}
	config := collect.Config{Client: client, Clock: clock, TermsDigest: wire.DigestOf([]byte(loopback.Terms)).String(),
		Request: agent.Request{Actions: []string{"retrieve", "store"}, Purposes: []string{loopback.Purpose}}}
	var result collect.Result
	must(0, collect.Run(t.Context(), crawl, []string{physics}, config, func(r collect.Result) { result = r }))
	if result.Outcome != collect.Kept {
		t.Errorf("a rerun gives %+v", result)
	}
}
