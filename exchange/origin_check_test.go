package exchange_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// findings returns the kind and path of each, joined.
func (w *world) findings() string {
	var all []string
	for _, finding := range must(w.Site.Check(w.t.Context(), w.HTTP)).Findings {
		all = append(all, finding.Kind+" "+finding.Path)
	}
	return strings.Join(all, ", ")
}

func TestOriginCheckNamesALateUploadBeforeItVoidsAgreements(t *testing.T) {
	w := start(t, "free")
	equal(w, w.findings(), "")
	w.holdUpload()
	must(w.Site.Renew())
	w.clock.Advance(time.Hour)
	equal(w, w.findings(), "not_uploaded /odexa-service.json")
	must(w.Site.RotateKey(w.Service.ID, &w.Service.NextKey.PublicKey, 0))
	must(w.Site.Renew())
	w.clock.Advance(300 * time.Second)
	finding := must(w.Site.Check(t.Context(), w.HTTP)).Findings[0]
	equal(w, finding.Kind+": "+finding.Detail, "not_uploaded: the origin serves revision 2, and the site has 5; "+
		"revision 4 takes a right away, so upload the site, and purge any cache, by 2026-03-01T13:05:00Z")
	w.clock.Advance(time.Second)
	equal(w, w.findings(), "upload_late /odexa-service.json")
}

func TestOriginCheckComparesEveryFileAndTheClocks(t *testing.T) {
	w := start(t, "free-asset")
	equal(w, must(w.Site.Check(t.Context(), w.HTTP)).Files, 2+3+2+2)
	for _, path := range []string{
		wire.AuthorityURLPath, wire.RevisionURLPath(2), wire.PolicyURLPath, api.CurrentAssetPath(wire.URL(w.Resource)),
	} {
		w.serveInstead(path, append(bytes.ReplaceAll(w.siteFile(path), []byte("\n"), []byte("\r\n")), '\n'))
		equal(w, w.findings(), "differs "+path)
		w.serveInstead(path, nil)
		equal(w, w.findings(), "not_served "+path)
	}
	w.serveInstead(wire.PolicyURLPath, w.siteFile(wire.PolicyURLPath))
	w.ok(w.SetPolicy(w.Rule()))
	equal(w, w.findings(), "not_uploaded /odexa.json")

	for ahead, want := range map[time.Duration]string{
		time.Minute: "", 61 * time.Second: "clock /odexa-service.json", -time.Hour: "clock /odexa-service.json",
	} {
		w.dateOrigin(w.clock.Now().Add(ahead), "0")
		equal(w, w.findings(), want)
	}
	w.Origin.Intercept(nil)
	w.clock.Advance(329 * 24 * time.Hour)
	equal(w, w.findings(), "expiring /odexa-service.json, expiring /odexa.json")
	w.fails("cannot ask the origin", second(w.Site.Check(t.Context(), new(http.Client))))
}

func TestOriginCheckNamesACache(t *testing.T) {
	w := start(t, "free")
	tomorrow := "Expires: " + w.clock.Now().Add(24*time.Hour).Format(http.TimeFormat)
	for headers, isCached := range map[string]bool{
		"Age: 0": false, "Age: 12": true,
		"Cache-Control: public, max-age=600": true, "Cache-Control: max-age=0, S-Maxage=60": true,
		"Cache-Control: max-age=0, must-revalidate": false, "Cache-Control: no-cache, max-age=600": false,
		"Cache-Control: no-store\nCDN-Cache-Control: max-age=60": true, "Surrogate-Control: max-age=60": true,
		tomorrow: true, tomorrow + "\nCache-Control: max-age=0": false, "Expires: 0": false,
	} {
		w.Origin.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
			for line := range strings.SplitSeq(headers, "\n") {
				name, value, _ := strings.Cut(line, ": ")
				rw.Header().Set(name, value)
			}
			rw.Write(w.siteFile(r.URL.Path))
		})
		want := ""
		if isCached {
			want = "cached /odexa-service.json, cached /odexa.json"
		}
		if got := w.findings(); got != want {
			t.Errorf("%q gives %q", headers, got)
		}
	}
}
