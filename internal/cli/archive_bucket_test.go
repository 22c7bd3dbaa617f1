package cli

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// bucketRig runs each command as a process of its own, on an archive in a bucket.
type bucketRig struct {
	archiveRig
	bucket *s3test.Bucket
	// cache is kept between commands. Without one each starts with none.
	cache string
	env   []string
}

func newBucketRig(t *testing.T, kind s3test.Kind, counts ...int) bucketRig {
	skipIfShort(t)
	t.Parallel()
	return bucketRig{archiveRig: newArchiveRig(t, counts...)}.on(s3test.New(kind))
}

func (r bucketRig) on(bucket *s3test.Bucket) bucketRig {
	r.bucket, r.db = bucket, bucket.URL()
	return r
}

func (r bucketRig) process(args ...string) *exec.Cmd {
	cache := r.cache
	if cache == "" {
		cache = r.TempDir()
	}
	cmd := r.archiveRig.process(args...)
	cmd.Env = slices.Concat(cmd.Env, s3test.Env(), r.env, []string{"ODEXA_CACHE=" + cache, "ODEXA_TRUST=" + filepath.Join(r.provider, "trust.json")})
	return cmd
}

func (r bucketRig) want(code cmdutil.ExitCode, part string, args ...string) string {
	r.Helper()
	cmd := r.process(args...)
	cmd.Run()
	out := fmt.Sprint(cmd.Stdout)
	if got := cmd.ProcessState.ExitCode(); got != int(code) || !strings.Contains(out, part) {
		r.Fatalf("%q exits %d with\n%s\nwant %d with %q", args, got, out, code, part)
	}
	return out
}

func (r bucketRig) importEach() {
	for _, path := range r.bundles {
		r.want(cmdutil.ExitSound, "  imported\n", "import", path)
	}
}

var listedID = regexp.MustCompile(`"snapshot_id":"(sha256:[0-9a-f]+)"`)

