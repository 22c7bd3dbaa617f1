package objects

import (
	"crypto/sha1"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

const (
	usualKeys = "[default]\naws_access_key_id = usual\naws_secret_access_key = " + secret + "\n"
	roleARN   = "arn:aws:iam::111122223333:role/evidence"
)

// cloud stands in for S3, STS, SSO and a container's source of keys.
type cloud struct {
	*testing.T
	dir, url string
	signed   atomic.Value // the Authorization header of the last request to S3
	hiccup   atomic.Bool  // makes the next request fail
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{T: t}
	c.dir = serve(t, c.ServeHTTP)
	c.url = os.Getenv("AWS_ENDPOINT_URL")
	return c
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	action, sent := r.FormValue("Action"), r.FormValue("WebIdentityToken")
	switch {
	case c.hiccup.Swap(false):
		w.WriteHeader(http.StatusServiceUnavailable)
	case sent != "" && sent != token:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>Bad</Code><Message>you sent %s</Message></Error></ErrorResponse>", sent)
	case action != "":
		fmt.Fprintf(w, `<%sResponse><%[1]sResult><Credentials><AccessKeyId>role-%s</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
			</Credentials></%[1]sResult></%[1]sResponse>`, action, r.FormValue("RoleSessionName"))
	case r.URL.Path == "/container":
		fmt.Fprint(w, `{"AccessKeyId": "container", "SecretAccessKey": "s"}`)
	case r.URL.Path == "/token":
		fmt.Fprint(w, `{"accessToken": "renewed", "expiresIn": 3600}`)
	case r.URL.Path == "/federation/credentials":
		const format = `{"roleCredentials": {"accessKeyId": %q, "secretAccessKey": "s", "expiration": 32472144000000}}`
		fmt.Fprintf(w, format, r.Header.Get("X-Amz-Sso_bearer_token"))
	default:
		c.signed.Store(r.Header.Get("Authorization"))
		fmt.Fprint(w, "<VersioningConfiguration/>")
	}
}

func (c *cloud) write(name, text string) string { return write(c.T, c.dir, name, text) }

func (c *cloud) wantSigned(id, region string) *Bucket {
	c.Helper()
	c.signed.Store("")
	b, err := Open(c.Context(), "s3://bucket")
	header := c.signed.Load().(string)
	if err != nil || !strings.Contains(header, "="+id+"/") || !strings.Contains(header, "/"+region+"/") {
		c.Fatalf("got %v and %q, want %s in %s", err, header, id, region)
	}
	return b
}

func (c *cloud) wantRefused(part string) {
	c.Helper()
	c.signed.Store("")
	_, err := Open(c.Context(), "s3://bucket")
	wantError(c.T, err, part)
	if c.signed.Load() != "" {
		c.Error("the bucket was asked all the same")
	}
}

func TestVariablesOutrankTheProfile(t *testing.T) {
	c := newCloud(t)
	c.write("credentials", usualKeys+"[audit]\r\nAWS_ACCESS_KEY_ID=auditor\r\nAWS_SECRET_ACCESS_KEY=s\r\n")
	c.wantSigned("usual", "us-east-1")
	c.write("config", "# mine\r\n[default]\r\nregion = eu-west-1\r\ns3 =\r\n  max_queue_size = 9\r\n\r\n"+
		"[profile audit] ; theirs\r\nregion = eu-north-1\r\n")
	c.wantSigned("usual", "eu-west-1")
	t.Setenv("AWS_PROFILE", "missing")
	c.wantRefused(`profile "missing"`)
	t.Setenv("AWS_PROFILE", "audit")
	c.wantSigned("auditor", "eu-north-1")
	t.Setenv("AWS_REGION", "auto")
	t.Setenv("AWS_ACCESS_KEY_ID", "pasted\r\n")
	c.wantRefused("only one of")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	c.wantSigned("pasted", "auto")
}

func TestInstanceMetadataIsNotAskedUnbidden(t *testing.T) {
	c := newCloud(t) // whose stand-in for it fails the test
	c.wantRefused("there are no credentials")
	c.write("config", "[default]\ndefaults_mode = auto\ncredential_source = Ec2InstanceMetadata\nrole_arn = "+roleARN)
	c.wantRefused("cannot get keys")
}

func TestWhatAnEnvFileLeavesIsRefusedByName(t *testing.T) {
	c := newCloud(t)
	for name, value := range map[string]string{
		"AWS_SECRET_ACCESS_KEY": `"` + secret + `"`, "AWS_SESSION_TOKEN": "'" + token + "'\r", "AWS_REGION": "eu-west-1\r",
		"AWS_CONFIG_FILE": `"config"`, "AWS_SHARED_CREDENTIALS_FILE": "credentials\r", "AWS_PROFILE": "audit ",
	} {
		before := os.Getenv(name)
		t.Setenv(name, value)
		c.wantRefused(name + " ")
		t.Setenv(name, before)
	}
}

func utf16(ascii string) string { return strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }

func TestFilesSavedOnWindowsAreReadAndLeaveNoCopy(t *testing.T) {
	c := newCloud(t)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for _, save := range []func(string) string{
		func(text string) string { return "\ufeff" + text },
		func(text string) string { return "\xff\xfe" + utf16(strings.ReplaceAll(text, "\n", "\r\n")) },
	} {
		c.write("credentials", save(usualKeys))
		c.write("config", save("[default]\nregion = eu-west-1\n"))
		c.wantSigned("usual", "eu-west-1")
		c.wantRefused("line 1 of " + c.write("config", "region"))
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("%v is left: %v", left, err)
	}
}

func TestAFileThatTheSDKWouldSkipIsRefused(t *testing.T) {
	for _, name := range []string{"config", "credentials"} {
		c := newCloud(t)
		for text, line := range map[string]int{
			usualKeys + "\ufeff[joined]\n":                       4,
			utf16(usualKeys):                                     1, // with no byte order mark
			strings.ReplaceAll("# mine\n"+usualKeys, "\n", "\r"): 1,
			strings.TrimPrefix(usualKeys, "[default]\n"):         1,
			usualKeys + secret:                                   4,
			usualKeys + "[other\n":                               4,
			usualKeys + "endpoint_url http://localhost":          4,
		} {
			c.wantRefused(fmt.Sprintf("line %d of %s", line, c.write(name, text)))
		}
		path := filepath.Join(c.dir, name)
		if os.Remove(path) != nil || os.Mkdir(path, 0o700) != nil {
			t.Fatal("cannot put a folder in the file's place")
		}
		c.wantRefused(path)
	}
}

func TestTheEndpointIsFoundWhereverTheAWSToolsLook(t *testing.T) {
	c := newCloud(t)
	t.Setenv("AWS_ENDPOINT_URL", "")
	wrong := listen(t, http.NotFound)
	c.write("config", "[default]\nregion = eu-west-1\n")
	c.write("credentials", usualKeys+"region = eu-north-1\nendpoint_url = "+c.url)
	c.wantSigned("usual", "eu-north-1")
	c.write("credentials", usualKeys)
	c.write("config", "[default]\nservices = mine\nendpoint_url = "+wrong)
	c.wantRefused("[services mine]")
	c.write("config", "[default]\nservices = mine\nendpoint_url = "+wrong+"\n[services mine]\ns3 =\n  endpoint_url = "+c.url)
	c.wantSigned("usual", "us-east-1")

	private := httptest.NewTLSServer(c)
	defer private.Close()
	t.Setenv("AWS_ENDPOINT_URL_S3", private.URL)
	c.wantRefused("certificate")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})
	t.Setenv("AWS_CA_BUNDLE", c.write("ca.pem", "\ufeff"+string(authority)))
	c.wantSigned("usual", "us-east-1")
	t.Setenv("AWS_ENDPOINT_URL_S3", strings.Replace(private.URL, "//", "//id:"+secret+"@", 1))
	c.wantRefused("the endpoint must be")
}

