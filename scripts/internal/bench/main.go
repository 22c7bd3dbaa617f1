//go:build unix

// Command bench measures whole processes of odexa-evidence on bundles that it
// makes with package fixtures, beside the floor: the time that crypto/ecdsa
// alone needs for as many signatures on all cores.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

func main() {
	log.SetFlags(0)
	sizes := flag.String("reports", "100000,1000000", "the sizes for the part `scale`")
	parts := flag.String("parts",
		"shipments,publisher,scale,growth,small,postgres,night,shapes,limits,archive,many,library,audit,bucket,"+
			"exchange,service,custody,crawl",
		"what to measure")
	portfolios := flag.String("portfolios", "5000x5,1000x30", "the agreements and nights for the part `bucket`")
	agreements := flag.Int("agreements", 5000, "the larger of the two sizes for the parts `many` and `library`")
	audited := flag.Int("audited", 20000, "the agreements for the part `audit`")
	rounds := flag.Int("rounds", 3, "how often the part `bucket` imports the last night, and `service` runs each store")
	dir := flag.String("dir", "", "keep the generated data in this folder, and reuse it (a million reports take 5 GB)")
	shape := flag.String("make", "", "only make this shape, of -reports reports, in -dir")
	flag.Parse()
	if *shape != "" {
		makeShape(*shape, must(strconv.Atoi(*sizes)), *dir)
		return
	}

	b := bench{dir: *dir}
	if b.dir == "" {
		b.dir = must(os.MkdirTemp("", "odexa-bench-"))
		defer os.RemoveAll(b.dir)
	}
	b.dir = must(filepath.Abs(b.dir))
	b.binary = filepath.Join(b.dir, "odexa-evidence")
	show("go", "build", "-o", b.binary, ".")
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	known := map[string]func(){
		"scale": func() { b.scale(*sizes) }, "growth": b.growth, "small": b.small, "postgres": b.postgres,
		"shipments": b.shipments, "publisher": b.publisher,
		"night": b.night, "shapes": b.shapes, "limits": b.limits, "archive": b.archive,
		"many": func() { b.many(*agreements) }, "library": func() { b.library(*agreements) },
		"bucket": func() { b.bucket(*portfolios, *rounds) }, "crawl": b.crawl, "page": b.page,
		"exchange": func() { goBenchmark("./exchange", "(Reports|SlowSigner)", "10000x") },
		"service":  func() { b.service(*rounds) },
		"custody": func() {
			goBenchmark("./exchange/custody", "StoreAndRelease", "500x")
			goBenchmark("./exchange/custody", "Open", "10x")
		},
	}
	known["audit"] = func() { b.audit(*audited) }
	for part := range strings.SplitSeq(*parts, ",") {
		if known[part] == nil {
			log.Panicf("there is no part %q", part)
		}
		known[part]()
	}
}

func goBenchmark(pkg, name, rounds string) {
	fmt.Println()
	show("go", "test", "-run", "^$", "-bench", "^Benchmark"+name+"$", "-benchtime", rounds, "-timeout", "1h", pkg)
}

func show(name string, args ...string) {
	command := exec.Command(name, args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	check(command.Run())
}

// check panics, rather than exits, so that the data is still removed.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
