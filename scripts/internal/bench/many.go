//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

// nightlyCommand is a step whose words in capitals are replaced by a [nightlyJob]'s values.
type nightlyCommand struct {
	title, line string
	writes      bool // to the archive
}

const manyNights = 5

const stampLine = "archive stamp --tsa AUTHORITY --trust STAMPING"

// nightlyCommands are run in this order on an archive of the first four nights.
var nightlyCommands = []nightlyCommand{
	{"archive stamp, of four nights", stampLine, true},
	{"build --all", "build --store store.db --key service.pem --all --out SCRATCH", false},
	{"verify", "verify NIGHT", false},
	{"import", "import NIGHT", true},
	{"archive stamp, of the fifth", stampLine, true},
	{"archive check --since", "archive check --since HEAD --max-age 87600h", false},
	// A tenth of a few agreements, chosen by hash, can be far from a tenth.
	{"archive check --part", "archive check --part 1/2", false},
	{"archive check", "archive check", false},
	{"archive list", "archive list", false},
	{"archive summary", "archive summary", false},
	{"archive summary --by", "archive summary --by principal,client,resource,month", false},
	{"archive conflicts", "archive conflicts", false},
	{"archive copies", "archive copies", false},
	{"archive changes", "archive changes --since HEAD", false},
	{"report", "report --out SCRATCH", false},
	{"archive cases", "archive cases", false},
	{"archive export, of one snapshot", "archive export SNAPSHOT --out SCRATCH", false},
	{"archive pack, of all", "archive pack --principal urn:example:search --out SCRATCH", false},
	{"archive head", "archive head", false},
	{"archive copy", "archive copy --to SCRATCH", false},
}

// many measures how each command grows with the number of agreements.
func (b bench) many(many int) {
	few := many / 10
	smallJob := b.beforeLastNight(portfolio{few, manyNights})
	defer smallJob.authority.Close()
	largeJob := b.beforeLastNight(portfolio{many, manyNights})
	defer largeJob.authority.Close()

	growthHeading("agreements", int64(few), int64(many))
	for _, command := range nightlyCommands {
		sizeBefore := sizeOf(largeJob.db)
		large, small := sideBySide(largeJob.runner(command), smallJob.runner(command))
		printGrowth(command.title, large, small)
		if command.writes {
			size := sizeOf(largeJob.db)
			fmt.Printf("  adds %s bytes to the large archive, which then has %s\n",
				humanize.Comma(size-sizeBefore), humanize.Bytes(uint64(size)))
		}
	}
}

// nightlyJob is an archive that waits for a portfolio's last night.
type nightlyJob struct {
	bench
	folder, db, head, night, trustFile string
	snapshot                           string // the first
	authority                          *httptest.Server
}

func (b bench) beforeLastNight(p portfolio) nightlyJob {
	job := nightlyJob{bench: b, folder: b.portfolioData(p), night: nightFolder(p.nights)}
	job.db = b.scratchArchive(fmt.Sprint("many-", p.agreements))
	b.importNights(job.folder, job.db, 1, p.nights-1)
	job.head = b.headOf(job.db)
	job.snapshot = firstSnapshot(job.folder)
	job.authority, job.trustFile = startAuthority(job.folder)
	return job
}

// runner returns a function that runs the command, each time on the archive as it is now.
func (j nightlyJob) runner(command nightlyCommand) func() usage {
	before := j.scratchArchive("before-" + filepath.Base(j.db))
	if command.writes {
		copyFile(j.db, before)
	}
	scratch := j.db + ".scratch"
	values := strings.NewReplacer("NIGHT", j.night, "HEAD", j.head, "SCRATCH", filepath.Join(scratch, "out"),
		"SNAPSHOT", j.snapshot,
		"AUTHORITY", j.authority.URL, "STAMPING", j.trustFile)
	return func() usage {
		if command.writes {
			copyFile(before, j.db)
		}
		check(os.RemoveAll(scratch))
		check(os.Mkdir(scratch, 0o777))
		j.warm(command)
		return j.run(j.folder, 0, []string{"ODEXA_ARCHIVE=" + j.db}, strings.Fields(values.Replace(command.line))...)
	}
}

// warm reads what the command will. Otherwise only the small runs, which repeat,
// would find their files in the system's cache.
func (j nightlyJob) warm(command nightlyCommand) {
	paths := []string{j.db}
	if strings.Contains(command.line, "NIGHT") {
		paths = append(paths, must(filepath.Glob(filepath.Join(j.folder, j.night, "*")))...)
	}
	for _, path := range paths {
		file := must(os.Open(path))
		must(io.Copy(io.Discard, file))
		check(file.Close())
	}
}
