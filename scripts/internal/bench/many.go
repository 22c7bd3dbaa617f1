//go:build unix

package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var stamping = step{"archive stamp", "--tsa AUTHORITY --trust STAMPING"}

// nightlyCommands are run in this order on an archive of the first four nights, all stamped.
var nightlyCommands = []step{
	{"verify", "NIGHT"},
	{"import", "NIGHT"},
	stamping,
	{"archive check --since", "HEAD --max-age 87600h"},
	// A tenth of 2,000 agreements, chosen by hash, can be far from 200.
	{"archive check --part", "1/2"},
	{"archive check", ""},
	{"archive list", ""},
	{"archive summary", ""},
	{"archive conflicts", ""},
	{"archive head", ""},
	{"archive copy", "--to COPY"},
}

// many measures how each command grows with the number of agreements. Small runs
// follow each other beside the large one, so that the host's slow spells count for both.
func (b bench) many() {
	small := b.beforeLastNight(portfolio{agreements: 2000, nights: 5})
	defer small.authority.Close()
	large := b.beforeLastNight(portfolio{agreements: 20000, nights: 5})
	defer large.authority.Close()
	requestsBefore := large.authority.Requests()

	fmt.Printf("\n%-28s %9s %9s %9s %9s %12s\n", "night 5: processor seconds", "2,000", "20,000", "growth", "peak MiB", "bytes added")
	for _, command := range nightlyCommands {
		sizeBefore := sizeOf(large.db)
		finished := make(chan usage, 1)
		go func() { finished <- large.take(command) }()
		few := small.repeat(command, func() bool { return len(finished) > 0 }).Seconds()
		largeRun := <-finished
		lots := largeRun.cpu.Seconds()
		fmt.Printf("%-28s %9.2f %9.2f %9.1f %9.0f %12d\n", command.name, few, lots, lots/few, largeRun.peakMiB, sizeOf(large.db)-sizeBefore)
	}
	fmt.Printf("the large archive has %s; requests to its timestamp authority: %d\n", humanize.Bytes(uint64(sizeOf(large.db))), large.authority.Requests()-requestsBefore)
}

// nightlyJob is an archive that waits for a portfolio's last night.
type nightlyJob struct {
	bench
	data, db, head, night string
	authority             timestampServer
}

func (b bench) beforeLastNight(p portfolio) nightlyJob {
	job := nightlyJob{bench: b, data: b.portfolioData(p), night: nightFolder(p.nights)}
	job.db = b.scratchArchive(fmt.Sprint("many-", p.agreements))
	b.importNights(job.data, job.db, 1, p.nights-1)
	job.head = b.headOf(job.db)
	job.authority = startAuthority(job.data)
	job.take(stamping)
	return job
}

func (j nightlyJob) take(command step) usage {
	values := strings.NewReplacer("NIGHT", j.night, "HEAD", j.head, "COPY", j.scratchArchive("copy-of-"+filepath.Base(j.db)),
		"AUTHORITY", j.authority.URL, "STAMPING", j.authority.trustFile)
	args := strings.Fields(command.name + " " + values.Replace(command.rest))
	return j.run(j.data, 0, []string{"ODEXA_ARCHIVE=" + j.db}, args...)
}

// repeat returns the mean processor time of runs that each start from the same archive.
func (j nightlyJob) repeat(command step, enough func() bool) time.Duration {
	before := j.scratchArchive("before")
	copyFile(j.db, before)
	var total time.Duration
	for runs := 1; ; runs++ {
		total += j.take(command).cpu
		if enough() {
			return total / time.Duration(runs)
		}
		copyFile(before, j.db)
	}
}