func (r bucketRig) snapshots() (ids []string) {
	for _, match := range listedID.FindAllStringSubmatch(r.want(cmdutil.ExitSound, "", "archive", "list", "--json"), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func (r bucketRig) exported(id string) string {
	path := filepath.Join(r.TempDir(), "out.odexa.tar.zst")
	r.want(cmdutil.ExitSound, "", "archive", "export", id, "--out", path)
	return string(r.read(path))
}

func TestABucketAnswersEveryCommandAsAFileDoes(t *testing.T) {
	r := newBucketRig(t, s3test.Plain, 2, 3, 1)
	r.cache = t.TempDir()
	file := r
	file.db = filepath.Join(t.TempDir(), "a.db")
	age := regexp.MustCompile(`"age_seconds":\d+`) // which goes by the clock
	same := func(args ...string) {
		t.Helper()
		want := strings.ReplaceAll(file.want(cmdutil.ExitSound, "", args...), file.db, r.db)
		want = strings.Replace(want, `"locked":null`, `"locked":false`, 1)
		if got := r.want(cmdutil.ExitSound, "", args...); age.ReplaceAllString(got, "") != age.ReplaceAllString(want, "") {
			t.Errorf("%q gives\n%s\nbut on a file\n%s", args, got, want)
		}
	}
	r.want(cmdutil.ExitUnchecked, "there is no archive at "+r.db, "archive", "list")
	same("import", r.bundles[2], r.bundles[0])
	same("import", r.bundles[1], r.bundles[0])
	for _, command := range []string{"list", "summary", "copies", "conflicts", "head", "check"} {
		same("archive", command, "--json")
	}
	same("archive", "check", "--part", "1/2", "--json")
	same("archive", "check", "--part", "2/2", "--json")
	id := r.snapshots()[0]
	same("metrics", "--snapshot", id, "--json")
	same("archive", "changes", "--since", "2020-01-01", "--csv")
	same("trust", "revoke", filepath.Join(r.provider, "service.pem"), "--dry-run")
	for _, selection := range [][]string{nil, {"--agreement", "one"}} {
		page := filepath.Join(t.TempDir(), "report.html")
		r.want(cmdutil.ExitSound, "", append([]string{"report", "--out", page}, selection...)...)
		if !strings.Contains(string(r.read(page)), r.db) {
			t.Errorf("the report of %q does not name the archive", selection)
		}
	}
	if r.exported(id) != file.exported(id) {
		t.Error("the exports differ")
	}
	r.want(cmdutil.ExitSound, "does not lock its objects", "archive", "check")
	r.want(cmdutil.ExitUnchecked, "which this command reads", "archive", "copy", "--to", r.db+"/")

	head := r.want(cmdutil.ExitSound, "", "archive", "head")
	back, there := file, r.on(s3test.New(s3test.Plain))
	back.db = filepath.Join(t.TempDir(), "back.db")
	r.want(cmdutil.ExitSound, "", "archive", "copy", "--to", back.db)
	back.want(cmdutil.ExitSound, "", "archive", "copy", "--to", there.db)
	there.want(cmdutil.ExitSound, head, "archive", "check")
}

func TestAMistypedBucketDoesNotBecomeAFile(t *testing.T) {
	r := newBucketRig(t, s3test.Plain, 1)
	for name, complaint := range map[string]string{
		"s3:bucket":                 "not of the form s3://BUCKET/PREFIX",
		"s3://no-such-bucket/a":     "has no bucket no-such-bucket",
		"s3://key:hunter2@bucket/a": "takes no credentials",
		"https://s3.example/b/a":    "s3://BUCKET/PREFIX",
		"gs://bucket/a":             "s3://BUCKET/PREFIX",
	} {
		r.db = name
		if out := r.want(cmdutil.ExitUnchecked, complaint, "import", r.bundles[0]); strings.Contains(out, "hunter2") {
			t.Errorf("the secret shows in %s", out)
		}
		if _, err := os.Stat(name); err == nil {
			t.Errorf("the file %s was made", name)
		}
	}
}

// Each has a snapshot of its own, and all have the last. None may claim a number
// until all are about to, so seven lose the first round.
func TestEightImportersWithNoCacheLoseNothingInABucket(t *testing.T) {
	const importers = 8
	r := newBucketRig(t, s3test.Versioned, slices.Repeat([]int{2}, importers+1)...)
	var claims atomic.Int64
	allClaim := make(chan struct{})
	r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if s3test.WritesEntry(request) {
			if claims.Add(1) == importers {
				close(allClaim)
			}
			select {
			case <-allClaim:
			case <-request.Context().Done():
			}
		}
		server.ServeHTTP(w, request)
	})
	var all errgroup.Group
	var added atomic.Int64
	for i := range importers {
		cmd := r.process("import", r.bundles[i], r.bundles[importers], "--json")
		all.Go(func() error {
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("%w: %s", err, cmd.Stdout)
			}
			added.Add(int64(strings.Count(fmt.Sprint(cmd.Stdout), `"added":true`)))
			return nil
		})
	}
	r.ok(all.Wait())
	r.want(cmdutil.ExitSound, "intact; 9 snapshots", "archive", "check")
	if entries := r.bucket.Keys("log/"); added.Load() != importers+1 || len(entries) != importers || claims.Load() < 2*importers-1 {
		t.Errorf("%d snapshots were said to be added, in %d claims of %q", added.Load(), claims.Load(), entries)
	}
}

func TestAWriteToABucketWhoseReplyIsLostCountsOnce(t *testing.T) {
	r := newBucketRig(t, s3test.Plain, 1, 1, 1)
	for _, kind := range []s3test.Kind{s3test.Plain, s3test.Versioned} {
		r := r.on(s3test.New(kind))
		var dropped sync.Map
		r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if _, again := dropped.LoadOrStore(request.Method+request.URL.Path, true); !again && request.Method == http.MethodPut {
				s3test.DropReply(request, server)
			}
			server.ServeHTTP(w, request)
		})
		r.importEach()
		r.want(cmdutil.ExitSound, "intact; 3 snapshots", "archive", "check")
		if keys := r.bucket.Keys(""); len(keys) != 3*3 { // an entry, a pack and a probe
			t.Errorf("the bucket has %q", keys)
		}
	}
}

func TestAnImportThatCannotLearnWhatTheBucketDidSaysSo(t *testing.T) {
	r := newBucketRig(t, s3test.Plain, 1)
	r.cache = t.TempDir()
	var written atomic.Bool
	r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		switch {
		case s3test.WritesEntry(request) && !written.Swap(true):
			s3test.DropReply(request, server)
		case written.Load():
			s3test.Refuse(w, http.StatusForbidden, "ExpiredToken", "")
		default:
			server.ServeHTTP(w, request)
		}
	})
	r.want(cmdutil.ExitUnchecked, "may have succeeded", "import", r.bundles[0])
	r.bucket.Intercept(nil)
	r.want(cmdutil.ExitSound, "already in the archive", "import", r.bundles[0])
	r.want(cmdutil.ExitSound, "intact; 1 snapshot", "archive", "check")
}

