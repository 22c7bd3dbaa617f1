//go:build unix

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// nightlyCommands are run in this order on an archive of the first four nights.
var nightlyCommands = []step{
	{"verify", "NIGHT"},
	{"import", "NIGHT"},
	{"archive stamp", "--tsa AUTHORITY --trust STAMPING"},
	{"archive check --since", "HEAD --max-age 87600h"},
	{"archive check --part", "1/10"},
	{"archive check", ""},
	{"archive list", ""},
	{"archive summary", ""},
	{"archive conflicts", ""},
	{"archive head", ""},
	{"archive copy", "--to COPY"},
}

// many measures how each command grows with the number of agreements. The large
// run lies amid ten small ones, so that the host's slow spells count for both.
func (b bench) many() {
	const smallRuns = 10
	small := b.beforeLastNight(portfolio{agreements: 2000, nights: 5})
	defer small.authority.Close()
	large := b.beforeLastNight(portfolio{agreements: 20000, nights: 5})
	defer large.authority.Close()

	fmt.Printf("\n%-28s %9s %9s %9s %9s %12s\n", "night 5: processor seconds", "2,000", "20,000", "growth", "peak MiB", "bytes added")
	for _, command := range nightlyCommands {
		smallBefore, largeSize := b.scratchArchive("before"), sizeOf(large.db)
		copyFile(small.db, smallBefore)
		var smallTotal time.Duration
		var largeRun usage
		for run := range smallRuns {
			copyFile(smallBefore, small.db)
			smallTotal += small.take(command).cpu
			if run == smallRuns/2-1 {
				largeRun = large.take(command)
			}
		}
		few, lots := smallTotal.Seconds()/smallRuns, largeRun.cpu.Seconds()
		fmt.Printf("%-28s %9.2f %9.2f %9.1f %9.0f %12d\n", command.name, few, lots, lots/few, largeRun.peakMiB, sizeOf(large.db)-largeSize)
	}
	fmt.Printf("the large archive has %s; requests to its timestamp authority: %d\n", humanize.Bytes(uint64(sizeOf(large.db))), large.authority.Requests())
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
	return job
}

func (j nightlyJob) take(command step) usage {
	values := strings.NewReplacer("NIGHT", j.night, "HEAD", j.head, "COPY", j.scratchArchive("copy"),
		"AUTHORITY", j.authority.URL, "STAMPING", j.authority.trustFile)
	args := strings.Fields(command.name + " " + values.Replace(command.rest))
	return j.run(j.data, 0, []string{"ODEXA_ARCHIVE=" + j.db}, args...)
}
