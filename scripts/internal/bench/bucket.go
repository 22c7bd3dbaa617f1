//go:build unix

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// bucket imports the same nights into a file and into MinIO.
func (b bench) bucket(portfolios string, rounds int) {
	if !s3test.HasMinIO() {
		fmt.Println("\nbucket: not measured; run `scripts/with-minio scripts/bench -parts bucket`")
		return
	}
	for size := range strings.SplitSeq(portfolios, ",") {
		var p portfolio
		must(fmt.Sscanf(size, "%dx%d", &p.agreements, &p.nights))
		run := bucketRun{bench: b, data: b.portfolioData(p), work: must(os.MkdirTemp(b.dir, "bucket-"))}
		run.measure(p, rounds)
		check(os.RemoveAll(run.work))
	}
}

type bucketRun struct {
	bench
	data, work string
}

// traffic is a command's usage, with what went through the proxy in front of MinIO.
type traffic struct {
	usage
	requests, down, up int64
}

func (t traffic) print(name string) {
	fmt.Printf("%-32s %8.2f %8.2f %9.0f %9d %9.1f %9.1f\n", name, t.wall.Seconds(), t.cpu.Seconds(), t.peakMiB,
		t.requests, float64(t.down)/1e6, float64(t.up)/1e6)
}

func (r bucketRun) onFile(args ...string) traffic {
	return traffic{usage: r.run(r.data, 0, nil, append(args, "--archive", filepath.Join(r.work, "a.db"))...)}
}

// onBucket keeps the cache folder only if it is told to.
func (r bucketRun) onBucket(bucket *s3test.Bucket, cached bool, args ...string) traffic {
	cache := filepath.Join(r.work, "cache")
	if !cached {
		check(os.RemoveAll(cache))
	}
	used := r.run(r.data, 0, append(s3test.Env(), "ODEXA_CACHE="+cache), append(args, "--archive", bucket.URL())...)
	return traffic{used, bucket.Requests.Swap(0), bucket.Downloaded.Swap(0), bucket.Uploaded.Swap(0)}
}

func (r bucketRun) measure(p portfolio, roundCount int) {
	before := s3test.New(s3test.Plain)
	for night := 1; night < p.nights; night++ {
		r.onBucket(before, true, "import", nightFolder(night))
	}
	file := filepath.Join(r.work, "before.db")
	r.onBucket(before, true, "archive", "copy", "--to", file)

	// The three take turns, so that they meet the same load on the machine.
	type round struct{ file, cached, cold traffic }
	var rounds []round
	var after *s3test.Bucket
	tonight := []string{"import", nightFolder(p.nights)}
	for range roundCount {
		var next round
		copyFile(file, filepath.Join(r.work, "a.db"))
		next.file = r.onFile(tonight...)
		after = before.Clone()
		r.onBucket(after, false, "archive", "head")
		next.cached = r.onBucket(after, true, tonight...)
		after = before.Clone()
		next.cold = r.onBucket(after, false, tonight...)
		rounds = append(rounds, next)
	}
	median := func(of func(round) traffic) traffic {
		slices.SortFunc(rounds, func(a, b round) int { return cmp.Compare(of(a).wall, of(b).wall) })
		return of(rounds[len(rounds)/2])
	}
	onFile := median(func(r round) traffic { return r.file })
	cached := median(func(r round) traffic { return r.cached })
	cold := median(func(r round) traffic { return r.cold })

	title := fmt.Sprintf("night %d of %d agreements", p.nights, p.agreements)
	fmt.Printf("\n%-32s %8s %8s %9s %9s %9s %9s\n", title, "seconds", "CPU", "peak MiB", "requests", "MB down", "MB up")
	onFile.print("import, file")
	cached.print("import, bucket with a cache")
	cold.print("import, bucket without")
	r.onBucket(after, true, "archive", "summary").print("summary with a cache")
	r.onBucket(after, false, "archive", "summary").print("summary without")
	if covered := r.checkPart(after, "1/2") + r.checkPart(after, "2/2"); covered != p.agreements*p.nights {
		log.Panicf("the two parts verified %d snapshots", covered)
	}
	fmt.Printf("over the file, with a cache: %.2f, CPU %.2f; without: %.2f, CPU %.2f; the night added %d objects\n",
		cached.wall.Seconds()/onFile.wall.Seconds(), cached.cpu.Seconds()/onFile.cpu.Seconds(),
		cold.wall.Seconds()/onFile.wall.Seconds(), cold.cpu.Seconds()/onFile.cpu.Seconds(),
		len(after.Keys(""))-len(before.Keys("")))
}

// checkPart returns the number of snapshots verified.
func (r bucketRun) checkPart(bucket *s3test.Bucket, part string) (verified int) {
	output := must(os.Create(filepath.Join(r.work, "check.jsonl")))
	defer output.Close()
	r.stdout = output
	used := r.onBucket(bucket, false, "archive", "check", "--part", part, "--json")
	must(output.Seek(0, io.SeekStart))
	for lines := bufio.NewScanner(output); lines.Scan(); {
		verified += strings.Count(lines.Text(), `"status":"sound"`)
	}
	used.print(fmt.Sprintf("check --part %s, %d snapshots", part, verified))
	return verified
}
