package cli

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// publisher serves a chain of authority revisions over TLS.
type publisher struct {
	*desk
	url     string
	expires wire.Time
	served  atomic.Pointer[map[string][]byte]
}

func newPublisher(d *desk) *publisher {
	p := &publisher{desk: d, expires: wire.TimeOf(time.Now().Add(time.Hour))}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body := (*p.served.Load())[r.URL.Path]; body != nil {
			w.Write(body)
		} else {
			http.NotFound(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	d.Cleanup(server.Close)
	d.put("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.url = server.URL
	return p
}

// chain makes a revision for each letter. Chains are the same as far as their letters are.
func (p *publisher) chain(letters string) (documents [][]byte) {
	var previous *wire.Digest
	for i, letter := range letters {
		documents = append(documents, wire.Encode(wire.Authority{
			ProtocolVersion: wire.ProtocolVersion, Origin: wire.Origin(p.url), Revision: wire.Int(i + 1), PreviousDigest: previous, ExpiresAt: p.expires + wire.Time(letter),
		}))
		previous = new(wire.DigestOf(documents[i]))
	}
	return documents
}

func (p *publisher) serve(documents [][]byte) {
	served := map[string][]byte{wire.AuthorityURLPath: documents[len(documents)-1]}
	for i, document := range documents {
		served[wire.RevisionURLPath(wire.Int(i+1))] = document
	}
	p.served.Store(&served)
}

func (p *publisher) fetch(code int, pattern string) {
	p.Helper()
	p.run(code, pattern, "trust", "fetch", p.url, "--ca", "ca.pem")
}

func TestTrustFetchFollowsTheChainAndRefusesAnotherHistory(t *testing.T) {
	p := newPublisher(newDesk(t))
	p.serve(p.chain("ab"))
	p.run(2, "certificate.*name it with --ca", "trust", "fetch", p.url)
	p.run(2, "https://", "trust", "fetch", strings.Replace(p.url, "https", "http", 1))
	if _, err := os.Stat(filepath.Join(p.dir, "trust.json")); err == nil {
		t.Fatal("a failed fetch made a trust file")
	}
	p.fetch(0, `^pinned revision 1 .*\npinned revision 2 .*\n$`)
	p.fetch(0, `^already pinned revision 2 .*\n$`)

	expired := newPublisher(&desk{T: t, dir: t.TempDir(), env: p.env})
	expired.expires = 0
	expired.serve(expired.chain("a"))
	expired.fetch(0, "warning: the current authority of .* expired at 1970")

	withHole, withSwap := p.chain("abcde"), p.chain("abcde")
	withHole[2], withSwap[3] = nil, p.chain("abcx")[3]
	pinned := p.get("trust.json")
	for _, c := range []struct {
		served  [][]byte
		code    int
		pattern string
	}{
		{p.chain("a"), 1, "rollback: .* serves revision 1, but revision 2 is already known"},
		{p.chain("ax"), 1, "fork"},
		{p.chain("axcd"), 1, "fork"},
		{withSwap, 1, "fork"},
		{withHole, 2, "nothing was pinned.*000003.json answered 404"},
		{[][]byte{[]byte("<html>")}, 2, "is not an authority document"},
		{[][]byte{[]byte(readPage(t, "fixtures/format1/stores/odexa-service.json"))}, 2, "the authority of another origin"},
	} {
		p.serve(c.served)
		p.fetch(c.code, c.pattern)
		if p.get("trust.json") != pinned {
			t.Fatalf("the trust file changed after %q", c.pattern)
		}
	}

	newest := p.chain("abcde")
	p.serve(newest)
	p.fetch(0, `^pinned revision 3 .*\npinned revision 4 .*\npinned revision 5 .*\n$`)
	p.run(0, fmt.Sprintf("revision 5, .*%s", wire.DigestOf(newest[4])), "trust", "list")
}

func TestTrustFetchRefreshesEveryOriginThoughOneFails(t *testing.T) {
	d := newDesk(t)
	d.run(2, "no trust file", "trust", "fetch")
	good, bad := newPublisher(d), newPublisher(d)
	for _, p := range []*publisher{good, bad} {
		documents := p.chain("ab")
		documents[0] = nil
		p.serve(documents)
		p.fetch(0, "(?s)warning: older revisions .* could not be fetched.*pinned revision 2")
	}
	good.serve(good.chain("abc"))
	bad.serve(bad.chain("a"))
	output := d.run(1, "rollback", "trust", "fetch", "--ca", "ca.pem")
	for _, revision := range []int{1, 3} {
		if want := fmt.Sprintf("pinned revision %d of %s,", revision, good.url); !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}

func TestANightFetchesTrustFirst(t *testing.T) {
	p := newPublisher(newDesk(t))
	p.serve(p.chain("a"))
	p.fetch(0, "pinned revision 1")
	p.must(os.Mkdir(filepath.Join(p.dir, "inbox"), 0o777))
	night := []string{"audit", "--inbox", "inbox", "--state", "state", "--archive", "a.db", "--fetch", "--ca", "ca.pem"}
	p.serve(p.chain("abc"))
	p.run(0, "fetch: pinned 2 new revisions", night...)
	p.run(2, "fetch failed: .*name it with --ca", night[:len(night)-2]...)
	p.serve(p.chain("ab"))
	p.run(1, "fetch failed: .*rollback", night...)
}

func TestAFetchCanBeTriedAndTakenBack(t *testing.T) {
	p := newPublisher(newDesk(t))
	p.serve(p.chain("a"))
	p.fetch(0, "")
	pinned := p.get("trust.json")
	newer := p.chain("ab")
	p.serve(newer)
	p.run(0, "^would pin revision 2 .*\ndry run, nothing changed", "trust", "fetch", "--ca", "ca.pem", "--dry-run")
	p.fetch(0, "^pinned revision 2")
	p.run(0, "^unpinned revision 2", "trust", "add", "--undo", wire.DigestOf(newer[1]).String())
	if p.get("trust.json") != pinned {
		t.Error("the trust file is not as it was")
	}
}

func TestTSAAndCAReadTheSameFilesWhole(t *testing.T) {
	p := newPublisher(newDesk(t))
	p.serve(p.chain("a"))
	root, server := readPage(t, "fixtures/dated/root.pem"), p.get("ca.pem")
	p.put("ca.pem", root+strings.ReplaceAll(server, " CERTIFICATE", " TRUSTED CERTIFICATE"))
	p.fetch(0, "^pinned revision 1")
	p.run(0, "(?s)^pinned timestamp authority.*\npinned timestamp authority", "trust", "tsa", "ca.pem")
	p.put("ca.pem", server+root[:200])
	p.fetch(2, "damaged block")
	p.run(2, "damaged block", "trust", "tsa", "ca.pem")

	// What is unpinned by its digest can be pinned again from the output.
	digest := regexp.MustCompile(`(?m)^timestamp authority .*(sha256:\w+)`).FindStringSubmatch(p.run(0, "", "trust", "list"))[1]
	p.put("saved.txt", p.run(0, "^unpinned", "trust", "tsa", "--unpin", digest))
	p.run(0, "^pinned .*"+digest, "trust", "tsa", "saved.txt")
}