// No request is sent: configure only works out the names.
func TestAmazonsHostsAreKept(t *testing.T) {
	newCloud(t)
	for _, c := range []struct {
		endpoint, region, want string
		pathStyle              bool
	}{
		{"", "", "us-east-1 https://s3.us-east-1.amazonaws.com", false},
		{"", "eu-west-9", "eu-west-9 https://s3.eu-west-9.amazonaws.com", false},
		{"", "eusc-de-east-1", "eusc-de-east-1 https://s3.eusc-de-east-1.amazonaws.eu", false},
		{"https://s3.eu-west-1.amazonaws.com/", "", "eu-west-1 https://s3.eu-west-1.amazonaws.com", false},
		{"https://s3.cn-north-1.amazonaws.com.cn", "", "cn-north-1 https://s3.cn-north-1.amazonaws.com.cn", false},
		{"https://s3-1.eu-west-1.elb.amazonaws.com", "", "us-east-1 https://s3-1.eu-west-1.elb.amazonaws.com", true},
	} {
		t.Setenv("AWS_ENDPOINT_URL", c.endpoint)
		t.Setenv("AWS_REGION", c.region)
		b, err := configure(t.Context(), "s3://bucket")
		if err != nil {
			t.Fatal(err)
		}
		if got := b.client.Options(); got.Region+" "+b.Server() != c.want || got.UsePathStyle != c.pathStyle {
			t.Errorf("%v gives %s %s %t", c, got.Region, b.Server(), got.UsePathStyle)
		}
	}
}

