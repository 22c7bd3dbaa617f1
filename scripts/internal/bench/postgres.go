//go:build unix

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

// postgres exports the same rows from both databases, in turns, so that both
// meet the same load. It goes by wall time, which includes the server's work.
func (b bench) postgres() {
	if os.Getenv(pgtest.ServerVariable) == "" {
		fmt.Println("\npostgres: not measured; run `scripts/with-postgres scripts/bench -parts postgres`")
		return
	}
	dir := b.data("agreements", 10_000)
	database := must(pgtest.Copy(context.Background(), filepath.Join(dir, "store.db")))
	defer func() { check(database.Drop()) }()
	buildAll := func(store string) usage {
		check(os.RemoveAll(filepath.Join(dir, "outbox")))
		return b.run(dir, 0, nil, "build", "--store", store, "--key", "service.pem", "--all", "--out", "outbox")
	}
	type round struct{ sqlite, postgres usage }
	ratio := func(r round) float64 { return r.postgres.wall.Seconds() / r.sqlite.wall.Seconds() }
	var rounds []round
	for range 5 {
		rounds = append(rounds, round{buildAll("store.db"), buildAll(database.URL.String())})
	}
	slices.SortFunc(rounds, func(a, b round) int { return cmp.Compare(ratio(a), ratio(b)) })
	median := rounds[len(rounds)/2]
	heading("build --all, 1,000 agreements of ten reports", 0)
	median.sqlite.print("SQLite", 0)
	median.postgres.print("PostgreSQL", 0)
	fmt.Printf("PostgreSQL over SQLite: %.2f (median of five; %.2f to %.2f)\n",
		ratio(median), ratio(rounds[0]), ratio(rounds[len(rounds)-1]))
}
