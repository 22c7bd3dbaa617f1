//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/ship"
)

const (
	auditedShape  = "audited-%d"
	auditedNights = 2
)

// makeAudited ships a [portfolio] for some nights, each to its own folder. One agreement in twenty
// has a late report, and one in twenty keeps its copies too long.
func makeAudited(agreements int, dir string) {
	ctx, path := context.Background(), func(name string) string { return filepath.Join(dir, name) }
	check(os.Setenv(cache.Variable, path("cache")))
	defer os.RemoveAll(path("cache"))
	const lifetime = (auditedNights + 1) * day
	provider := must(fixtures.NewProvider(ctx, dir, "storage-free", time.Now().Add(-lifetime).Truncate(time.Second)))
	all, held := make([]*fixtures.Agreement, agreements), make([]*fixtures.Report, agreements)
	late := map[int]*fixtures.Report{}
	for i := range all {
		terms := fixtures.Terms{Use: 2 * lifetime, Retention: 2 * lifetime, Principal: fmt.Sprint("urn:example:company-", i%4)}
		if i%20 == 0 {
			terms.Retention = day
		}
		all[i] = provider.Agree(agreementID(i), terms)
		held[i] = sendFirstNight(all[i])
		if i%20 == 1 {
			late[i] = all[i].Retrieve()
		}
	}
	for night := 1; night <= auditedNights; night++ {
		provider.Wait(day)
		for i, a := range all {
			a.Send(a.Checkpoint(held[i]))
			if night == 1 && late[i] != nil {
				a.Send(late[i])
			}
		}
		check(provider.Save())
		options := ship.Options{Store: path("store.db"), State: path("state"), Out: path(nightFolder(night)), At: provider.Now()}
		must(ship.Run(ctx, must(keyfile.Private(path("service.pem"))), options))
	}
	check(provider.Close())
	check(os.Remove(path("store.db")))
}

// audit measures the last night beside its import, and the list of cases beside a whole check.
func (b bench) audit(agreements int) {
	dir := b.data(fmt.Sprintf(auditedShape, agreements), firstNightReports)
	authority, trustFile := startAuthority(dir)
	defer authority.Close()
	kept, work := filepath.Join(b.dir, "audit-kept"), filepath.Join(b.dir, "audit")
	run := func(exit int, args ...string) usage {
		env := []string{"ODEXA_TRUST=" + trustFile, "ODEXA_ARCHIVE=archive.db", "ODEXA_CACHE=cache"}
		return b.run(work, exit, env, args...)
	}
	night := func(number int) usage {
		return run(3, "audit", "--inbox", filepath.Join(dir, nightFolder(number)), "--state", "state",
			"--tsa", authority.URL, "--max-age", "72h", "--rota", "0")
	}
	replace := func(to, from string) {
		check(os.RemoveAll(to))
		check(exec.Command("cp", "-R", from, to).Run())
	}
	check(os.RemoveAll(work))
	check(os.MkdirAll(filepath.Join(work, "state"), 0o777))
	run(0, "import", filepath.Join(dir, nightFolder(1)))
	check(os.WriteFile(filepath.Join(work, "state", "head.txt"), []byte(b.headOf(filepath.Join(work, "archive.db"))), 0o666))
	for number := 1; number < auditedNights; number++ { // with that head, the first only stamps
		night(number)
	}
	replace(kept, work)

	fmt.Printf("\n%d agreements, night %d: processor time\n", agreements, auditedNights)
	show := func(name string, u, base usage) {
		fmt.Printf("%-28s %7.2f s %6.2fx %6.0f MiB\n", name, u.cpu.Seconds(), u.cpu.Seconds()/base.cpu.Seconds(), u.peakMiB)
	}
	imported := run(0, "import", filepath.Join(dir, nightFolder(auditedNights)))
	show("import", imported, imported)
	replace(work, kept)
	show("audit --rota 0", night(auditedNights), imported)
	whole := run(0, "archive", "check")
	show("archive check", whole, whole)
	show("archive cases", run(0, "archive", "cases"), whole)
	show("archive cases --max-age", run(0, "archive", "cases", "--max-age", "72h"), whole)
}