func TestABucketThatIgnoresConditionsIsRefused(t *testing.T) {
	r := newBucketRig(t, s3test.Plain, 1)
	r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.Method != http.MethodPut { // each write gets a bare 200
			server.ServeHTTP(w, request)
		} else if !strings.Contains(request.URL.Path, "/probes/") {
			t.Errorf("%s was written", request.URL.Path)
		}
	})
	r.want(cmdutil.ExitUnchecked, "does not honour conditional writes", "import", r.bundles[0])
}

func TestACheckGivesTheModeAndPeriodOfABucketsLock(t *testing.T) {
	r := newBucketRig(t, s3test.Versioned, 1)
	r.importEach()
	for _, c := range []struct{ retention, text, json string }{
		{"<Mode>GOVERNANCE</Mode><Days>1</Days>", "lock of 1 day is in governance mode",
			`"locked":false,"lock":{"mode":"governance","days":1,"years":0}`},
		{"<Mode>COMPLIANCE</Mode><Years>7</Years>", "for 7 years; after that, only a head kept elsewhere",
			`"locked":true,"lock":{"mode":"compliance","days":0,"years":7}`},
		{"", "does not lock its objects", `"locked":false,"lock":null`},
	} {
		r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if !request.URL.Query().Has("object-lock") {
				server.ServeHTTP(w, request)
				return
			}
			fmt.Fprintf(w, `<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>
				<Rule><DefaultRetention>%s</DefaultRetention></Rule></ObjectLockConfiguration>`, c.retention)
		})
		r.want(cmdutil.ExitSound, c.text, "archive", "check")
		r.want(cmdutil.ExitSound, c.json, "archive", "check", "--json")
	}
}

func TestAVersionedBucketOutlastsADeleteAndAnOverwrite(t *testing.T) {
	s3test.NeedMinIO(t) // gofakes3 does not list a key's versions newest first
	tamperWith(newBucketRig(t, s3test.Versioned, 1, 2, 3), "does not lock its objects")
}

func TestALockedBucketOutlastsADeleteAndAnOverwrite(t *testing.T) {
	s3test.NeedMinIO(t)
	tamperWith(newBucketRig(t, s3test.Locked, 1, 2, 3), "locks its objects in compliance mode, each new one for 1 day")
}

func tamperWith(r bucketRig, aboutLocks string) {
	last := r.bundles[2]
	r.bundles = r.bundles[:2]
	r.importEach()
	r.want(cmdutil.ExitSound, aboutLocks, "archive", "check")
	before := map[string]string{}
	for _, id := range r.snapshots() {
		before[id] = r.exported(id)
	}
	entries, packs := r.bucket.Keys("log/"), r.bucket.Keys("packs/")
	var named []string
	for _, key := range []string{entries[1], packs[0]} {
		r.bucket.Delete(key)
		named = append(named, key+" is hidden by a delete marker")
	}
	for _, key := range []string{entries[0], packs[1]} {
		r.bucket.Put(key, []byte("something else"))
		named = append(named, key+" has been overwritten")
	}
	// The server would let it take the hidden number.
	r.want(cmdutil.ExitSound, "  imported\n", "import", last)
	out := r.want(cmdutil.ExitFault, "3 snapshots of 1 agreement: 0 damaged", "archive", "check")
	for _, fault := range named {
		if !strings.Contains(out, fault) {
			r.Errorf("%q is not in\n%s", fault, out)
		}
	}
	for id, bundle := range before {
		if r.exported(id) != bundle {
			r.Errorf("the export of %s has changed", id)
		}
	}
}

func TestABucketOutOfReachIsNotCalledDamaged(t *testing.T) {
	s3test.NeedMinIO(t) // since it waits through all the retries
	r := newBucketRig(t, s3test.Plain, 1)
	r.importEach()
	r.bucket.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if strings.Contains(request.URL.Path, "/packs/") {
			s3test.DropReply(request, server)
		}
		server.ServeHTTP(w, request)
	})
	r.want(cmdutil.ExitUnchecked, "cannot reach", "archive", "check")
	key := r.bucket.Keys("packs/")[0]
	r.bucket.Delete(key)
	r.want(cmdutil.ExitFault, key+" is missing", "archive", "check")
}
