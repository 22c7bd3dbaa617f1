//go:build unix

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
)

// step is a command, which may need the files that those before it leave.
type step struct{ name, rest string }

var steps = []step{
	{"build", "--store store.db --key service.pem --agreement main --out built.zst --force"},
	{"verify", "built.zst"},
	{"metrics", "built.zst --json"},
	{"import", "built.zst --archive archive.db"},
	{"archive check", "--archive archive.db"},
	{"report", "built.zst --out report.html --force"},
	{"verify --previous", bundleFile + " built.zst"},
}

func (b bench) take(s step, dir string) usage {
	if s.name == "import" {
		check(os.RemoveAll(filepath.Join(dir, "archive.db")))
	}
	return b.run(dir, 0, nil, strings.Fields(s.name+" "+s.rest)...)
}

func (b bench) scale(sizes string) {
	for size := range strings.SplitSeq(sizes, ",") {
		reports := must(strconv.Atoi(size))
		dir := b.data("ordinary", reports)
		base := floor(reports)
		heading(humanize.Comma(int64(reports))+" reports", base)
		for _, s := range steps {
			b.take(s, dir).print(s.name, base)
		}
		fmt.Println("bundle size:", humanize.IBytes(uint64(sizeOf(filepath.Join(dir, "built.zst")))))
	}
}

func (b bench) small() {
	dir := b.data("ordinary", 10)
	wall := func(args ...string) time.Duration {
		return median(101, func() time.Duration { return b.run(dir, 0, nil, args...).wall })
	}
	fmt.Printf("\nmedian of 101 runs: --version %s, verify of ten reports %s\n",
		wall("--version"), wall("verify", bundleFile))
	dir = b.data("agreements", 10_000)
	check(os.RemoveAll(filepath.Join(dir, "outbox")))
	heading("1,000 agreements of ten reports", 0)
	b.run(dir, 0, nil,
		strings.Fields("build --store store.db --key service.pem --all --out outbox")...).print("build --all", 0)
	b.run(dir, 0, nil, "verify", "outbox").print("verify", 0)
}

func (b bench) shapes() {
	const reports = 100_000
	names := []string{"children", "checkpoints", "ends", "children-first", "revisions", "silent-decades"}
	for _, name := range names {
		b.data(name, reports)
	}
	base := floor(reports)
	heading("metrics of 100,000 reports, by shape", base)
	for _, name := range names {
		b.run(b.data(name, reports), 0, nil, "metrics", "--json", bundleFile).print(name, base)
	}
}

func (b bench) limits() {
	dir := b.data("limits", 10)
	heading("verify, refusing", 0)
	for _, name := range slices.Sorted(maps.Keys(forge.OverLimit)) {
		b.run(dir, 1, nil, "verify", name).print(name, 0)
	}
	b.run(dir, 0, []string{"GOMAXPROCS=64"}, "verify", fullSegmentsFile).print("(passing) 24 x 64 MiB, GOMAXPROCS=64", 0)
}
