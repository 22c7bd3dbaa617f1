//go:build unix

package cli

import (
	"bytes"
	"context"
	"io"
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
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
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
	d, err := loopback.Start(t.Context(), scratch.Dir(t), options)
	c := &custodian{T: t, Deployment: d, dir: scratch.Dir(t)}
	c.must(err)
	t.Cleanup(func() { d.Close() })
	for name, target := range map[string]string{
		"agent.json": d.Service.Agent.CredentialFile, "agent.pem": d.Service.Agent.KeyFile, "tls.pem": d.TLS.CA,
	} {
		c.must(os.Symlink(target, filepath.Join(c.dir, name)))
	}
	c.agreement, err = d.Service.Agree(t.Context(), filepath.Join(c.dir, "deal"))
	c.must(err)
	return c
}

func (c *custodian) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

const asTheAgent = `
agent() { odexa-evidence agent "$@" --credential agent.json --key agent.pem --ca tls.pem; }
custody() { odexa-evidence custody "$@" --credential agent.json --key agent.pem --ca tls.pem; }
`

// shell runs a script that stops at its first failure, and requires patterns of its output.
func (c *custodian) shell(script string, patterns ...string) string {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 2*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-ec", asTheAgent+script)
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

func (c *custodian) auditFinds(retention string) {
	c.Helper()
	audit, err := c.Service.Audit(c.Context(), c.agreement)
	c.must(err)
	if string(audit.Storage.Retention) != retention || len(audit.Findings)+len(audit.Unresolved) > 0 {
		c.Fatalf("retention %s, findings %+v, unresolved %+v", audit.Storage.Retention, audit.Findings, audit.Unresolved)
	}
}

const acquiredNow = ` --acquired-at $(date -u +%Y-%m-%dT%H:%M:%SZ)`

// The guide begins in an empty folder, with the set-up of exchange.md.
func TestCustodyGuideRunsAsWritten(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"jq", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	var script string
	pages := exchangeGuideBefore(t, "The agent")
	for _, block := range shellBlock.FindAllStringSubmatch(pages+readPage(t, "docs/custody.md"), -1) {
		script += block[1]
	}
	c, ports := &custodian{T: t, dir: scratch.Dir(t)}, freePorts(t, 2)
	output := c.shell(strings.NewReplacer("8443", ports[0], "8444", ports[1]).Replace(script), `^High water is at 06:12\.$`,
		`^3 copies; reports: 9 acknowledged \(0 late\), 0 pending`, `retention within, 0 unresolved, 0 findings`, `(?i)imported`, `^revoked since`)
	deadlines := regexp.MustCompile(`deadline \S+`).FindAllString(output, -1)
	if len(deadlines) < 6 || strings.Count(output, strings.TrimSuffix(deadlines[0], ",")) != len(deadlines) {
		t.Errorf("the copies should share one deadline: %v", deadlines)
	}
	if left, _ := filepath.Glob(filepath.Join(c.dir, "deal", "custody", "*.copy")); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

// readerFunc acts when a command has read all that came before it.
type readerFunc func() error

func (f readerFunc) Read([]byte) (int, error) { return 0, f() }

func TestAnInterruptedStoreStoresNothing(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	deal, pipe := filepath.Join(c.dir, "deal"), filepath.Join(c.dir, "pipe")
	c.must(syscall.Mkfifo(pipe, 0o600))
	for _, input := range []struct {
		name string
		ends bool
	}{{cmdutil.StdinName, true}, {cmdutil.StdinName, false}, {pipe, false}} {
		ctx, interrupt := context.WithCancel(t.Context())
		source := io.MultiReader(strings.NewReader("the first half"), readerFunc(func() error {
			interrupt()
			if !input.ends {
				<-t.Context().Done()
			}
			return io.EOF
		}))
		if input.name == pipe {
			go func() {
				if file, err := os.OpenFile(pipe, os.O_WRONLY, 0); err == nil {
					io.Copy(file, source)
					file.Close()
				}
			}()
		}
		var output bytes.Buffer
		exit := runHere(ctx, []string{"custody", "store", deal, input.name, "--acquired-at", time.Now().Format(time.RFC3339),
			"--credential", c.Service.Agent.CredentialFile, "--key", c.Service.Agent.KeyFile, "--ca", c.TLS.CA}, source, &output, &output)
		stored, _ := filepath.Glob(filepath.Join(deal, "custody", "*.copy"))
		if exit != cmdutil.ExitUnchecked || !strings.Contains(output.String(), "interrupted") || len(stored) > 0 {
			t.Errorf("%+v: exit %d, with %v stored: %s", input, exit, stored, &output)
		}
	}
}

func TestCustodyRunReleasesByTheDeadline(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a real deadline")
	}
	t.Parallel()
	c := newCustodian(t, loopback.Options{Retention: 6 * time.Second})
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
		custody status deal || echo settled status exited $?`,
		`that is done, but each report of deal still waits`, `"content_base64":"//5hAA0ACgDvu78="`, `^flush exited 2`,
		`at most 16 MiB, and this is larger\nstore exited 2`, `custody is uncertain .*\nrelease exited 2`, `^status exited 3`, ` settled .* file_altered, END MISSING\n.*\nsettled status exited 3`)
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
	c := &custodian{T: t, dir: scratch.Dir(t)}
	c.shell("odexa-evidence demo --live", `after a restart it made a third copy`, `verified 9 signed acknowledgements`,
		`delegated.odexa.tar.zst: retention within, 0 unresolved, 0 findings`)
}
