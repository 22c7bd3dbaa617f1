//go:build unix

package cli

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

// freePorts takes ports from the system for servers that must be told theirs. Each is
// left in TIME_WAIT, in which the system gives it to no one who does not name it.
func freePorts(t *testing.T, n int) (ports []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		server.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// guideRun is what the sh blocks of a guide to the exchange left behind.
type guideRun struct {
	*testing.T
	dir    string
	output []byte
}

func runGuide(t *testing.T, text string) guideRun {
	t.Parallel()
	var script string
	for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
		script += block[1]
	}
	for _, tool := range []string{"sh", "openssl", "jq", "curl"} {
		if _, err := exec.LookPath(tool); err != nil && (tool == "sh" || strings.Contains(script, tool+" ")) {
			t.Skip(err)
		}
	}
	shown := []string{":8443", ":8444", ":8445", ":9443", ":9444", ":8451", ":8452", ":8461", ":8462"}
	var ports []string
	for i, port := range freePorts(t, len(shown)) {
		ports = append(ports, shown[i], ":"+port)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-exc", strings.NewReplacer(ports...).Replace(script))
	shell.Dir = scratch.Dir(t)
	shell.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "no_proxy=localhost,127.0.0.1")
	shell.WaitDelay = time.Second
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := shell.CombinedOutput()
	if err != nil {
		// The servers that the shell started are in its process group.
		syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		t.Fatalf("%v\n%s", err, output)
	}
	return guideRun{t, shell.Dir, output}
}

// exchangeGuideBefore is the part of the first guide that another goes on from.
func exchangeGuideBefore(t *testing.T, heading string) string {
	text, _, found := strings.Cut(readPage(t, "docs/exchange.md"), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("docs/exchange.md has no heading %q", heading)
	}
	return text
}

func (g guideRun) printed(patterns ...string) {
	g.Helper()
	for _, want := range patterns {
		if !regexp.MustCompile("(?m)" + want).Match(g.output) {
			g.Fatalf("the output lacks %s:\n%s", want, g.output)
		}
	}
}

func (g guideRun) read(name string) string {
	data, err := os.ReadFile(filepath.Join(g.dir, name))
	if err != nil {
		g.Fatal(err)
	}
	return string(data)
}

func (g guideRun) fetched(copy, original string) {
	if g.read(copy) != g.read(original) {
		g.Errorf("%s is not %s", copy, original)
	}
}

func TestExchangeGuideRunsAsWritten(t *testing.T) {
	g := runGuide(t, readPage(t, "docs/exchange.md"))
	g.printed(`^active since \S+$`, `^revoked since \S+, paid by invoice-1$`, `acknowledged as report 3:`, ` sent +agreement-\w+ .* 24 bytes  acknowledged`)
	g.fetched("tides.txt", "content/articles/tides.txt")
	g.fetched("paid.txt", "content/articles/tides.txt")
	for _, credential := range []string{"agent.json", "gateway.json", "admin.json", "own-agent.json"} {
		secret := regexp.MustCompile(`"secret":"([\w-]{43})"`).FindStringSubmatch(g.read(credential))[1]
		for _, name := range []string{"service.log", "gateway.log", "own.log", "store.db", "own.db", "gateway.db"} {
			if strings.Contains(g.read(name), secret) {
				t.Errorf("%s holds the secret of %s", name, credential)
			}
		}
	}
}

func TestGatewayGuideRunsAsWritten(t *testing.T) {
	journals := "```sh\nodexa-evidence gateway journal gateway.db\nodexa-evidence gateway journal shop-gateway.db\n```\n"
	g := runGuide(t, exchangeGuideBefore(t, "The gateway")+readPage(t, "docs/gateway.md")+journals)
	g.printed(`^<h1>Harbour News</h1>$`, `^invalid_token$`, `^ok$`,
		`journal gateway.db\n\S+ +sent .*/articles/tides.txt .*\n\+ `, `journal shop-gateway.db\n\S+ +sent .*/reports/survey.txt .*\n\z`)
	g.fetched("tides.txt", "content/articles/tides.txt")
	g.fetched("survey.txt", "content/reports/survey.txt")
}

// operatorGuide returns the guide's part for one machine, and the part for several, which needs PostgreSQL.
func operatorGuide(t *testing.T) (one, several string) {
	one, several, _ = strings.Cut(readPage(t, "docs/operator.md"), "\n## Several machines\n")
	return one, several
}

// Each command must succeed, and `archive check` fails on a fork.
func TestOperatorGuideRestoresWithNoFork(t *testing.T) {
	guide, _ := operatorGuide(t)
	g := runGuide(t, exchangeGuideBefore(t, "The agent")+guide)
	g.printed(`^ok$`, `^odexa_service_agreements 1$`, `^agreement-\w+ +crawler +active +\S+ +free +0 +0 +https://`, `^crawler +agent +enabled +1 +1 +search-co$`,
		`unchanged and uncached, and the clocks agree`, `took back 0 agreements and 2 records`, `disabled 2 clients`,
		`agent status deal .*\nrevoked since `, `acknowledged as report 2:`)
}
