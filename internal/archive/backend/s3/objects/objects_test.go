package objects

import (
	"encoding/pem"
	"fmt"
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

// serve leaves no AWS setting but those that lead to a handler, and returns a folder.
func serve(t *testing.T, handler http.HandlerFunc) (backend string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	backend = t.TempDir()
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(backend, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(backend, "credentials"))
	return backend
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// impatient returns a bucket that hardly pauses between attempts.
func impatient(t *testing.T, handler http.HandlerFunc) *Bucket {
	serve(t, handler)
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	t.Setenv("AWS_SESSION_TOKEN", token)
	b, err := configure("s3://bucket/prefix")
	if err != nil {
		t.Fatal(err)
	}
	b.firstPause = time.Microsecond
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

func TestWhereSettingsComeFrom(t *testing.T) {
	var signed atomic.Value
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.FormValue("WebIdentityToken") == token {
			fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>of-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
			return
		}
		if r.Method == http.MethodPost {
			s3test.Refuse(w, http.StatusBadRequest, "InvalidIdentityToken", "you sent "+r.FormValue("WebIdentityToken"))
			return
		}
		signed.Store(r.Header.Get("Authorization"))
		fmt.Fprint(w, "<VersioningConfiguration/>")
	}
	backend := serve(t, handler)
	open := func() error {
		_, err := Open(t.Context(), "s3://bucket")
		return err
	}
	wantSigned := func(id, region string) {
		t.Helper()
		err := open()
		if header := fmt.Sprint(signed.Load()); err != nil || !strings.Contains(header, "="+id+"/") || !strings.Contains(header, "/"+region+"/") {
			t.Errorf("got %v and %q, want %s in %s", err, header, id, region)
		}
	}
	wantError(t, open(), "there are no credentials")
	write(t, backend, "credentials", "[default]\n"+secret+"\n")
	wantError(t, open(), "there are no credentials")
	write(t, backend, "config", secret+"\n")
	wantError(t, open(), "neither [section] nor")
	if signed.Load() != nil {
		t.Error("a request was sent without credentials")
	}

	write(t, backend, "config", "\ufeff[default]\r\nregion = eu-west-1\r\ns3 =\r\n  max_queue_size = 9\r\n[profile audit]\r\nregion = eu-north-1\r\n")
	write(t, backend, "credentials", "[default]\naws_access_key_id = usual\naws_secret_access_key = s\n[audit]\naws_access_key_id = auditor\naws_secret_access_key = s\n")
	wantSigned("usual", "eu-west-1")
	t.Setenv("AWS_PROFILE", "audit")
	wantSigned("auditor", "eu-north-1")
	t.Setenv("AWS_REGION", "auto")
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/evidence")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", write(t, backend, "token", token+"\n"))
	wantSigned("of-role", "auto")
	write(t, backend, "token", "hunter2-expired")
	wantError(t, open(), "cannot get keys for AWS_ROLE_ARN")
	t.Setenv("AWS_ACCESS_KEY_ID", "pasted\n")
	wantError(t, open(), "only one of")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	wantSigned("pasted", "auto")

	private := httptest.NewTLSServer(http.HandlerFunc(handler))
	defer private.Close()
	t.Setenv("AWS_ENDPOINT_URL_S3", private.URL)
	wantError(t, open(), "certificate")
	t.Setenv("AWS_CA_BUNDLE", write(t, backend, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw}))))
	wantSigned("pasted", "auto")
	t.Setenv("AWS_ENDPOINT_URL_S3", strings.Replace(private.URL, "//", "//id:"+secret+"@", 1))
	wantError(t, open(), "the endpoint must be")
}

func TestWhatMayPassIsRetried(t *testing.T) {
	var requests atomic.Int64
	b := impatient(t, func(w http.ResponseWriter, r *http.Request) {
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
	b := impatient(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		s3test.Refuse(w, http.StatusInternalServerError, "InternalError", "you sent "+r.Header.Get("X-Amz-Security-Token"))
	})
	_, err := b.List(t.Context(), "")
	wantError(t, err, "keeps answering 500")
	if requests.Load() != attempts {
		t.Errorf("it made %d requests", requests.Load())
	}
}

func TestAPageInPlaceOfAListingIsNoEmptyBucket(t *testing.T) {
	b := impatient(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<html><body>maintenance</body></html>")
	})
	_, err := b.List(t.Context(), "")
	wantError(t, err, "not a listing")
	b.versioned = true
	_, err = b.List(t.Context(), "")
	wantError(t, err, "cannot reach")
}

func TestADenialNamesThePermission(t *testing.T) {
	var requests atomic.Int64
	b := impatient(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		s3test.Refuse(w, http.StatusForbidden, "AccessDenied", "")
	})
	ctx := t.Context()
	wantError(t, b.askVersioning(ctx), "permission s3:GetBucketVersioning")
	_, err := b.List(ctx, "")
	wantError(t, err, "permission s3:ListBucket")
	_, err = b.Read(ctx, Object{Key: "key", Size: 1}, 0, 1)
	wantError(t, err, "s3://bucket/prefix/key is denied; the credentials need the permission s3:GetObject")
	_, _, err = b.Create(ctx, "key", []byte("data"))
	wantError(t, err, "permission s3:PutObject")
	b.versioned = true
	_, err = b.List(ctx, "")
	wantError(t, err, "permission s3:ListBucketVersions")
	_, err = b.Read(ctx, Object{Key: "key", Size: 1, version: "v"}, 0, 1)
	wantError(t, err, "permission s3:GetObjectVersion")
	_, err = b.Lock(ctx)
	wantError(t, err, "permission s3:GetBucketObjectLockConfiguration")
	if requests.Load() != 7 {
		t.Errorf("it made %d requests", requests.Load())
	}
}
