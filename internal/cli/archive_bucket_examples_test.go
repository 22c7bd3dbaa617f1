package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

func TestTheManualsPolicyIsEnoughForABucket(t *testing.T) {
	s3test.NeedMinIO(t)
	r := newBucketRig(t, s3test.Plain, 1, 1)
	for _, kind := range []s3test.Kind{s3test.Plain, s3test.Locked} {
		r := r.on(s3test.New(kind))
		policy := strings.ReplaceAll(readPage(t, "docs/examples/bucket-policy.json"), "acme-evidence", r.bucket.Name())
		r.env = s3test.EnvUnder(strings.Replace(policy, `, "s3:PutObject"`, "", 1))
		r.want(cmdutil.ExitUnchecked, "need the permission s3:PutObject", "import", r.bundles[0])
		reading := r
		r.env = s3test.EnvUnder(policy)
		r.importEach()
		reading.want(cmdutil.ExitSound, "intact; 2 snapshots", "archive", "check")
	}
}

func TestTheManualsNightlyScriptKeepsABucket(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	d, bucket := newDesk(t), s3test.New(s3test.Plain)
	d.putKeptTooLong()
	authority := d.newAuthority("tsa")
	authority.SetTime(time.Date(2026, 4, 1, 0, 0, 0, 0, time.UTC))
	d.run(0, "", "trust", "tsa", "tsa.pem")
	// Its snapshots are months old.
	d.put("nightly.sh", strings.Replace(readPage(t, "docs/examples/nightly.sh"), " --max-age 48h", "", 1))
	env := slices.Concat(os.Environ(), s3test.Env(), []string{
		"ODEXA_ARCHIVE=" + bucket.URL(), "ODEXA_TRUST=", "ODEXA_CACHE=cache", "TSA_URL=" + d.serveAuthority(authority), "GORACE=atexit_sleep_ms=0",
	})
	night := func(arriving string, code cmdutil.ExitCode, part string) {
		t.Helper()
		if arriving != "" {
			d.must(os.Rename(filepath.Join(d.dir, arriving), filepath.Join(d.dir, "inbox", arriving)))
		}
		script := exec.CommandContext(t.Context(), "bash", "nightly.sh")
		script.Dir, script.Env = d.dir, env
		out, _ := script.CombinedOutput()
		if script.ProcessState.ExitCode() != int(code) || !strings.Contains(string(out), part) {
			t.Fatalf("it exits %d with\n%s\nwant %d with %q", script.ProcessState.ExitCode(), out, code, part)
		}
	}
	night("", cmdutil.ExitSound, "no bundle to import")
	night("before.odexa.tar.zst", cmdutil.ExitFlagged, "retention_exceeded")
	night("", cmdutil.ExitSound, "nothing to stamp")
	night("after.odexa.tar.zst", cmdutil.ExitSound, "stamped 1 snapshot")
	d.must(os.RemoveAll(filepath.Join(d.dir, "inbox")))
	for _, key := range bucket.Keys("log/")[3:] {
		bucket.Delete(key)
	}
	night("", cmdutil.ExitFault, "does not pass through the head")
}
