package custody_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

func TestTheSampleJournalOpens(t *testing.T) {
	t.Parallel()
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("../../fixtures/custody")))
	check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o700))
	}))
	credential, err := exchange.LoadCredential(filepath.Join(dir, "agent.json"))
	key, keyErr := keyfile.Generate(filepath.Join(dir, "agent.pem"))
	check(err, keyErr)
	client, err := agent.New(agent.Config{Credential: credential, Key: key})
	check(err)
	agreement, err := client.Open(filepath.Join(dir, "deal"))
	check(err)
	clock := func() time.Time { return time.Date(2026, 3, 2, 12, 30, 0, 0, time.UTC) }
	executor, err := custody.Open(filepath.Join(dir, "deal", "custody"), agreement, custody.Options{Clock: clock})
	check(err)
	defer executor.Close()

	status, err := executor.Status()
	check(err)
	var got []string
	for _, c := range status.Copies {
		got = append(got, fmt.Sprintf("%d %s %s [%s] %s",
			c.Depth, c.Medium, c.State, c.Doubt, c.Deadline.Format(time.RFC3339)))
	}
	if want := []string{
		"1 disk ended [] 2026-03-31T12:00:01Z",
		"2 disk active [] 2026-03-31T12:00:01Z",
		"3 disk settled [file_lost] 2026-03-31T12:00:01Z",
		"3 memory ended [] 2026-03-31T12:00:01Z",
		"3 memory uncertain [memory_lost] 2026-03-31T12:00:01Z",
	}; !slices.Equal(got, want) || status.Reports != (custody.Reports{Acknowledged: 13, Pending: 1}) {
		t.Fatalf("copies %q, reports %+v", got, status.Reports)
	}

	_, err = executor.Settle(status.Copies[4].ID)
	check(err)
	child, err := executor.Copy(status.Copies[1].ID, custody.Disk)
	check(err)
	if content, err := executor.Read(child.ID); err != nil || string(content) != loopback.Content {
		t.Fatalf("a new copy holds %q, %v", content, err)
	}
}
