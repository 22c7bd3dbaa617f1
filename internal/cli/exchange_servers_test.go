//go:build unix

package cli

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// operated is a server as its operator sees it.
type operated struct {
	liveTest  `json:"-"`
	Listening string `json:"listening"`
	Admin     string `json:"admin"`

	process *exec.Cmd
	log     *bufio.Scanner
	logged  []string
}

func (l liveTest) operate(args ...string) *operated {
	o := &operated{liveTest: l, process: exec.Command(cmdutil.Name, append(args, "--json", "--listen", "127.0.0.1:0", "--ca", l.TLS.CA)...)}
	stdout, stdoutErr := o.process.StdoutPipe()
	stderr, stderrErr := o.process.StderrPipe()
	l.check(errors.Join(stdoutErr, stderrErr, o.process.Start()))
	// A line that never comes then fails the test, and does not hang it.
	watchdog := time.AfterFunc(2*time.Minute, func() { o.process.Process.Kill() })
	l.Cleanup(func() { watchdog.Stop(); o.process.Process.Kill(); o.process.Wait() })
	o.log = bufio.NewScanner(stderr)
	line, _ := bufio.NewReader(stdout).ReadBytes('\n')
	if json.Unmarshal(line, o) != nil {
		o.awaitLog("a start")
	}
	return o
}

func (o *operated) awaitLog(text string) {
	o.Helper()
	for o.countLogged(text) == 0 {
		if !o.log.Scan() {
			o.Fatalf("the log lacks %q:\n%s", text, strings.Join(o.logged, "\n"))
		}
		o.logged = append(o.logged, o.log.Text())
	}
}

func (o *operated) countLogged(text string) int {
	return strings.Count(strings.Join(o.logged, "\n"), text)
}

// stop sends SIGTERM, reads the rest of the log, and requires a clean exit.
func (o *operated) stop() {
	o.check(o.process.Process.Signal(syscall.SIGTERM))
	for o.log.Scan() {
		o.logged = append(o.logged, o.log.Text())
	}
	o.check(o.process.Wait())
}

// expect takes headers as names and values in turn.
func (l liveTest) expect(status int, text, url string, headers ...string) {
	l.Helper()
	request, err := http.NewRequestWithContext(l.Context(), http.MethodGet, url, nil)
	l.check(err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer, err := l.HTTP.Do(request)
	l.check(err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	l.check(err)
	if answer.StatusCode != status || !bytes.Contains(body, []byte(text)) {
		l.Fatalf("%s gave %d, want %d with %q:\n%s", url, answer.StatusCode, status, text, body)
	}
}

func (l liveTest) write(path, text string) string {
	l.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)))
	return path
}

func (l liveTest) serveArgs(more ...string) []string {
	terms := l.write(filepath.Join(l.Dir, "served-terms.txt"), loopback.Terms)
	return append([]string{"serve", "--store", l.Service.StorePath, "--key", l.Service.KeyFile, "--terms", terms}, more...)
}

func TestTheServiceShowsItsStateAtTheAdminAddress(t *testing.T) {
	l := startLiveTest(t)
	agreement, err := l.Service.Agree(t.Context(), filepath.Join(t.TempDir(), "deal"))
	l.check(err)
	o := l.operate(l.serveArgs("--plain-http", "--admin", "127.0.0.1:0")...)
	admin, secret := "http://"+o.Admin, l.Service.Agent.Credential.Secret
	base := strings.Replace(l.Service.BaseURL, l.Provider.URL, "http://"+o.Listening, 1)

	l.expect(200, "status_jws", base+"agreements/"+agreement.Details().AgreementID+"/status", "Authorization", "Bearer "+secret)
	l.expect(404, "not_found", "http://"+o.Listening+"/metrics")
	l.expect(200, "ok", admin+"/readyz")
	l.expect(200, "\nodexa_service_agreements 1\n", admin+"/metrics")
	l.Origin.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	l.expect(503, "authority_unavailable", admin+"/readyz")
	l.expect(200, "ok", admin+"/healthz")
	// A connection's next request is read only once the one before was counted.
	l.expect(200, `odexa_requests_total{result="",route="agreements/{id}/status",status="200"} 1`, admin+"/metrics")

	l.write(filepath.Join(l.Dir, "served-terms.txt"), "Other terms.")
	o.awaitLog("take effect only at a restart")
	o.stop()
	if o.countLogged("msg=request") != 2 || o.countLogged(secret) != 0 {
		t.Errorf("want one line a request, and no secret:\n%s", strings.Join(o.logged, "\n"))
	}
}

