//go:build unix

package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

// serviceBaseline is the last release whose service had SQLite alone.
const serviceBaseline = "f33ce01"

// contender is one build of BenchmarkReports on one kind of store.
type contender struct {
	name, binary, store string
	rates               []float64
}

// service runs BenchmarkReports on each store and at the baseline, in turns, so that all meet the same load.
func (b bench) service() {
	if os.Getenv(pgtest.ServerVariable) == "" {
		fmt.Println("\nservice: not measured; run `scripts/with-postgres scripts/bench -parts service`")
		return
	}
	current, old := filepath.Join(b.dir, "exchange.test"), filepath.Join(b.dir, "baseline.test")
	source := must(os.MkdirTemp(b.dir, "baseline-"))
	defer os.RemoveAll(source)
	show("sh", "-c", `git archive "$0" | tar -x -C "$1"`, serviceBaseline, source)
	show("go", "test", "-C", source, "-c", "-o", old, "./exchange")
	show("go", "test", "-c", "-o", current, "./exchange")
	sqlite := &contender{name: "SQLite", binary: current}
	all := []*contender{
		{name: "SQLite, at " + serviceBaseline, binary: old}, sqlite, {name: "PostgreSQL", binary: current, store: "postgres"},
	}
	if os.Getenv(pgtest.ServerVariable+"_POOLER") != "" {
		all = append(all, &contender{name: "PostgreSQL, through PgBouncer", binary: current, store: "pgbouncer"})
	}
	const rounds = 7
	for range rounds {
		for _, c := range all {
			c.run()
		}
	}
	fmt.Printf("\n%-32s %10s  %s\n", "one service, 32 agents", "reports/s", "over SQLite: median (least to most)")
	for _, c := range all {
		var ratios []float64
		for round, rate := range c.rates {
			ratios = append(ratios, rate/sqlite.rates[round])
		}
		slices.Sort(ratios)
		fmt.Printf("%-32s %10.0f  %.2f (%.2f to %.2f)\n",
			c.name, slices.Sorted(slices.Values(c.rates))[rounds/2], ratios[rounds/2], ratios[0], ratios[rounds-1])
	}
}

var reportsPerSecond = regexp.MustCompile(`([\d.]+) reports/s`)

func (c *contender) run() {
	command := exec.Command(c.binary, "-test.run=^$", "-test.bench=^BenchmarkReports$", "-test.benchtime=5000x")
	command.Env = append(os.Environ(), pgtest.StoreVariable+"="+c.store)
	output, err := command.CombinedOutput()
	rate := reportsPerSecond.FindSubmatch(output)
	if err != nil || rate == nil {
		log.Panicf("%s: %v\n%s", c.name, err, output)
	}
	c.rates = append(c.rates, must(strconv.ParseFloat(string(rate[1]), 64)))
}
