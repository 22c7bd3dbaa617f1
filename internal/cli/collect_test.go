//go:build unix

package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
)

const (
	collectPages = "collect crawl --urls urls.txt --action retrieve --action store --purpose search --access 1h --use 1d --terms deal/terms.txt"
	pageMark     = "The page at "
)

// newCrawler is a custodian with a list of that many pages.
func newCrawler(t *testing.T, pages int) *custodian {
	c := newCustodian(t, loopback.Options{Delegated: true})
	c.Protect(c.Service.Guard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/articles/moved" {
			http.Redirect(w, r, "/articles/0", http.StatusFound)
			return
		}
		io.WriteString(w, pageMark+r.URL.Path+"\n")
	}))
	var list strings.Builder
	for page := range pages {
		fmt.Fprintf(&list, "%s/articles/%d\n", c.Origin.URL, page)
	}
	c.must(os.WriteFile(filepath.Join(c.dir, "urls.txt"), []byte(list.String()), 0o600))
	return c
}

func TestAWorkspaceFromAShell(t *testing.T) {
	t.Parallel()
	c := newCrawler(t, 3)
	c.shell(`
		agent `+collectPages+` --json
		echo /articles/moved >> urls.txt
		agent `+collectPages+` || echo redirect exited $?
		printf '/private/a\n/private/b\n' >> urls.txt
		agent `+collectPages+` --json || echo failure exited $?
		custody read crawl /articles/1
		custody find crawl /articles/1 --json
		custody find crawl /articles/moved || echo find exited $?
		custody run clawr || echo run exited $?
		custody release crawl /articles/1
		custody read crawl /articles/1 || echo read exited $?
		custody tick crawl; custody flush crawl; agent flush crawl --all; custody status crawl
		custody purge crawl; custody status crawl; ! grep -r 'The page' crawl`,
		`^\{"url":"\S+/articles/2","outcome":"collected",.*"copy":\{"copy_id":.*"faults":\[\],"error":null\}$`, `3 URLs: 3 collected$`,
		`^kept +\S+/articles/0: 24 bytes, until `, `^redirected \S+/articles/moved to \S+/articles/0$`, `^redirect exited 3`,
		`^\{"url":"/private/a","outcome":"failed",.*"error":".*policy`, `also holds for /private/`, `^failure exited 2`,
		`^The page at /articles/1$`, `^\{"folder":"crawl/agreements/\w+-1","resource_url":"\S+/articles/1","copy_id":`, `/articles/1 \w+ ended `,
		`in crawl/agreements/\w+-1, but has never had a copy\nfind exited 2`, `make an empty folder.*\nrun exited 2`,
		`has been deleted\nread exited 2`, `warning: crawl holds 3 copies that nothing will delete`,
		`^3 copies; reports: 9 acknowledged`, `nothing was due`, `^3 copies; reports: 7 acknowledged \(0 late\), 0 pending`)
}

func TestPaidPagesFromAShell(t *testing.T) {
	t.Parallel()
	options := loopback.Options{Delegated: true}
	options.Profile.Paid = true
	c := newCustodian(t, options)
	c.Protect(c.Service.Guard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, r.UserAgent())
	}))
	c.Origin.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/sitemap.xml" {
			next.ServeHTTP(w, r)
			return
		}
		io.WriteString(w, "<urlset><url><loc>/articles/0</loc></url><url><loc>/articles/1</loc></url></urlset>")
	})
	payer := c.Service.Payer
	collect := "agent " + strings.Replace(collectPages, "urls.txt", c.Origin.URL+"/sitemap.xml", 1) + " --rate 100 --jobs 1"
	pay := fmt.Sprintf(" --payer %s --payer-key %s --currency EUR --max-price 500", payer.CredentialFile, payer.KeyFile)
	record := fmt.Sprintf("odexa-evidence payment record --credential %s --key %s --ca tls.pem --id invoice-7",
		payer.CredentialFile, filepath.Join(c.Dir, "payments.pem"))
	c.shell(collect+pay+` || echo half exited $?
		`+collect+pay+` --budget 999 || echo over exited $?
		`+collect+pay+` --budget 1000 --json > collected.jsonl || echo waiting exited $?
		printf 'agreement_id;amount\nagreement-none;500\n' | `+record+` --list - --currency EUR || echo unknown exited $?
		`+record+` --list collected.jsonl
		`+collect+`
		custody read crawl /articles/1`,
		`--budget.*\n(.*\n)*half exited 2`, `^awaiting_payment \S+/articles/0: agreement-\w+, for 500`,
		`budget 499.* is left`, `^over exited 2`, `^waiting exited 3`, `^did not record .*\nunknown exited 2`,
		`2 payments: 2 recorded`, `2 URLs: 2 collected`, `^odexa-evidence/\S+$`)
}

