package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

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

// The workflows run the same line. It is run here with a bucket for the archive, and another for the inbox.
func TestTheWorkflowsNightKeepsABucket(t *testing.T) {
	d, bucket, inbox := newDesk(t), s3test.New(s3test.Plain), s3test.New(s3test.Plain)
	line := regexp.MustCompile(`odexa-evidence (audit [^|\n]*[^|\s])`)
	command := line.FindStringSubmatch(readPage(t, "docs/examples/nightly-github.yml"))[1]
	if other := line.FindStringSubmatch(readPage(t, "docs/examples/nightly-gitlab.yml"))[1]; other != command {
		t.Fatalf("one workflow runs %s, and the other %s", command, other)
	}
	d.putKeptTooLong()
	authority := d.newAuthority("tsa")
	d.run(0, "", "trust", "tsa", "tsa.pem")
	d.env = slices.Concat(d.env, s3test.Env(), []string{"ODEXA_ARCHIVE=" + bucket.URL(), "ODEXA_CACHE=cache"})
	// The publisher is not on this machine, and its snapshots are months old.
	args := strings.Fields(strings.NewReplacer(
		`"$INBOX"`, inbox.URL(), `"$TSA_URL"`, d.serveAuthority(authority), " --fetch", "", " --max-age 48h", "",
	).Replace(command))
	d.run(0, "0 open cases", args...)
	inbox.Put("march/before.odexa.tar.zst", []byte(d.get("before.odexa.tar.zst")))
	d.run(3, "(?s)stamp: 1 snapshot.*retention_exceeded", args...)
	d.run(3, "(?s)nothing to stamp.*retention_exceeded", args...)
	d.run(0, "", "archive", "decide", "--all", "--known", "known.txt", "--as", "settled", "--by", "Legal", "--note", "Paid")
	inbox.Put("april/after.odexa.tar.zst", []byte(d.get("after.odexa.tar.zst")))
	d.run(0, "stamp: 1 snapshot", args...)
	bucket.Delete(slices.Max(bucket.Keys("log/")))
	d.run(1, "does not pass through the head", args...)
}
