package objects

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

const secret, token = "hunter2-secret", "hunter2-token"

// TestMain sends whatever is not for loopback to a proxy that refuses it, so that a fault cannot reach Amazon.
func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "localhost"} {
		os.Setenv(name, value)
	}
	longestPause = time.Millisecond
	m.Run()
}

// serve leaves no AWS setting but those that lead to a handler. It returns the folder of the AWS files.
func serve(t *testing.T, handler http.HandlerFunc) (dir string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	dir = t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("USERPROFILE", dir)
	t.Setenv("AWS_ENDPOINT_URL", listen(t, handler))
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "credentials"))
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", listen(t, func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("instance metadata was asked for %s", r.URL)
		http.NotFound(w, r)
	}))
	return dir
}

// listen returns the URL of a new server. It has a name, since the SDK never puts a bucket before an IP address.
func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// bucketAt returns a bucket that a handler serves.
func bucketAt(t *testing.T, handler http.HandlerFunc) *Bucket {
	serve(t, handler)
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	t.Setenv("AWS_SESSION_TOKEN", token)
	b, err := configure(t.Context(), "s3://bucket/prefix")
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if text := fmt.Sprint(err); err == nil || !strings.Contains(text, part) || strings.Contains(text, "hunter2") {
		t.Errorf("got %v, want %q and no secret", err, part)
	}
}

func TestAddresses(t *testing.T) {
	for name, want := range map[string]string{
		"s3://bucket": "s3://bucket", "S3://bucket/": "s3://bucket", " s3://bucket/a b/ü/\r\n": "s3://bucket/a b/ü",
	} {
		if got, err := parseAddress(name); !IsAddress(name) || err != nil || got.String() != want {
			t.Errorf("%q gives %q, %v", name, got, err)
		}
	}
	for name, part := range map[string]string{
		"s3://": "not the name of a bucket", "s3://localhost:9000/bucket": "AWS_ENDPOINT_URL", "s3:/bucket": "not of the form",
		"s3://bucket/a//b": "servers differ", "s3://bucket/../b": "servers differ", `s3://bucket/a\b`: "servers differ",
		"s3://id:hunter2/x@bucket": "no credentials", "s3://bucket?key=hunter2": "no credentials",
	} {
		_, err := parseAddress(name)
		wantError(t, err, part)
	}
	for _, name := range []string{"s3.db", "./s3:a", `C:\a.db`, "C://a.db"} {
		if IsAddress(name) {
			t.Errorf("%s is taken for a bucket", name)
		}
	}
}

func TestWhatMayPassIsRetried(t *testing.T) {
	var requests atomic.Int64
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		switch requests.Add(1) {
		case 1:
			s3test.Refuse(w, http.StatusServiceUnavailable, "SlowDown", "")
		case 2:
			s3test.Refuse(w, http.StatusConflict, "ConditionalRequestConflict", "")
		case 3:
			s3test.Refuse(w, http.StatusTooManyRequests, "", "")
		case 4:
			panic(http.ErrAbortHandler)
		case 5: // it breaks off
			w.Header().Set("Content-Length", "5")
			fmt.Fprint(w, "wh")
		case 6: // the range was ignored
			fmt.Fprint(w, "the whole")
		default:
			fmt.Fprint(w, "whole")
		}
	})
	if data, err := b.Read(t.Context(), Object{Key: "key", Size: 9}, 4, 5); string(data) != "whole" || err != nil {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestRetriesEndAndShowNoSecret(t *testing.T) {
	var requests atomic.Int64
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		s3test.Refuse(w, http.StatusInternalServerError, "InternalError", "you sent "+r.Header.Get("X-Amz-Security-Token"))
	})
	_, err := b.List(t.Context(), "")
	wantError(t, err, "keeps answering 500")
	if requests.Load() != attempts {
		t.Errorf("it made %d requests", requests.Load())
	}
	t.Setenv("AWS_MAX_ATTEMPTS", "2")
	requests.Store(0)
	_, err = Open(t.Context(), "s3://bucket")
	wantError(t, err, "keeps answering 500")
	if requests.Load() != 2 {
		t.Errorf("it made %d requests of 2", requests.Load())
	}
}

