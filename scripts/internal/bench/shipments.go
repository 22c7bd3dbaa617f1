//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/trust"
)

const chainShape = "chain-%dx%d+%d"

// chain is a publisher that ships every night. Each changing agreement has 30 reports on the first
// night, and one more checkpoint on each after. Each of the others had one copy, and is at rest.
type chain struct{ changing, nights, atRest int }

func parseChain(shape string) (c chain, ok bool) {
	_, err := fmt.Sscanf(shape, chainShape, &c.changing, &c.nights, &c.atRest)
	return c, err == nil
}

// make leaves the store of each of the last two nights, and the state and archive of the night before those.
func (c chain) make(dir string) {
	ctx, path := context.Background(), func(name string) string { return filepath.Join(dir, name) }
	check(os.Setenv(cache.Variable, path("cache")))
	defer os.RemoveAll(path("cache"))
	lifetime := time.Duration(c.nights+3) * day
	provider := must(fixtures.NewProvider(ctx, dir, "storage-free", time.Now().Add(-lifetime).Truncate(time.Second)))
	agreements, held := make([]*fixtures.Agreement, 0, c.changing), make([]*fixtures.Report, 0, c.changing)
	all := c.changing + c.atRest
	for i := range all {
		a := provider.Agree(agreementID(i), fixtures.Terms{
			Use: 2 * lifetime, Retention: 2 * lifetime,
			Resource: fmt.Sprint("https://news.example/articles/", i/4), Principal: fmt.Sprint("urn:example:company-", i%4),
		})
		if i%(all/c.changing) == 0 {
			agreements, held = append(agreements, a), append(held, sendFirstNight(a))
			continue
		}
		write := a.Write("", nil)
		a.Send(a.Retrieve(), write, a.Start(write), a.End(write))
	}
	for night := 1; night <= c.nights; night++ {
		provider.Wait(day)
		for i := 0; night > 1 && i < len(agreements); i++ {
			agreements[i].Send(agreements[i].Checkpoint(held[i]))
		}
		check(provider.Save())
		if night < c.nights-1 {
			shipAndImport(ctx, dir, provider.Now())
			continue
		}
		check(os.WriteFile(path(fmt.Sprint("at-", night)), []byte(provider.Now().Format(time.RFC3339)), 0o666))
		db := must(sql.Open("sqlite", path("store.db")))
		must(db.Exec("VACUUM INTO ?", path(storeOfNight(night))))
		check(db.Close())
	}
	check(provider.Close())
	check(os.Remove(path("store.db")))
}

func storeOfNight(night int) string { return fmt.Sprintf("store-%d.db", night) }

func shipAndImport(ctx context.Context, dir string, at time.Time) {
	path := func(name string) string { return filepath.Join(dir, name) }
	options := ship.Options{Store: path("store.db"), State: path("state"), Out: path("outbox"), At: at}
	must(ship.Run(ctx, must(keyfile.Private(path("service.pem"))), options))
	db := must(archive.OpenOrCreate(ctx, path("archive.db")))
	defer db.Close()
	importInbox(ctx, db, options.Out, must(trust.Load(path("trust.json"))))
	check(os.RemoveAll(options.Out))
}

// shipped is the cost of one night.
type shipped struct {
	ship, receive, check usage
	bytes, archiveBytes  int64
}

// lastNights runs a chain's last two nights. The first of them starts with no cache.
func (b bench) lastNights(c chain) (cold, warm shipped) {
	dir := b.data(fmt.Sprintf(chainShape, c.changing, c.nights, c.atRest), firstNightReports)
	work := filepath.Join(b.dir, "chain")
	check(os.RemoveAll(work))
	check(os.Mkdir(work, 0o777))
	state, db := filepath.Join(work, "state"), filepath.Join(work, "archive.db")
	if c.nights > 2 {
		copyFile(filepath.Join(dir, "state"), state)
		copyFile(filepath.Join(dir, "archive.db"), db)
	}
	env := []string{"ODEXA_CACHE=" + filepath.Join(work, "cache"), "ODEXA_ARCHIVE=" + db}
	b.run(dir, 0, env, "import", "--allow-empty", must(os.MkdirTemp(work, "empty")))
	run := func(night int) (s shipped) {
		out, head, before := filepath.Join(work, nightFolder(night)), b.headOf(db), sizeOf(db)
		at := string(must(os.ReadFile(filepath.Join(dir, fmt.Sprint("at-", night)))))
		s.ship = b.run(dir, 0, env, "ship", "--store", storeOfNight(night), "--key", "service.pem", "--state", state,
			"--out", out, "--at", at)
		s.receive = b.run(dir, 0, env, "import", out)
		s.check = b.run(dir, 0, env, "archive", "check", "--since", head)
		s.bytes, s.archiveBytes = sizeOf(must(filepath.Glob(filepath.Join(out, "*")))...), sizeOf(db)-before
		return s
	}
	return run(c.nights - 1), run(c.nights)
}

func shipmentHeading(title string) {
	fmt.Printf("\n%-28s %7s %7s  %-21s  %-21s  %s\n", title, "sent", "stored", "ship", "import", "check --since")
	fmt.Println("for each snapshot: bytes, and processor time in ms and over the floor's; peak MiB")
}

func (s shipped) print(name string, snapshots int) {
	const sampled = 3000
	floor := floorOf(3*sampled).cpu.Seconds() / sampled
	fmt.Printf("%-28s %7d %7d", name, s.bytes/int64(snapshots), s.archiveBytes/int64(snapshots))
	for _, u := range []usage{s.ship, s.receive, s.check} {
		each := u.cpu.Seconds() / float64(snapshots)
		fmt.Printf("  %6.2f %6.1fx %6.0f", 1000*each, each/floor, u.peakMiB)
	}
	fmt.Println()
}

// shipments measures what a night costs as its agreements grow old.
func (b bench) shipments() {
	const agreements, rounds = 1500, 3
	shipmentHeading(fmt.Sprint(agreements, " agreements"))
	for range rounds {
		first, second := b.lastNights(chain{agreements, 2, 0})
		cold, warm := b.lastNights(chain{agreements, 290, 0})
		first.print("night 1", agreements)
		second.print("night 2", agreements)
		cold.print("night 289, with no cache", agreements)
		warm.print("night 290", agreements)
	}
}

// publisher measures a whole publisher, most of whose agreements are at rest.
func (b bench) publisher() {
	const changing, atRest = 10_000, 90_000
	_, alone := b.lastNights(chain{changing, 2, 0})
	first, second := b.lastNights(chain{changing, 2, atRest})
	shipmentHeading("100,000 agreements")
	first.print("night 1", changing+atRest)
	second.print("night 2, 90,000 at rest", changing)
	alone.print("night 2, without those", changing)
	fmt.Printf("one at rest adds %.3f ms to ship\n", 1000*(second.ship.cpu-alone.ship.cpu).Seconds()/atRest)
}
