package origin_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

func init() { scratch.UseMemory() }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PublicKey {
	return &must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).PublicKey
}

func current(dir string) *wire.Authority {
	return must(wire.Decode[wire.Authority](must(os.ReadFile(filepath.Join(dir, wire.AuthorityURLPath)))))
}

func TestRenewalExtendsTheKeyInUseAndNotOneBeingRetired(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	now := start
	site := must(origin.Create(dir,
		"https://news.example", origin.Options{Validity: 100 * time.Second, Clock: func() time.Time { return now }}))
	must(site.Appoint(origin.Appointment{ServiceID: "s", BaseURL: "https://news.example/s", Key: newKey()}))
	must(site.RotateKey("s", newKey(), 30*time.Second))
	for _, step := range []struct {
		at   time.Duration
		ends []wire.Time
	}{
		{20 * time.Second, []wire.Time{30, 120}},
		{10 * time.Second, []wire.Time{30, 120}}, // the clock has stepped back
		{30 * time.Second, []wire.Time{130}},
	} {
		now = start.Add(step.at)
		must(site.Renew())
		var ends []wire.Time
		for _, key := range current(dir).Services[0].Keys {
			ends = append(ends, key.NotAfter-wire.TimeOf(start))
		}
		if !slices.Equal(ends, step.ends) {
			t.Errorf("at %s the keys end after %d seconds, want %d", step.at, ends, step.ends)
		}
	}
}

func TestRevisionsFromSeveralWritersFormOneChain(t *testing.T) {
	dir := t.TempDir()
	must(origin.Create(dir, "https://news.example", origin.Options{}))
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() { must(must(origin.Open(dir, origin.Options{})).Renew()) })
	}
	writers.Wait()
	if got := must(must(origin.Open(dir, origin.Options{})).Renew()).Revision; got != 10 {
		t.Errorf("the next revision is %d, want 10", got)
	}
}

func TestADamagedSiteIsNeverForked(t *testing.T) {
	dir := t.TempDir()
	site := must(origin.Create(dir, "https://news.example", origin.Options{}))
	head, newest := filepath.Join(dir, wire.AuthorityURLPath), filepath.Join(dir, wire.RevisionURLPath(3))
	old := must(os.ReadFile(head))
	must(site.Renew())
	// As after a crash between a revision's two files.
	if err := os.WriteFile(head, old, 0o666); err != nil {
		t.Fatal(err)
	}
	if got := must(must(origin.Open(dir, origin.Options{})).Renew()).Revision; got != 3 {
		t.Errorf("the next revision is %d, want 3", got)
	}
	for _, damage := range []func() error{
		func() error { return os.WriteFile(newest, append(must(os.ReadFile(newest)), '\n'), 0o666) },
		func() error { return os.Remove(newest) },
	} {
		if err := damage(); err != nil {
			t.Fatal(err)
		}
		if _, err := origin.Open(dir, origin.Options{}); err == nil ||
			!strings.Contains(err.Error(), "lost, edited or re-saved") {
			t.Errorf("opening a damaged site gave %v", err)
		}
	}
}

func TestAChangeKeepsWhatItDoesNotNameAndSaysWhenToUpload(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	site := must(origin.Create(t.TempDir(),
		"https://n.example", origin.Options{Clock: func() time.Time { return now }}))
	type change = origin.Appointment
	under := func(path string) []string { return []string{"https://n.example" + path} }
	expect := func(published origin.Published, urgent bool, want string) {
		t.Helper()
		var got string
		for _, rights := range published.Services {
			if rights.ServiceID == "s" {
				got = strings.ReplaceAll(fmt.Sprint(rights.Capabilities, rights.Prefixes, len(rights.KeyIDs)),
					"https://n.example", "")
			}
		}
		if got != want || published.UploadBy.IsZero() == urgent ||
			urgent && !published.UploadBy.Equal(now.Add(5*time.Minute)) {
			t.Errorf("got %s, to upload by %s; want %s, urgent %t", got, published.UploadBy, want, urgent)
		}
	}
	const three = "receive_events issue_status export_evidence"
	expect(must(site.Appoint(change{
		ServiceID: "s", BaseURL: "https://p.example/", DelegationID: "d", Prefixes: under("/a/"), Key: newKey(),
	})), false, "[issue_agreements "+three+"] [/a/] 1")
	expect(must(site.HandOver("s", change{ServiceID: "next", BaseURL: "https://n.example/", Key: newKey()})), true,
		"["+three+"] [/a/] 1")
	expect(must(site.Appoint(change{ServiceID: "s", Prefixes: under("/a/b/")})), true, "["+three+"] [/a/b/] 1")
	expect(must(site.Appoint(change{ServiceID: "s", Capabilities: []string{"export_evidence"}})), true,
		"[export_evidence] [/a/b/] 1")
	expect(must(site.Appoint(change{ServiceID: "s", BaseURL: "https://p.example", Key: newKey()})), false,
		"[export_evidence] [/a/b/] 2")
	expect(must(site.RotateKey("s", newKey(), time.Hour)), true, "[export_evidence] [/a/b/] 3")
	now = now.Add(time.Hour)
	expect(must(site.Renew()), false, "[export_evidence] [/a/b/] 1")
	expect(must(site.RotateKey("s", newKey(), 0)), true, "[export_evidence] [/a/b/] 1")
	expect(must(site.HandOver("next", change{ServiceID: "s"})), true,
		"[export_evidence issue_agreements receive_events issue_status] [/a/b/ /a/] 1")
	expect(must(site.Withdraw("s")), true, "")
}

