//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func (d *desk) putPipe(name string) string {
	path := filepath.Join(d.dir, name)
	d.must(syscall.Mkfifo(path, 0o600))
	return path
}

// putStamped lays out a stamped bundle, without its stamp, and trust.json.
func (d *desk) putStamped(name string) {
	d.put(name, readPage(d.T, "fixtures/dated/stamped.odexa.tar.zst"))
	d.put("trust.json", readPage(d.T, "fixtures/dated/stamped.trust.json"))
}

func TestSIGTERMEndsAWaitForAPipe(t *testing.T) {
	for _, line := range []string{
		"verify pipe", "metrics pipe", "inspect pipe", "report pipe --out page.html",
		"verify b.zst --trust pipe", "verify b.zst --kept pipe", "verify b.zst --stamp pipe", "verify b.zst --previous pipe",
		"trust add pipe", "build --store s.db --key pipe --all --out outbox", "agent status deal --credential pipe --key k.pem",
		"service init own --store s.db --authority pipe",
	} {
		t.Run(line, func(t *testing.T) {
			d := newDesk(t)
			d.putStamped("b.zst")
			pipe := d.putPipe("pipe")
			var output strings.Builder
			cmd := d.command(cmdutil.Name, strings.Fields(line)...)
			cmd.Stderr = &output
			d.must(cmd.Start())
			// This returns once the command has opened the other end.
			writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
			d.must(err)
			defer writer.Close()
			d.must(cmd.Process.Signal(syscall.SIGTERM))
			cmd.Wait()
			if code := cmd.ProcessState.ExitCode(); code != 2 || !strings.Contains(output.String(), "interrupted") {
				t.Errorf("exited %d with %q", code, output.String())
			}
		})
	}
}

func TestAPipeInAnInboxIsNotWaitedFor(t *testing.T) {
	d := newDesk(t)
	d.putStamped("a.odexa.tar.zst")
	d.putStamped("b.odexa.tar.zst")
	d.putPipe("b.odexa.tar.zst.ers")
	d.putPipe("c.odexa.tar.zst")
	d.run(2, `(?s)its stamp b.odexa.tar.zst.ers is a pipe.*c.odexa.tar.zst: it is a pipe.*1 valid, 2 not checked`, "verify", ".")
}

func TestEndlessInputIsRefused(t *testing.T) {
	d := newDesk(t, "bash", "yes")
	d.putStamped("b.zst")
	d.run(2, "over the limit", "verify", "b.zst", "--kept", "/dev/zero")
	d.shell(2, "kept records", cmdutil.Name+" verify b.zst --kept <(yes)")
	d.shell(2, "limit", cmdutil.Name+" verify b.zst --kept <(yes '')")
	// ulimit keeps a failure from filling the disk.
	d.shell(1, "bad_container", "ulimit -f 10000; "+cmdutil.Name+" inspect <(yes)")
}
