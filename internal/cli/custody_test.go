//go:build unix

package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

// custodian is an agent's working folder, with the files that docs/custody.md
// names, beside a real exchange on the real clock.
type custodian struct {
	*testing.T
	*loopback.Deployment
	dir       string
	agreement *agent.Agreement
}

func newCustodian(t *testing.T, options loopback.Options) *custodian {
	options.Profile.Storage = true
	d, err := loopback.Start(t.Context(), t.TempDir(), options)
	c := &custodian{T: t, Deployment: d, dir: t.TempDir()}
	c.must(err)
	t.Cleanup(func() { d.Close() })
	for name, target := range map[string]string{
		"agent.json": d.Service.Agent.CredentialFile, "agent.pem": d.Service.Agent.KeyFile, "tls.pem": d.TLS.CA,
		"store.db": d.Service.StorePath, "service.pem": d.Service.KeyFile,
	} {
		c.must(os.Symlink(target, filepath.Join(c.dir, name)))
	}
	c.agreement, err = d.Service.Agree(t.Context(), filepath.Join(c.dir, "deal"))
	c.must(errors.Join(err, d.Trust(t.Context(), filepath.Join(c.dir, "trust.json"))))
	return c
}

func (c *custodian) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// shell runs a script that stops at its first failure, and requires patterns of its output.
func (c *custodian) shell(script string, patterns ...string) string {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 2*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-ec", `custody() { odexa-evidence custody "$@" --credential agent.json --key agent.pem --ca tls.pem; }`+"\n"+script)
	shell.Dir, shell.Env, shell.WaitDelay = c.dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0"), time.Second
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := shell.CombinedOutput()
	if err != nil {
		// What the shell left running is in its process group.
		syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		c.Fatalf("%v\n%s", err, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).Match(output) {
			c.Fatalf("the output lacks %s:\n%s", pattern, output)
		}
	}
	return string(output)
}

func (c *custodian) auditFinds(retention string) *loopback.Audit {
	c.Helper()
	audit, err := c.Service.Audit(c.Context(), c.agreement)
	c.must(err)
	if string(audit.Storage.Retention) != retention || len(audit.Findings)+len(audit.Unresolved) > 0 {
		c.Fatalf("retention %s, findings %+v, unresolved %+v", audit.Storage.Retention, audit.Findings, audit.Unresolved)
	}
	return audit
}

const acquiredNow = ` --acquired-at $(date -u +%Y-%m-%dT%H:%M:%SZ)`

func TestCustodyGuideRunsAsWritten(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip(err)
	}
	page, err := os.ReadFile("../../docs/custody.md")
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	paid := wire.Profile{Paid: true}
	all := []loopback.Options{{Profile: paid, Delegated: true}, {}, {Delegated: true}, {Profile: paid}}
	if testing.Short() {
		all = all[:1]
	}
	for _, options := range all {
		t.Run(fmt.Sprintf("paid=%t,delegated=%t", options.Profile.Paid, options.Delegated), func(t *testing.T) {
			t.Parallel()
			c := newCustodian(t, options)
			output := c.shell(script.String(), "^"+regexp.QuoteMeta(loopback.Content), `^3 copies; reports: 9 acknowledged \(0 late\), 0 pending`,
				`retention within, 0 unresolved, 0 findings`, `(?i)imported`, `^revoked since`)
			deadlines := regexp.MustCompile(`deadline \S+`).FindAllString(output, -1)
			if len(deadlines) < 6 || strings.Count(output, strings.TrimSuffix(deadlines[0], ",")) != len(deadlines) {
				t.Errorf("the copies should share one deadline: %v", deadlines)
			}
			if left, _ := filepath.Glob(filepath.Join(c.dir, "deal", "custody", "*.copy")); len(left) > 0 {
				t.Errorf("%v are left", left)
			}
			if audit := c.auditFinds("within"); audit.Storage.Ended != 3 || audit.Storage.MaxLineage != 3 || audit.State != "revoked" {
				t.Errorf("%s, %+v", audit.State, audit.Storage)
			}
		})
	}
}

func TestCustodyRunReleasesByTheDeadline(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a real deadline")
	}
	t.Parallel()
	c := newCustodian(t, loopback.Options{Retention: 8 * time.Second})
	c.shell(`
		odexa-evidence custody run deal --credential agent.json --key agent.pem --ca tls.pem > run.log 2>&1 &
		run=$!
		until grep -qs keeping run.log; do kill -0 $run; sleep 0.1; done
		echo content | custody store deal -`+acquiredNow+`
		until [ $(wc -l < deal/kept.jsonl) -eq 3 ]; do kill -0 $run; sleep 0.1; done
		kill $run; wait $run
		cat run.log; custody status deal`, `msg=released`, ` ended +8 bytes`)
	c.auditFinds("within")
}

func TestCustodyCommandsOutliveAnOutage(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	// Content is never taken for text: a mark, line ends and UTF-16 all stay.
	content := []byte("\xff\xfea\x00\r\x00\n\x00\xef\xbb\xbf")
	c.must(os.WriteFile(filepath.Join(c.dir, "content"), content, 0o600))
	c.Origin.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	c.shell(`
		custody store deal content`+acquiredNow+` > stored
		copy=$(cut -d' ' -f1 stored)
		custody read deal $copy > read
		custody read deal $copy --json
		custody flush deal || echo flush exited $?
		head -c 16777217 /dev/zero | custody store deal -`+acquiredNow+` || echo store exited $?
		echo more >> deal/custody/$copy.copy
		custody release deal $copy || echo release exited $?
		custody status deal || echo status exited $?
		custody settle deal $copy
		custody status deal`,
		`that is done, but report \w+ of copy \w+ still waits`, `"content_base64":"//5hAA0ACgDvu78="`, `^flush exited 2`,
		`at most 16 MiB.*\nstore exited 2`, `custody is uncertain .*\nrelease exited 2`, `^status exited 3`, ` settled .* file_altered, no end reported`)
	if read, err := os.ReadFile(filepath.Join(c.dir, "read")); err != nil || !bytes.Equal(read, content) {
		t.Errorf("read %q, %v", read, err)
	}
	c.Origin.Intercept(nil)
	c.shell("custody flush deal; custody flush deal", `^acknowledged as report 2:`, `no report was waiting`)
	c.auditFinds("pending")

	owner, err := custody.Open(filepath.Join(c.dir, "deal", "custody"), c.agreement, custody.Options{})
	c.must(err)
	defer owner.Close()
	c.shell("custody tick deal --wait 1s || echo exited $?", `another executor holds the custody folder .*\nexited 2`)
}

func TestLiveDemoKeepsCopies(t *testing.T) {
	t.Parallel()
	c := &custodian{T: t, dir: t.TempDir()}
	c.shell("odexa-evidence demo --live", `after a restart it made a third copy`, `verified 9 signed acknowledgements`,
		`delegated.odexa.tar.zst: retention within, 0 unresolved, 0 findings`)
}
