//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

// archive measures what a night costs as an archive grows old.
func (b bench) archive() {
	b.ageing(portfolio{agreements: 100, nights: 30}, 30)
	b.ageing(portfolio{agreements: 1, nights: 1000}, 30, 1000)
}

// scratchArchive returns the path of an archive that does not exist yet.
func (b bench) scratchArchive(name string) string {
	path := filepath.Join(b.dir, name+".db")
	check(os.RemoveAll(path))
	return path
}

func (b bench) importNights(dir, db string, first, last int) usage {
	args := []string{"import", "--archive", db}
	for night := first; night <= last; night++ {
		args = append(args, nightFolder(night))
	}
	return b.run(dir, 0, nil, args...)
}

// ageing stops at some nights to measure.
func (b bench) ageing(p portfolio, stops ...int) {
	// A file grows by whole pages, so one snapshot's share is a mean over some nights.
	const window = 20
	dir, db := b.portfolioData(p), b.scratchArchive("ageing")
	fmt.Printf("\n%d agreements, %d nights\n", p.agreements, p.nights)
	imported := 0
	for _, stop := range stops {
		b.importNights(dir, db, imported+1, stop-window)
		before := sizeOf(db)
		b.importNights(dir, db, stop-window+1, stop-1)
		ratio := b.importOverVerify(dir, db, stop)
		b.importNights(dir, db, stop, stop)
		imported = stop
		each := (sizeOf(db) - before) / int64(window*p.agreements)
		fmt.Printf("night %d: %d bytes a snapshot; import takes %.2f times the processor time of verify\n",
			stop, each, ratio)
	}
	newest := sizeOf(must(filepath.Glob(filepath.Join(dir, nightFolder(p.nights), "*")))...)
	fmt.Printf("the archive has %s, %.1f times the newest bundles\n", humanize.Bytes(uint64(sizeOf(db))),
		float64(sizeOf(db))/float64(newest))
	fmt.Println("processor time over the floor's, median of 3:")
	b.compareCPU(3, p.distinctSignatures(), dir, "archive", "check", "--archive", db)
}

// importOverVerify gives the median of five pairs of runs, and leaves db as it is.
func (b bench) importOverVerify(dir, db string, night int) float64 {
	return median(5, func() float64 {
		trial := b.scratchArchive("trial")
		copyFile(db, trial)
		verifying := b.run(dir, 0, nil, "verify", nightFolder(night))
		return b.importNights(dir, trial, night, night).cpu.Seconds() / verifying.cpu.Seconds()
	})
}

func copyFile(from, to string) {
	source := must(os.Open(from))
	defer source.Close()
	target := must(os.Create(to))
	must(io.Copy(target, source))
	check(target.Close())
}

func (b bench) headOf(db string) string {
	return strings.TrimSpace(string(must(exec.Command(b.binary, "archive", "head", "--archive", db).Output())))
}

func sizeOf(paths ...string) (total int64) {
	for _, path := range paths {
		total += must(os.Stat(path)).Size()
	}
	return total
}
