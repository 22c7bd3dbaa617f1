package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func TestBuildAllNamesFilesSafelyAndGoesOnAfterABadAgreement(t *testing.T) {
	dir := t.TempDir()
	p, err := fixtures.NewProvider(t.Context(), dir, "storage-free", time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("x", 255)
	ids := []string{"-rf", ".", "../../up", "/abs", "A", "CON", "a", "a/b", "a:b", `a\b`, long + "1", long + "2"}
	for _, id := range ids {
		p.Agree(id, fixtures.Terms{})
	}
	bad := p.Agree("B", fixtures.Terms{})
	bad.Send(bad.Write("child", bad.Write("unsent", nil)))
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}

	out := filepath.Join(dir, "out")
	var stdout strings.Builder
	code := runHere(t.Context(), []string{"build", "--all", "--at", "2026-03-02", "--store", filepath.Join(dir, "store.db"),
		"--key", filepath.Join(dir, "service.pem"), "--out", out, "--json"}, nil, &stdout, os.Stderr)
	lines := strings.Split(stdout.String(), "\n")
	if code != cmdutil.ExitFault || len(lines) != len(ids)+2 || !strings.Contains(lines[5], "missing_parent") {
		t.Fatalf("exit %d:\n%s", code, &stdout)
	}
	entries, _ := os.ReadDir(out)
	safe, distinct := regexp.MustCompile(`^\w[\w-]{0,100}-20260302T000000Z\.odexa\.tar\.zst$`), map[string]bool{}
	for _, entry := range entries {
		distinct[strings.ToLower(entry.Name())] = true
		if !safe.MatchString(entry.Name()) {
			t.Errorf("unsafe name %q", entry.Name())
		}
	}
	if len(distinct) != len(ids) {
		t.Errorf("%d distinct names for %d agreements", len(distinct), len(ids))
	}
}
