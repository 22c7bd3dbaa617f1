package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
)

// layoutProbe shows a page in a frame, and adds to the title each cell and chart label that is cut off.
const layoutProbe = `<iframe src="%[1]s" width="%[2]d" height="900" onload="
	const page = this.contentDocument, cut = [];
	const beyond = (part, right) => part.getBoundingClientRect().right > right + 0.5;
	const cells = [...page.querySelectorAll('td')], labels = [...page.querySelectorAll('.chart svg text')];
	cut.push(...cells.filter(cell => beyond(cell, page.documentElement.clientWidth)));
	cut.push(...labels.filter(label => beyond(label, label.closest('svg').getBoundingClientRect().right)));
	document.title += '(%[1]s at %[2]d px: ' + cells.length + ' cells; cut off: [' + cut.map(p => p.textContent) + '])';
"></iframe>`

func TestNoPageCutsOffAColumnOrALabel(t *testing.T) {
	const day, copies = 24 * time.Hour, 24
	d := newDesk(t, "chromium")
	p, err := fixtures.NewProvider(t.Context(), d.dir, "storage-free", time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC))
	d.must(err)
	a := p.Agree("many", fixtures.Terms{Access: 90 * day, Use: 200 * day})
	var writes []*fixtures.Report
	for range copies {
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
		writes = append(writes, write)
	}
	p.Wait(120*day + 59*time.Minute + time.Second) // which takes many words to say
	for _, write := range writes {
		a.Send(a.End(write))
	}
	d.must(p.Export("many", filepath.Join(d.dir, "b.zst")))
	d.must(p.Close())
	d.run(0, "", "import", "b.zst", "--archive", "a.db")
	d.run(0, "", "report", "b.zst", "--out", "report.html")
	d.run(0, "", "report", "--archive", "a.db", "--out", "portfolio.html")

	report := d.get("report.html")
	if got := strings.Count(report, "<td>deadline 8 Mar 2025"); got != copies {
		t.Errorf("%d of %d late copies have their deadline in a table", got, copies)
	}
	if !strings.Contains(report, "<h1>Agreement many with urn:example:search</h1>") {
		t.Error("the heading does not name the company")
	}

	server := httptest.NewServer(http.FileServer(http.Dir(d.dir)))
	defer server.Close()
	var probes string
	for _, page := range []string{"report.html", "portfolio.html"} {
		for _, width := range []int{390, 980} {
			probes += fmt.Sprintf(layoutProbe, page, width)
		}
	}
	d.put("probe.html", probes)
	title := d.titleInChromium(server.URL + "/probe.html")
	if !regexp.MustCompile(`^(\(\S+ at \d+ px: [1-9]\d* cells; cut off: \[\]\)){4}$`).MatchString(title) {
		t.Error(title)
	}
}

// titleInChromium returns a page's title once it has loaded.
func (d *desk) titleInChromium(url string) string {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + d.TempDir(), "--dump-dom",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // without which it does not start as root
	}
	page, err := d.command("chromium", append(args, url)...).Output()
	d.must(err)
	_, title, _ := strings.Cut(string(page), "<title>")
	title, _, _ = strings.Cut(title, "</title>")
	return title
}
