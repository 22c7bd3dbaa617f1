//go:build unix

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

// serviceBaseline is the last release whose service had SQLite alone.
const serviceBaseline = "f33ce01"

// serviceReports is how many one run sends.
const serviceReports = 5000

// contender is one build of BenchmarkReports on one kind of store.
type contender struct {
	name, binary, store string
	rates               []float64
	// These add up all its runs, with their set-up.
	ownCPU time.Duration
	server serverWork
}

// service runs BenchmarkReports on each store and at the baseline, in turns, so that all meet the same load.
func (b bench) service(rounds int) {
	if os.Getenv(pgtest.ServerVariable) == "" {
		fmt.Println("\nservice: not measured; run `scripts/with-postgres scripts/bench -parts service`")
		return
	}
	current := filepath.Join(b.dir, "exchange.test")
	show("go", "test", "-c", "-o", current, "./exchange")
	sqlite := &contender{name: "SQLite", binary: current}
	all := []*contender{
		{name: "SQLite, at " + serviceBaseline, binary: b.baselineTests()}, sqlite,
		{name: "PostgreSQL", binary: current, store: "postgres"},
	}
	if os.Getenv(pgtest.ServerVariable+"_POOLER") != "" {
		all = append(all, &contender{name: "PostgreSQL, through PgBouncer", binary: current, store: "pgbouncer"})
	}
	server := must(pgx.Connect(context.Background(), os.Getenv(pgtest.ServerVariable)))
	defer server.Close(context.Background())
	for round := range rounds {
		for _, c := range all {
			c.run(server)
			fmt.Printf("%s: %.0f reports/s\n", c.name, c.rates[round])
		}
	}
	fmt.Printf("\n%-32s %10s  %-22s %s\n", "one service, 32 agents", "reports/s", "over SQLite (range)", "a report costs")
	for _, c := range all {
		var ratios []float64
		for round, rate := range c.rates {
			ratios = append(ratios, rate/sqlite.rates[round])
		}
		slices.Sort(ratios)
		fmt.Printf("%-32s %10.0f  %.2f (%.2f to %.2f)    ",
			c.name, slices.Sorted(slices.Values(c.rates))[rounds/2], ratios[rounds/2], ratios[0], ratios[rounds-1])
		reports := int64(rounds) * serviceReports
		fmt.Printf("the benchmark %d µs of CPU", c.ownCPU.Microseconds()/reports)
		if c.store == "postgres" { // a pooler's sessions outlast the run
			fmt.Printf("; the server %d µs, and %d bytes of WAL",
				c.server.cpu.Microseconds()/reports, c.server.wal/reports)
		}
		fmt.Println()
	}
}

// baselineTests builds the exchange's tests as they were at the baseline, unless the folder has them.
func (b bench) baselineTests() string {
	binary := filepath.Join(b.dir, "baseline.test")
	if _, err := os.Stat(binary); err != nil {
		source := must(os.MkdirTemp(b.dir, "baseline-"))
		defer os.RemoveAll(source)
		show("sh", "-c", `git archive "$0" | tar -x -C "$1"`, serviceBaseline, source)
		show("go", "test", "-C", source, "-c", "-o", binary, "./exchange")
	}
	return binary
}

// serverWork is what PostgreSQL has spent.
type serverWork struct {
	cpu time.Duration // of its sessions that have ended, which only Linux tells
	wal int64
}

func serverWorkOf(server *pgx.Conn) (work serverWork) {
	// Fields 16 and 17 are the times of a process's children, in hundredths of a second.
	const query = `SELECT (pg_current_wal_lsn() - '0/0')::bigint, coalesce(stat[16]::bigint + stat[17]::bigint, 0)
		FROM split_part(pg_read_file('postmaster.pid'), E'\n', 1) pid,
		string_to_array(pg_read_file('/proc/' || pid || '/stat', 0, 4096, true), ' ') stat`
	var hundredths int64
	check(server.QueryRow(context.Background(), query).Scan(&work.wal, &hundredths))
	work.cpu = time.Duration(hundredths) * 10 * time.Millisecond
	return work
}

var reportsPerSecond = regexp.MustCompile(`([\d.]+) reports/s`)

func (c *contender) run(server *pgx.Conn) {
	before := serverWorkOf(server)
	command := exec.Command(c.binary, "-test.run=^$", "-test.bench=^BenchmarkReports$",
		fmt.Sprintf("-test.benchtime=%dx", serviceReports))
	command.Env = append(os.Environ(), pgtest.StoreVariable+"="+c.store)
	output, err := command.CombinedOutput()
	rate := reportsPerSecond.FindSubmatch(output)
	if err != nil || rate == nil {
		log.Panicf("%s: %v\n%s", c.name, err, output)
	}
	c.rates = append(c.rates, must(strconv.ParseFloat(string(rate[1]), 64)))
	after := serverWorkOf(server)
	c.ownCPU += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	c.server.cpu += after.cpu - before.cpu
	c.server.wal += after.wal - before.wal
}