func TestAPageInPlaceOfAListingIsNoEmptyBucket(t *testing.T) {
	b := bucketAt(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<html><body>maintenance</body></html>")
	})
	_, err := b.List(t.Context(), "")
	wantError(t, err, "not a listing")
	b.versioned = true
	_, err = b.List(t.Context(), "")
	wantError(t, err, "not a listing")
	_, err = b.Lock(t.Context())
	wantError(t, err, "not a bucket's lock")
	_, err = Open(t.Context(), "s3://bucket")
	wantError(t, err, "not a bucket's versioning")
	_, err = b.Read(t.Context(), Object{Key: "key", Size: 37}, 0, 37)
	wantError(t, err, "not an object")
}

func TestADenialNamesThePermission(t *testing.T) {
	var requests atomic.Int64
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		s3test.Refuse(w, http.StatusForbidden, "AccessDenied", "no kms:Decrypt")
	})
	ctx := t.Context()
	_, err := Open(ctx, "s3://bucket")
	wantError(t, err, "permission s3:GetBucketVersioning")
	_, err = b.List(ctx, "")
	wantError(t, err, "permission s3:ListBucket")
	_, err = b.Read(ctx, Object{Key: "key", Size: 1}, 0, 1)
	wantError(t, err, `prefix/key is denied ("AccessDenied no kms:Decrypt"); the credentials need the permission s3:GetObject`)
	_, _, err = b.Create(ctx, "key", []byte("data"))
	wantError(t, err, "permission s3:PutObject")
	b.versioned = true
	_, err = b.List(ctx, "")
	wantError(t, err, "permission s3:ListBucketVersions")
	_, err = b.Read(ctx, Object{Key: "key", Size: 1, version: "v"}, 0, 1)
	wantError(t, err, "permission s3:GetObjectVersion")
	_, err = b.Lock(ctx)
	wantError(t, err, "permission s3:GetBucketObjectLockConfiguration")
	if requests.Load() != 8 {
		t.Errorf("it made %d requests", requests.Load())
	}
}

func TestATokenForObjectsOnlyWorks(t *testing.T) {
	for _, hasVersions := range []bool{false, true} {
		bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Query().Get("prefix") != "prefix/":
				s3test.Refuse(w, http.StatusForbidden, "AccessDenied", "")
			case hasVersions:
				fmt.Fprint(w, "<ListVersionsResult/>")
			default:
				s3test.Refuse(w, http.StatusNotImplemented, "NotImplemented", "")
			}
		})
		if b, err := Open(t.Context(), "s3://bucket/prefix"); err != nil || b.versioned != hasVersions {
			t.Errorf("hasVersions is %t, and Open gives %v", hasVersions, err)
		}
	}
}

func TestAListingGoesOnOverPagesAndSeesMarkersThatComeLast(t *testing.T) {
	const more = "<IsTruncated>true</IsTruncated>"
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		root, page := "ListBucketResult", ""
		if r.URL.Query().Has("versions") {
			root = "ListVersionsResult"
		}
		switch r.FormValue("continuation-token") + r.FormValue("key-marker") {
		case "":
			const first = `<Key>prefix/a+%C3%BC</Key><ETag>"1"</ETag>`
			page = "<Contents>" + first + "</Contents><Version>" + first + "</Version>" + more +
				"<NextContinuationToken>prefix/a ü</NextContinuationToken><NextKeyMarker>prefix/a+%C3%BC</NextKeyMarker>"
		case "prefix/a ü":
			page = "<Contents><Key>prefix/b</Key></Contents><Version><Key>prefix/b</Key></Version>" +
				"<DeleteMarker><Key>prefix/b</Key><IsLatest>true</IsLatest></DeleteMarker>" +
				"<DeleteMarker><Key>prefix/c</Key><IsLatest>true</IsLatest></DeleteMarker>"
		}
		if r.FormValue("prefix") == "prefix/cut" {
			page = more
		}
		fmt.Fprintf(w, "<%s><EncodingType>url</EncodingType>%s</%[1]s>", root, page)
	})
	for _, b.versioned = range []bool{false, true} {
		want := map[string]Object{"a ü": {Key: "a ü", ETag: "1"}, "b": {Key: "b", Hidden: b.versioned}}
		if b.versioned {
			want["c"] = Object{Key: "c", Erased: true}
		}
		if got, err := b.List(t.Context(), ""); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
		_, err := b.List(t.Context(), "cut")
		wantError(t, err, "cut short")
	}
}