func TestARenewedCertificateIsServedAndAHangupIsSurvived(t *testing.T) {
	l := startLiveTest(t)
	issue := func() loopback.TLSFiles {
		dir := t.TempDir()
		issued := loopback.TLSFiles{CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
		l.check(issued.Create())
		return issued
	}
	live := filepath.Join(t.TempDir(), "live")
	pointAt := func(issued loopback.TLSFiles) {
		l.check(errors.Join(os.Symlink(filepath.Dir(issued.Cert), live+".new"), os.Rename(live+".new", live)))
	}
	first, second := issue(), issue()
	pointAt(first)
	o := l.operate(l.serveArgs("--tls-cert", filepath.Join(live, "cert.pem"), "--tls-key", filepath.Join(live, "key.pem"))...)
	if o.Admin != "" {
		t.Errorf("an admin address, %s, was opened unasked", o.Admin)
	}
	requireServed := func(issued loopback.TLSFiles) {
		t.Helper()
		client, err := authority.NewClient(issued.CA)
		l.check(err)
		answer, err := client.Get("https://" + o.Listening + "/")
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			t.Fatal("another certificate is served")
		}
		l.check(err)
		answer.Body.Close()
	}
	requireServed(first)
	l.check(o.process.Process.Signal(syscall.SIGHUP))
	pointAt(second)
	requireServed(second)

	l.write(second.Cert, "half written")
	requireServed(second)
	o.awaitLog("the earlier ones stay in use")
	o.stop()
}

func TestAGatewayBehindAProxyTakesUpAReplacedCredential(t *testing.T) {
	l, ctx := startLiveTest(t), t.Context()
	s, content := l.Service, filepath.Join(t.TempDir(), "content")
	l.write(filepath.Join(content, "index.html"), "Welcome")
	l.write(filepath.Join(content, loopback.ResourcePath), loopback.Content)
	agreement, err := s.Agree(ctx, filepath.Join(t.TempDir(), "deal"))
	l.check(err)
	o := l.operate("gateway", "run", "--dir", content, "--guard", "/articles/tides", "--plain-http", "--admin", "127.0.0.1:0",
		"--journal", filepath.Join(t.TempDir(), "gateway.db"), "--credential", s.Gateway.CredentialFile, "--key", s.Gateway.KeyFile)
	front, admin := "http://"+o.Listening, "http://"+o.Admin
	o.awaitLog("is left unguarded")
	o.awaitLog("prefix=" + l.Origin.URL + "/articles/")
	l.expect(200, "Welcome", front+"/?password=hunter2")
	l.expect(401, "invalid_token", front+loopback.ResourcePath)

	replacement := s.Gateway.CredentialFile + ".new"
	l.run("service", "credential", s.Gateway.Credential.ClientID, "--store", s.StorePath, "--role", "gateway", "--key", s.Gateway.KeyFile, "--out", replacement)
	credential, err := exchange.LoadCredential(replacement)
	l.check(err)
	token := l.tokenFor(agreement.Details().AgreementID)
	bearer := []string{"Authorization", "Bearer " + token, "Odexa-Purposes", loopback.Purpose}
	l.expect(503, "service_unavailable", front+loopback.ResourcePath, bearer...)
	l.check(os.Rename(replacement, s.Gateway.CredentialFile))
	l.expect(200, loopback.Content, front+loopback.ResourcePath, bearer...)

	o.awaitLog("result=sent")
	l.expect(200, `odexa_requests_total{result="invalid_token",route="guarded",status="401"} 1`, admin+"/metrics")
	l.expect(200, `odexa_gateway_reports_waiting{service="`+s.ID+`"}`, admin+"/metrics")
	l.expect(200, "ok", admin+"/readyz")
	l.check(os.Rename(content, content+".old"))
	l.expect(503, "cannot open the content's folder", admin+"/readyz")
	o.stop()
	if o.countLogged("msg=request") != 4 || o.countLogged(token)+o.countLogged(credential.Secret)+o.countLogged("hunter2") != 0 {
		t.Errorf("want one line a request, and no secret:\n%s", strings.Join(o.logged, "\n"))
	}
}

func (l liveTest) tokenFor(agreementID string) string {
	request, err := http.NewRequest(http.MethodPost, l.Service.BaseURL+"tokens", strings.NewReader(`{"agreement_id":"`+agreementID+`"}`))
	l.check(err)
	request.Header.Set("Authorization", "Bearer "+l.Service.Agent.Credential.Secret)
	answer, err := l.HTTP.Do(request)
	l.check(err)
	defer answer.Body.Close()
	var issued struct {
		Token string `json:"token"`
	}
	l.check(json.UnmarshalRead(answer.Body, &issued))
	return issued.Token
}