func TestALargeCopyIsRegisteredWithItsCommand(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	c.shell(`
		touch 'a film'
		odexa-evidence custody register deal --credential agent.json --key agent.pem --ca tls.pem --bytes 52428800`+acquiredNow+` \
			--digest `+c.agreement.Details().TermsDigest+` -- rm -f 'a film' > registered
		test -e 'a film'
		custody release deal $(cut -d' ' -f1 registered)
		test ! -e 'a film'`, ` ended +52,428,800 bytes \(elsewhere\)`)
	c.auditFinds("within")
}

// Each kill comes a seeded time after a seeded number of requests, so that the
// moments are spread over the work however fast the machine is.
func TestCollectSurvivesKills(t *testing.T) {
	t.Parallel()
	pages := rounds.Of(6, 12)
	c := newCrawler(t, pages)
	var requestsLeft atomic.Int64
	var reached atomic.Pointer[chan struct{}]
	count := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// A rerun sends no request but these for the pages that it has.
		if !strings.Contains(r.URL.Path, "odexa-service") && requestsLeft.Add(-1) == 0 {
			close(*reached.Load())
		}
		next.ServeHTTP(w, r)
	}
	c.Origin.Intercept(count)
	c.Provider.Intercept(count)
	random, kills := rand.New(rand.NewPCG(1, 2)), 0
	for finished := false; !finished; {
		moment := make(chan struct{})
		requestsLeft.Store(0)
		reached.Store(&moment)
		requestsLeft.Store(1 + random.Int64N(30))
		command := exec.CommandContext(t.Context(), cmdutil.Name, strings.Fields("agent "+collectPages+" --credential agent.json --key agent.pem --ca tls.pem")...)
		var output strings.Builder
		command.Dir, command.Stderr = c.dir, &output
		c.must(command.Start())
		exited := make(chan error)
		go func() { exited <- command.Wait() }()
		select {
		case <-moment:
			time.Sleep(time.Duration(random.Int64N(int64(5 * time.Millisecond))))
			command.Process.Kill()
			<-exited
			kills++
		case err := <-exited:
			if err != nil {
				t.Fatalf("after %d kills: %v\n%s", kills, err, &output)
			}
			finished = true
		}
	}
	if kills < rounds.Of(4, 10) {
		t.Errorf("only %d kills", kills)
	}
	t.Logf("%d kills", kills)
	c.shell("custody status crawl", `; reports: \d+ acknowledged \(0 late\), 0 pending`)
	c.checkOneAgreementEach(pages)
	c.checkOneCopyEach(pages)
}

func (c *custodian) checkOneAgreementEach(pages int) {
	agreements := map[string]int{}
	c.must(c.Service.Store.Agreements(c.Context(), service.AgreementFilter{}, func(listed service.ListedAgreement) error {
		agreements[listed.ResourceURL]++
		return nil
	}))
	for page := range pages {
		if url := fmt.Sprintf("%s/articles/%d", c.Origin.URL, page); agreements[url] != 1 {
			c.Errorf("%s has %d agreements", url, agreements[url])
		}
	}
}

// checkOneCopyEach requires that a page's bytes are in one file, that releasing
// its copy removes that file, and that each delivery has its report.
func (c *custodian) checkOneCopyEach(pages int) {
	c.must(c.Service.Drain(c.Context()))
	deliveries := map[string]int64{}
	c.must(gateway.ReadJournal(c.Context(), c.Service.JournalPath, func(entry gateway.Entry) error {
		if entry.State == "sent" {
			deliveries[entry.AgreementID]++
		}
		return nil
	}))
	if found := c.filesWithPages(); len(found) != pages {
		c.Errorf("%d files hold pages: %v", len(found), found)
	}
	places, err := custody.Places(filepath.Join(c.dir, "crawl"))
	c.must(err)
	for _, place := range places {
		agreement, err := c.Service.Client.Open(place.Agreement)
		c.must(err)
		executor, err := custody.Open(place.Dir(), agreement, custody.Options{})
		c.must(err)
		_, err = executor.ReleaseAll()
		c.must(errors.Join(err, executor.FlushAll(c.Context(), time.Minute, nil), executor.Close()))
		audit, err := c.Service.Audit(c.Context(), agreement)
		c.must(err)
		const custodyReports = 3
		retrievals := int64(audit.Reports.Client) - custodyReports
		if audit.Storage.Ended != 1 || len(audit.Findings)+len(audit.Unresolved) > 0 || retrievals < deliveries[agreement.Details().AgreementID] {
			c.Errorf("%s: storage %+v, reports %+v, findings %+v, unresolved %+v", place.Agreement, audit.Storage, audit.Reports, audit.Findings, audit.Unresolved)
		}
	}
	if left := c.filesWithPages(); len(left) > 0 {
		c.Errorf("outside custody: %v", left)
	}
}

func (c *custodian) filesWithPages() (found []string) {
	c.must(filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.Contains(string(data), pageMark) {
			found = append(found, path)
		}
		return err
	}))
	return found
}
