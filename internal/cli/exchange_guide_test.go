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
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// portsTried keeps tests that run side by side from being given the same port.
var portsTried atomic.Int32

// freePorts stays below the range from which systems give out ports unasked, so
// that no other test's connection takes one in the meantime.
func freePorts(t *testing.T, n int) (ports []string) {
	for len(ports) < n {
		port := 20000 + os.Getpid()%1000*10 + int(portsTried.Add(1))
		if port >= 32000 {
			t.Fatal("no free ports")
		}
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			listener.Close()
			ports = append(ports, strconv.Itoa(port))
		}
	}
	return ports
}

func TestExchangeGuideRunsAsWritten(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"sh", "openssl", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	page, err := os.ReadFile("../../docs/exchange.md")
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	ports, dir := freePorts(t, 3), t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-exc", strings.NewReplacer("8443", ports[0], "8444", ports[1], "8445", ports[2]).Replace(script.String()))
	shell.Dir, shell.Env, shell.WaitDelay = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0"), time.Second
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := shell.CombinedOutput()
	if err != nil {
		// The servers that the shell started are in its process group.
		syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		t.Fatalf("%v\n%s", err, output)
	}
	for _, want := range []string{
		`(?m)^active since \S+$`, `(?m)^revoked since \S+, paid by invoice-1$`, `acknowledged as report 3:`, ` sent +agreement-\w+ .* 24 bytes  acknowledged`,
	} {
		if !regexp.MustCompile(want).Match(output) {
			t.Errorf("the output lacks %s:\n%s", want, output)
		}
	}
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	if want := read("content/articles/tides.txt"); read("tides.txt") != want || read("paid.txt") != want {
		t.Error("the agent fetched something else than the article")
	}
	for _, credential := range []string{"agent.json", "gateway.json", "admin.json", "own-agent.json"} {
		secret := regexp.MustCompile(`"secret":"([\w-]{43})"`).FindStringSubmatch(read(credential))[1]
		for _, name := range []string{"service.log", "gateway.log", "own.log", "store.db", "own.db", "gateway.db"} {
			if strings.Contains(read(name), secret) {
				t.Errorf("%s holds the secret of %s", name, credential)
			}
		}
	}
}