func TestASiteStaysPublicUnderAPrivateUmask(t *testing.T) {
	t.Parallel()
	shell := exec.CommandContext(t.Context(), "sh", "-ec", "umask 077; odexa-evidence origin init site https://news.example; odexa-evidence origin renew site")
	shell.Dir = t.TempDir()
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for path, want := range map[string]fs.FileMode{
		"": 0o755, filepath.Dir(wire.RevisionURLPath(2)): 0o755, wire.RevisionURLPath(2): 0o644, wire.AuthorityURLPath: 0o644, wire.PolicyURLPath: 0o644,
	} {
		info, err := os.Stat(filepath.Join(shell.Dir, "site", path))
		if err != nil {
			t.Fatal(err)
		}
		if got := info.Mode().Perm(); got != want {
			t.Errorf("site%s has the mode %v, want %v", path, got, want)
		}
	}
}

// exits runs a command that must end with this code and print this text.
func (l liveTest) exits(code cmdutil.ExitCode, text string, args ...string) {
	l.Helper()
	var output strings.Builder
	if got := runHere(l.Context(), args, nil, &output, &output); got != code || !strings.Contains(output.String(), text) {
		l.Fatalf("%v exited %d, want %d with %q:\n%s", args, got, code, text, &output)
	}
}

func TestARestoreSaysWhatItNeedsAndWhatIsLost(t *testing.T) {
	l, dir := startLiveTest(t), t.TempDir()
	s, backup, restored := l.Service, filepath.Join(dir, "backup.db"), filepath.Join(dir, "restored.db")
	agreement, err := s.Agree(t.Context(), filepath.Join(dir, "deal"))
	l.check(err)
	l.run("service", "backup", "--store", s.StorePath, "--out", backup)
	l.exits(cmdutil.ExitUnchecked, "already exists", "service", "backup", "--store", s.StorePath, "--out", backup)
	l.exits(cmdutil.ExitUnchecked, "it is a backup", "service", "clients", "--store", backup)
	// The gateway's report is in no kept file, so the agent's cannot follow the log.
	_, err = agreement.Fetch(t.Context(), io.Discard)
	l.check(errors.Join(err, s.Drain(t.Context())))
	_, err = agreement.Report(t.Context(), agent.Event{Action: "retrieve"})
	l.check(err)

	restore := []string{"service", "restore", "--store", restored, "--key", s.KeyFile, "--ca", l.TLS.CA, "--kept", agreement.KeptPath(), backup}
	l.exits(cmdutil.ExitUnchecked, "--nothing-exported", restore...)
	l.exits(cmdutil.ExitUnchecked, "nothing was checked", append(restore, t.TempDir())...)
	l.exits(cmdutil.ExitFault, "no store was made", append(restore, l.write(filepath.Join(dir, "bad.odexa.tar.zst"), "no bundle"))...)
	l.exits(cmdutil.ExitFlagged, agreement.Details().AgreementID+" cannot be made whole", append(restore, "--nothing-exported")...)
	l.exits(cmdutil.ExitSound, `"state":"revoked"`, "service", "agreements", "--store", restored, "--json")
}

func TestOriginCheckFlagsASiteThatWasNotUploaded(t *testing.T) {
	l, local := startLiveTest(t), filepath.Join(t.TempDir(), "site")
	l.check(os.CopyFS(local, os.DirFS(l.SiteDir)))
	l.exits(cmdutil.ExitSound, `"findings":[]`, "origin", "check", local, "--ca", l.TLS.CA, "--json")
	l.run("origin", "withdraw", local, l.Service.ID)
	l.exits(cmdutil.ExitFlagged, "not_uploaded /odexa-service.json", "origin", "check", local, "--ca", l.TLS.CA)
}

func TestAnUnpaidAgreementIsListedAndALatePaymentDrawsAWarning(t *testing.T) {
	t.Parallel()
	d, err := loopback.Start(t.Context(), t.TempDir(), loopback.Options{Profile: wire.Profile{Paid: true}})
	l := liveTest{t, d}
	l.check(err)
	defer d.Close()
	agreement, err := l.Service.Accept(t.Context(), filepath.Join(t.TempDir(), "deal"), l.Request())
	l.check(err)
	id, admin := agreement.Details().AgreementID, l.Service.Admin.CredentialFile
	unpaid := []string{"service", "agreements", "--store", l.Service.StorePath, "--unpaid"}
	l.exits(cmdutil.ExitSound, id, unpaid...)

	billing := filepath.Join(t.TempDir(), "billing.pem")
	l.run("keygen", "--out", billing)
	l.run("origin", "appoint", l.SiteDir, "billing", "--url", l.Origin.URL, "--key", billing, "--capability", "verify_payments")
	l.run("service", "revoke", id, "--credential", admin, "--ca", l.TLS.CA)
	l.exits(cmdutil.ExitSound, "may be owed a refund",
		"payment", "record", id, "--credential", admin, "--key", billing, "--id", "1", "--amount", "500", "--currency", "EUR", "--ca", l.TLS.CA)
	l.exits(cmdutil.ExitSound, "0 agreements", unpaid...)
}
