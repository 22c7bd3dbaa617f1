package cli

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/digitorus/timestamp"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const stampTime = "2026-04-01T09:00:00Z"

// putInbox lays out three valid bundles in inbox, and their trust.json.
func (d *desk) putInbox() {
	d.must(os.Mkdir(filepath.Join(d.dir, "inbox"), 0o777))
	for _, name := range []string{"first", "second", "fork"} {
		d.put("inbox/"+name+".odexa.tar.zst", readPage(d.T, "fixtures/format1/history/"+name+".odexa.tar.zst"))
	}
	d.put("trust.json", readPage(d.T, "fixtures/format1/history/trust.json"))
}

// newAuthority saves its certificate as NAME.pem.
func (d *desk) newAuthority(name string) *localtsa.Authority {
	authority, err := localtsa.New(name)
	d.must(err)
	at, err := time.Parse(time.RFC3339, stampTime)
	d.must(err)
	authority.SetTime(at)
	d.put(name+".pem", string(authority.PEM()))
	return authority
}

func (d *desk) serveAuthority(handler http.Handler) string {
	server := httptest.NewServer(handler)
	d.Cleanup(server.Close)
	return server.URL
}

func (d *desk) wantStamps(count int) {
	d.Helper()
	entries, err := os.ReadDir(filepath.Join(d.dir, "inbox"))
	d.must(err)
	var others []string
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".zst") {
			others = append(others, entry.Name())
		}
	}
	if len(others) != count {
		d.Errorf("beside the bundles lie %q, want %d stamps", others, count)
	}
}

func TestStampAsksOnceAndNeverReplacesAStamp(t *testing.T) {
	d := newDesk(t)
	d.putInbox()
	authority := d.newAuthority("tsa")
	url := d.serveAuthority(authority)
	d.run(2, "--tsa is required", "stamp", "inbox")
	d.run(2, "pins no timestamp authority", "stamp", "inbox", "--tsa", url)
	d.run(0, `^pinned timestamp authority "tsa"`, "trust", "tsa", "tsa.pem")
	d.run(2, "save the bundle to a file", "stamp", "-", "--tsa", url)

	d.put("inbox/damaged.odexa.tar.zst", "not a bundle")
	d.run(1, "(?s)FAIL .*damaged.*1 invalid, 3 stamped", "stamp", "inbox", filepath.Join("inbox", "first.odexa.tar.zst"), "--tsa", url)
	d.wantStamps(3)
	d.must(os.Remove(filepath.Join(d.dir, "inbox/damaged.odexa.tar.zst")))
	d.run(3, `(?s)("stamped_at":"`+stampTime+`".*){3}`, "verify", "inbox", "--json")

	first := d.get("inbox/first.odexa.tar.zst.ers")
	authority.SetTime(time.Time{})
	d.run(0, `(?s)("stamped_at":"`+stampTime+`","stamped_by":"tsa","written":false.*){3}`, "stamp", "inbox", "--tsa", url, "--json")

	other := d.serveAuthority(d.newAuthority("other"))
	d.run(0, "", "trust", "tsa", "other.pem")
	d.run(0, "^unpinned", "trust", "tsa", "tsa.pem", "--unpin")
	d.run(2, "is not trusted, and is never replaced", "stamp", "inbox", "--tsa", other)
	if d.get("inbox/first.odexa.tar.zst.ers") != first || authority.Requests() != 1 {
		t.Errorf("the stamp was replaced, or there were %d requests and not 1", authority.Requests())
	}
}

// answeringAnother passes on a request after a change.
func answeringAnother(authority http.Handler, change func(*timestamp.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query, _ := io.ReadAll(r.Body)
		request, err := timestamp.ParseRequest(query)
		if err != nil {
			panic(err)
		}
		change(request)
		query, _ = request.Marshal()
		r.Body = io.NopCloser(bytes.NewReader(query))
		authority.ServeHTTP(w, r)
	}
}

func TestAWrongReplyLeavesNoStamp(t *testing.T) {
	d := newDesk(t)
	d.putInbox()
	authority := d.newAuthority("tsa")
	d.run(0, "", "trust", "tsa", "tsa.pem")
	refusal, err := timestamp.CreateErrorResponse(timestamp.Rejection, timestamp.TimeNotAvailable)
	d.must(err)
	answering := func(body []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.Write(body) }
	}
	for _, c := range []struct {
		cause   string
		handler http.Handler
	}{
		{"is a refusal.*clock is not available", answering(refusal)},
		{"is not one whole", answering([]byte("<html>Please log in</html>"))},
		{"limit of 1 MiB", answering(make([]byte, 2<<20))},
		{"404 Not Found", http.NotFoundHandler()},
		{"a redirect is not followed", http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect)},
		{"stranger, which is not trusted", d.newAuthority("stranger")},
		{"answers another request", answeringAnother(authority, func(r *timestamp.Request) { r.Nonce = nil })},
		{"answers another request", answeringAnother(authority, func(r *timestamp.Request) { r.HashedMessage[0] ^= 1 })},
	} {
		d.run(2, "(?s)"+c.cause+".*3 not stamped", "stamp", "inbox", "--tsa", d.serveAuthority(c.handler))
		d.wantStamps(0)
	}
}