func TestARetiredKeyIsNeverListedAgain(t *testing.T) {
	for _, overlap := range []time.Duration{0, time.Hour} {
		site := must(origin.Create(t.TempDir(), "https://n.example", origin.Options{}))
		old, next := newKey(), newKey()
		with := func(id string, key *ecdsa.PublicKey) origin.Appointment {
			return origin.Appointment{ServiceID: id, BaseURL: "https://n.example/", Key: key}
		}
		refused := func(_ origin.Published, err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), "revision 3 retired that key") {
				t.Errorf("with an overlap of %s, got %v", overlap, err)
			}
		}
		must(site.Appoint(with("s", old)))
		must(site.RotateKey("s", next, overlap))
		refused(site.Appoint(with("s", old)))
		refused(site.RotateKey("s", old, 0))
		refused(site.HandOver("s", with("other", old)))
		must(site.Withdraw("s"))
		refused(site.Appoint(with("s", old)))
		must(site.Appoint(with("s", next)))
	}
}

func TestATypedURLTakesTheOriginsSpelling(t *testing.T) {
	const spelt, typed = "https://xn--bcher-kva.example", "https://Bücher.example:443"
	dir := t.TempDir()
	site := must(origin.Create(dir, spelt, origin.Options{}))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	appointment := origin.Appointment{
		ServiceID: "s", BaseURL: typed + "/s", Prefixes: []string{typed + "/a/"},
		Capabilities: []string{"publish_assets"}, Key: &key.PublicKey,
	}
	for range 2 {
		must(site.Appoint(appointment))
		if listed := current(dir).Services[0]; listed.BaseURL != spelt+"/s/" || listed.ResourcePrefixes[0] != spelt+"/a/" {
			t.Errorf("listed at %s, for %s", listed.BaseURL, listed.ResourcePrefixes)
		}
	}
	must(site.PublishAsset(key, origin.Asset{
		AssetID: "a", VersionID: "1", ResourceURL: typed + "/a/b", Content: strings.NewReader("text"),
	}))
}

func TestAServiceThatWasListedWithItsPortKeepsIt(t *testing.T) {
	const withPort = "https://news.example:443"
	dir := t.TempDir()
	site := must(origin.Create(dir, withPort, origin.Options{}))
	must(site.Appoint(origin.Appointment{ServiceID: "s", BaseURL: withPort + "/s/", Key: newKey()}))
	must(site.Withdraw("s"))
	must(site.Appoint(origin.Appointment{ServiceID: "s", BaseURL: "https://news.example/s/", Key: newKey()}))
	if got := current(dir).Services[0].BaseURL; got != withPort+"/s/" {
		t.Errorf("listed at %s", got)
	}
}

func TestAChangeFirstSaysWhatItWillEnd(t *testing.T) {
	dir := t.TempDir()
	site := must(origin.Create(dir, "https://news.example", origin.Options{}))
	must(site.Appoint(origin.Appointment{ServiceID: "s", BaseURL: "https://news.example/s", Key: newKey()}))
	rule := func(more string) string {
		return `{"resource_prefixes":["https://news.example/a/"],"actions":["retrieve"],"purposes":["search"],` + more +
			`"max_access_seconds":60,"max_use_seconds":60,"retention_seconds":0}}`
	}
	const price = `"allow":{"price":{"amount":500,"currency":"EUR","payee_id":"news"},`
	policy := func(rules ...string) []byte { return []byte(`{"rules":[` + strings.Join(rules, ",") + `]}`) }
	if first := must(site.SetPolicy(policy(rule(`"principals":["pay-co"],` + price)))); len(first.Warnings) > 0 {
		t.Errorf("the first policy ends %q", first.Warnings)
	}

	var said []string
	options := origin.Options{DryRun: true, Warn: func(consequence string) { said = append(said, consequence) }}
	dry := must(origin.Open(dir, options))
	expect := func(published origin.Published, wants ...string) {
		t.Helper()
		if !slices.Equal(said, published.Warnings) || !slices.EqualFunc(said, wants, strings.Contains) {
			t.Errorf("said %q, want %q", said, wants)
		}
		said = nil
	}
	expect(must(dry.Withdraw("s")), "end_missing, however well its holder deletes it; use `odexa-evidence origin handover`")
	expect(must(dry.Appoint(origin.Appointment{ServiceID: "s", Capabilities: []string{"export_evidence"}})), "end_missing")
	expect(must(dry.Appoint(origin.Appointment{ServiceID: "s", Prefixes: []string{"https://news.example/b/"}})), "beneath")
	expect(must(dry.HandOver("s", origin.Appointment{ServiceID: "t", BaseURL: "https://news.example/t", Key: newKey()})))
	expect(must(dry.SetPolicy(policy(rule(price), rule(`"principals":["free-co"],"allow":{`)))),
		"every agreement made under revision 2", "pay-co at 500", "not make it cheaper for free-co")
	if current(dir).Revision != 2 || must(site.SetPolicy(policy())).Revision != 3 {
		t.Error("a dry run has published")
	}
}
