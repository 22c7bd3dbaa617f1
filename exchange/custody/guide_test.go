package custody_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func TestTheGuideShowsTheExample(t *testing.T) {
	t.Parallel()
	shown := regexp.MustCompile("(?s)```go\n(.*?)```").FindSubmatch(must(os.ReadFile("../../docs/custody.md")))[1]
	_, example, _ := strings.Cut(string(must(os.ReadFile("example_test.go"))), "func Example")
	if string(shown) != "func main"+example {
		t.Errorf("docs/custody.md should show:\nfunc main%s", example)
	}
}

func TestTheExampleDeliversItsReports(t *testing.T) {
	d := must(loopback.Start(t.Context(), t.TempDir(), loopback.Options{Profile: wire.Profile{Storage: true}}))
	defer d.Close()
	t.Chdir(t.TempDir())
	for name, source := range map[string]string{
		"agent.json": d.Service.Agent.CredentialFile, "agent.pem": d.Service.Agent.KeyFile, "tls.pem": d.TLS.CA,
	} {
		must(0, os.WriteFile(name, must(os.ReadFile(source)), 0o600))
	}
	agreement := must(d.Service.Agree(t.Context(), "deal"))
	Example()
	audit := must(d.Service.Audit(t.Context(), agreement))
	if audit.Reports.Client != 7 || audit.Storage.Ended != 2 || len(audit.Findings)+len(audit.Unresolved) > 0 {
		t.Errorf("reports %+v, storage %+v, findings %+v, unresolved %+v",
			audit.Reports, audit.Storage, audit.Findings, audit.Unresolved)
	}
}
