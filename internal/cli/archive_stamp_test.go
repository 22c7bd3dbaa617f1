package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
)

var snapshotID = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

// putKeptTooLong exports a breach on 10 March 2026, and its agreement again twenty days later.
func (d *desk) putKeptTooLong() {
	const day = 24 * time.Hour
	provider, err := fixtures.NewProvider(d.Context(), d.dir, "storage-free", time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	d.must(err)
	agreement := provider.Agree("one", fixtures.Terms{Use: 60 * day})
	write := agreement.Write("", nil)
	agreement.Send(write, agreement.Start(write))
	provider.Wait(9 * day)
	agreement.Send(agreement.End(write))
	d.must(provider.Export("one", filepath.Join(d.dir, "before.odexa.tar.zst")))
	provider.Wait(20 * day)
	agreement.Send(agreement.Retrieve())
	d.must(provider.Export("one", filepath.Join(d.dir, "after.odexa.tar.zst")))
	d.must(provider.Close())
}

func TestABreachInTheArchiveSurvivesAReportedTheft(t *testing.T) {
	d := newDesk(t)
	d.putKeptTooLong()
	d.env = append(d.env, "ODEXA_ARCHIVE=a.db")
	authority := d.newAuthority("tsa")
	url := d.serveAuthority(authority)

	d.run(0, "", "import", "before.odexa.tar.zst")
	d.run(2, "pins no timestamp authority", "archive", "stamp", "--tsa", url)
	d.put("unpinned.json", d.get("trust.json"))
	d.run(0, "", "trust", "tsa", "tsa.pem")
	d.run(2, "there is no archive|is empty", "archive", "stamp", "--tsa", url, "--archive", "absent.db")
	authority.SetTime(time.Date(2026, 3, 9, 0, 0, 0, 0, time.UTC))
	d.run(2, "one of the two clocks is wrong; nothing was stamped", "archive", "stamp", "--tsa", url)
	authority.SetTime(time.Date(2026, 3, 11, 0, 0, 0, 0, time.UTC))
	d.run(0, "^stamped 1 snapshot at 2026-03-11T00:00:00Z by tsa", "archive", "stamp", "--tsa", url)
	d.run(0, "^nothing to stamp", "archive", "stamp", "--tsa", url)
	d.run(0, "", "import", "after.odexa.tar.zst")

	d.run(0, "1 of 2 snapshots, at 2026-03-11T00:00:00Z, by tsa", "archive", "check")
	d.run(0, "passed over the stamps of 1 snapshot", "archive", "check", "--trust", "unpinned.json")

	trusted := d.get("trust.json")
	revoke := []string{"trust", "revoke", "service.pem", "--since", "2026-03-20T00:00:00Z"}
	d.run(0, "1 of 2 snapshots would fall; of 1 agreement, 1 would fall back .* and 0 would have none", append(revoke, "--dry-run")...)
	d.run(0, `"snapshots_falling":2,.*"agreements_falling":1`, "trust", "revoke", "service.pem", "--dry-run", "--json")
	d.run(2, "--archive goes with --dry-run", append(revoke, "--archive", "other.db")...)
	if d.get("trust.json") != trusted {
		t.Fatal("a dry run changed the trust file")
	}
	d.run(0, "", revoke...)

	d.run(0, `"retention":"exceeded".*"trust":"trusted","stamped_at":"2026-03-11T00:00:00Z","refused":1`, "archive", "summary", "--json")
	d.run(0, "counts by its snapshot of 2026-03-10", "archive", "summary")
	d.run(1, `(?s)"status":"sound".*"stamped_by":"tsa".*"status":"untrusted"`, "archive", "check", "--json")
	first := snapshotID.FindString(d.run(0, "", "archive", "list", "--json"))
	d.run(0, "(?s)tsa.*exceeded|exceeded.*tsa", "metrics", "--snapshot", first)
	d.run(0, "", "archive", "export", first, "--out", "proof.odexa.tar.zst")
	d.run(0, "does not pin the authority", "archive", "export", first, "--out", "other.odexa.tar.zst", "--trust", "unpinned.json")
	d.run(0, "stamped", "verify", "proof.odexa.tar.zst")
	d.must(os.Remove(filepath.Join(d.dir, "proof.odexa.tar.zst.ers")))
	d.run(1, "", "verify", "proof.odexa.tar.zst")
}

func TestARenewedStampOutlivesItsAuthoritysKey(t *testing.T) {
	d := newDesk(t)
	d.putKeptTooLong()
	d.env = append(d.env, "ODEXA_ARCHIVE=a.db")
	first, second := d.newAuthority("first"), d.newAuthority("second")
	first.SetTime(time.Date(2026, 3, 11, 0, 0, 0, 0, time.UTC))
	second.SetTime(time.Date(2026, 3, 12, 0, 0, 0, 0, time.UTC))
	renew := []string{"archive", "stamp", "--renew", "--tsa", d.serveAuthority(second)}
	d.run(0, "", "trust", "tsa", "first.pem")
	d.run(0, "", "import", "before.odexa.tar.zst")
	d.run(0, "^nothing to renew", renew...)
	d.run(0, "", "archive", "stamp", "--tsa", d.serveAuthority(first))
	d.run(2, "is signed by second, which is not trusted", renew...)
	d.run(0, "", "trust", "tsa", "second.pem")
	d.run(0, "", "trust", "revoke", "service.pem", "--since", "2026-03-20T00:00:00Z")

	theft := []string{"trust", "tsa", "first.pem", "--since", "2026-03-15T00:00:00Z"}
	d.run(0, "1 of 1 snapshot would fall.*; 1 snapshot would lose the date", append(theft, "--dry-run")...)
	d.run(0, "^renewed 1 chain of timestamps at 2026-03-12T00:00:00Z by second", renew...)
	d.run(0, "0 of 1 snapshot would fall.*have none left\n", append(theft, "--dry-run")...)
	d.run(0, "0 of 1 snapshot would fall.*; 1 snapshot would lose the date",
		"trust", "tsa", "first.pem", "--since", "2026-03-12T00:00:00Z", "--dry-run")
	d.run(0, "", theft...)

	d.run(0, "added 1 renewal", "archive", "copy", "--to", "b.db")
	d.env = append(d.env, "ODEXA_ARCHIVE=b.db")
	d.run(0, "renewed: the stamps of 1 snapshot, at 2026-03-12T00:00:00Z, by second", "archive", "check")
	id := snapshotID.FindString(d.run(0, `"trust":"trusted","stamped_at":"2026-03-11T00:00:00Z"`, "archive", "list", "--json"))
	d.run(0, "renewed at 2026-03-12T00:00:00Z by second", "archive", "export", id, "--out", "proof.odexa.tar.zst")
	d.run(0, "renewed 12 Mar 2026 .* by second", "verify", "proof.odexa.tar.zst")
	d.run(0, "", "archive", "pack", "--principal", "urn:example:search", "--out", "pack")
	d.run(0, `"renewed_by":"second"`, "verify", "pack", "--trust", "pack/trust.json", "--json")
	d.run(0, `"renewed":1,"left":0,"renewed_at":"2026-03-12T00:00:00Z"`, append(renew, "--json")...)
}