func TestTheRegionThatARefusalNamesIsUsed(t *testing.T) {
	c := newCloud(t)
	c.write("credentials", usualKeys)
	t.Setenv("AWS_ENDPOINT_URL", listen(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
			c.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		s3test.Refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "")
	}))
	c.wantSigned("usual", "eu-west-1")
}

func TestRolesAreTakenAtTheConfiguredServer(t *testing.T) {
	c := newCloud(t)
	c.write("credentials", usualKeys)
	c.write("config", "[default]\nendpoint_url = "+c.url+"\n[profile job]\nendpoint_url = "+c.url+
		"\nsource_profile = default\nrole_session_name = chained\nrole_arn = "+roleARN)
	for _, endpoint := range []string{c.url, ""} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		t.Setenv("AWS_PROFILE", "job")
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
		c.wantSigned("role-chained", "us-east-1")
		t.Setenv("AWS_PROFILE", "")
		t.Setenv("AWS_ROLE_ARN", roleARN)
		t.Setenv("AWS_ROLE_SESSION_NAME", "nightly")
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", c.write("token", token+"\n"))
		c.hiccup.Store(true)
		c.wantSigned("role-nightly", "us-east-1")
	}
	c.write("token", "hunter2-expired")
	c.wantRefused("Bad you sent ...")
}

func TestAContainersKeysAreUsed(t *testing.T) {
	c := newCloud(t)
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", strings.Replace(c.url, "localhost", "127.0.0.1", 1)+"/container")
	c.wantSigned("container", "us-east-1")
}

func TestAnSSOLoginIsRenewed(t *testing.T) {
	c := newCloud(t)
	t.Setenv("AWS_ENDPOINT_URL_SSO", c.url)
	t.Setenv("AWS_ENDPOINT_URL_SSO_OIDC", c.url)
	c.write("config", "[default]\nsso_session = work\nsso_account_id = 1\nsso_role_name = r\n"+
		"[sso-session work]\nsso_region = us-east-1\nsso_start_url = "+c.url)
	c.wantRefused("aws sso login")
	if err := os.MkdirAll(filepath.Join(c.dir, ".aws/sso/cache"), 0o700); err != nil {
		t.Fatal(err)
	}
	c.write(fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte("work"))),
		`{"accessToken": "old", "expiresAt": "2020-01-01T00:00:00Z", "refreshToken": "r", "clientId": "i", "clientSecret": "s"}`)
	c.wantSigned("renewed", "us-east-1")
}

func TestACredentialProcessRunsOnceInAmazonsForms(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	c := newCloud(t)
	program := c.write("get keys", `#!/bin/sh
printf x >>"$0.runs"
[ "$1" != fail ] || exit 3
[ "$1" != chat ] || echo welcome
echo '{"Version": 1, "AccessKeyId": "process'$#'", "SecretAccessKey": "`+secret+`"}'`)
	if err := os.Chmod(program, 0o700); err != nil {
		t.Fatal(err)
	}
	configure := func(arguments string) {
		c.write("get keys.runs", "")
		c.write("config", `[default]`+"\n"+`credential_process = "`+program+`"`+arguments)
	}
	for arguments, id := range map[string]string{"": "process0", " one": "process1", ` one "and two"`: "process2"} {
		configure(arguments)
		err := c.wantSigned(id, "us-east-1").askVersioning(t.Context())
		if runs, _ := os.ReadFile(program + ".runs"); err != nil || len(runs) != 1 {
			t.Errorf("with %q it ran %d times: %v", arguments, len(runs), err)
		}
	}
	configure(" fail")
	c.wantRefused("exit status 3")
	configure(" chat")
	c.wantRefused("must print only JSON")
}