func TestOnlyOtherBytesAreAnOverwrite(t *testing.T) {
	var versions []string // newest first; each is named by its bytes, and has an ETag of its own
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		if version := r.FormValue("versionId"); version != "" {
			http.ServeContent(w, r, "", time.Now(), strings.NewReader(version))
			return
		}
		fmt.Fprint(w, "<ListVersionsResult>")
		for i, version := range versions {
			const format = "<Version><Key>prefix/key</Key><VersionId>%s</VersionId><Size>%d</Size><ETag>%d</ETag></Version>"
			fmt.Fprintf(w, format, version, len(version), i)
		}
		fmt.Fprint(w, "</ListVersionsResult>")
	})
	b.versioned = true
	for history, want := range map[string]bool{"a": false, "a a a": false, "b a": true, "a b a": true, "aa a": true} {
		versions = strings.Fields(history)
		object, _, err := b.Find(t.Context(), "key")
		if got, err2 := b.IsOverwritten(t.Context(), object); got != want || err != nil || err2 != nil {
			t.Errorf("%s gives %t, %v, %v", history, got, err, err2)
		}
	}
}

func TestAWriteThatLandedUnseenCountsWhateverTheRetryIsTold(t *testing.T) {
	for _, status := range []int{http.StatusPreconditionFailed, http.StatusForbidden, http.StatusServiceUnavailable} {
		var stored atomic.Pointer[[]byte]
		b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
			switch data, _ := io.ReadAll(r.Body); {
			case r.Method == http.MethodPut && stored.CompareAndSwap(nil, &data):
				panic(http.ErrAbortHandler)
			case r.Method == http.MethodPut:
				s3test.Refuse(w, status, "Refused", "")
			case r.URL.Query().Has("list-type"):
				fmt.Fprint(w, "<ListBucketResult><Contents><Key>prefix/key</Key><Size>4</Size></Contents></ListBucketResult>")
			default:
				http.ServeContent(w, r, "", time.Now(), bytes.NewReader(*stored.Load()))
			}
		})
		if _, ours, err := b.Create(t.Context(), "key", []byte("ours")); !ours || err != nil {
			t.Errorf("after %d: got %t, %v", status, ours, err)
		}
		if _, ours, _ := b.Create(t.Context(), "key", []byte("late")); ours {
			t.Errorf("after %d, a rival's write counts too", status)
		}
	}
}

func TestAWriteNeedsNothingThatOnlyAmazonHas(t *testing.T) {
	b := bucketAt(t, func(_ http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		headers := strings.ToLower(fmt.Sprint(r.Header))
		isPlain := !strings.Contains(headers, "checksum") && !strings.Contains(headers, "100-continue")
		isGuarded := r.Header.Get("If-None-Match") == "*" && r.Header.Get("Content-MD5") != ""
		if r.URL.Path != "/bucket/prefix/key" || len(data) != 3<<20 || !isPlain || !isGuarded {
			t.Errorf("got %d bytes for %s%s with %s", len(data), r.Host, r.URL, headers)
		}
	})
	if _, ours, err := b.Create(t.Context(), "key", make([]byte, 3<<20)); !ours || err != nil {
		t.Errorf("got %t, %v", ours, err)
	}
}