func TestAnAuthorityWhoseClockIsBehindCannotSpoilABundle(t *testing.T) {
	d := newDesk(t)
	d.putInbox()
	authority := d.newAuthority("tsa")
	authority.SetTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	d.run(0, "", "trust", "tsa", "tsa.pem")
	d.run(2, "one of the two clocks", "stamp", "inbox", "--tsa", d.serveAuthority(authority))
	d.wantStamps(0)
}

func TestStampLogsInOverTLSAndPrintsNoPassword(t *testing.T) {
	d := newDesk(t)
	d.putInbox()
	authority := d.newAuthority("tsa")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "auditor" || password != "right-password" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		authority.ServeHTTP(w, r)
	}))
	defer server.Close()
	d.put("ca.pem", certificatePEM(server.Certificate().Raw))
	d.run(0, "", "trust", "tsa", "tsa.pem")
	args := []string{"stamp", "inbox", "--ca", "ca.pem", "--tsa", strings.Replace(server.URL, "//", "//auditor@", 1)}
	d.env = append(d.env, "ODEXA_TSA_PASSWORD=wrong-password")
	output := d.run(2, "401 Unauthorized", args...)
	d.env = append(d.env, "ODEXA_TSA_PASSWORD=right-password\r\n")
	output += d.run(0, "3 stamped", args...)
	if strings.Contains(output, "-password") {
		t.Errorf("a password was printed:\n%s", output)
	}
}

const opensslAuthority = `[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = %s
ess_cert_id_alg = %s
default_policy = 2.999.1
digests = sha256, sha512
accuracy = secs:1, millisecs:500
clock_precision_digits = 3
[leaf]
extendedKeyUsage = critical, timeStamping
`

func TestStampsOfOpenSSL(t *testing.T) {
	for name, c := range map[string]struct{ key, digest, certificateID string }{
		"RSA":   {"rsa:2048", "sha256", "sha1"},
		"ECDSA": {"ec -pkeyopt ec_paramgen_curve:P-384 -pkeyopt ec_param_enc:named_curve", "sha384", "sha256"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, "bash", "openssl")
			d.putInbox()
			d.put("tsa.cnf", fmt.Sprintf(opensslAuthority, c.digest, c.certificateID))
			d.shell(0, "", `echo 01 > serial
				openssl req -x509 -newkey `+c.key+` -nodes -subj /CN=root -keyout root.key -out root.pem
				openssl req -newkey `+c.key+` -nodes -subj /CN=`+name+` -keyout tsa.key -out tsa.csr
				openssl x509 -req -in tsa.csr -CA root.pem -CAkey root.key -set_serial 2 -extfile tsa.cnf -extensions leaf -out tsa.pem`)
			const reply = "openssl ts -reply -config tsa.cnf -queryfile query.tsq -out reply.tsr"
			url := d.serveAuthority(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				query, _ := io.ReadAll(r.Body)
				d.put("query.tsq", string(query))
				d.shell(0, "", reply)
				io.WriteString(w, d.get("reply.tsr"))
			}))
			d.run(0, "and every authority under it", "trust", "tsa", "root.pem")
			d.run(0, `(?s)by "`+name+`".*3 stamped`, "stamp", "inbox", "--tsa", url)
			d.run(3, `(?s)("stamped_at":"2.*){3}`, "verify", "inbox", "--json")

			// A bare reply or token, which OpenSSL itself asked for.
			d.put(wire.ManifestPath, manifestOf(d, "inbox/first.odexa.tar.zst"))
			for _, form := range []string{"", " -token_out"} {
				d.shell(0, "", "openssl ts -query -data manifest.jws -sha512 -cert -out query.tsq; "+reply+form)
				d.run(0, `"stamped_at":"2`, "verify", "inbox/first.odexa.tar.zst", "--stamp", "reply.tsr", "--json")
				d.run(1, "bad_stamp", "verify", "inbox/second.odexa.tar.zst", "--stamp", "reply.tsr")
			}
		})
	}
}

func certificatePEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func manifestOf(d *desk, name string) string {
	src := bundle.NewReader(strings.NewReader(d.get(name)))
	defer src.Close()
	_, _, err := src.Next()
	d.must(err)
	manifest, err := io.ReadAll(src)
	d.must(err)
	return string(manifest)
}
