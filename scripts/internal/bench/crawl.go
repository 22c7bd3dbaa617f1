//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
)

const crawlPages = 2000

// site is an exchange in this process, with the commands of a crawler that works in dir.
type site struct {
	*loopback.Deployment
	dir                     string
	identity, collect, keep []string
}

func (b bench) startSite(pages int) *site {
	serving.SpareCollector() // as `serve` and `gateway run` do
	dir := must(os.MkdirTemp(b.dir, "crawl-"))
	d := must(loopback.Start(context.Background(), filepath.Join(dir, "exchange"),
		loopback.Options{Profile: wire.Profile{Storage: true}, Delegated: true}))
	d.Protect(d.Service.Guard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, r.URL.Path+strings.Repeat(".", 4096))
	}))
	s := &site{Deployment: d, dir: dir}
	s.list(pages)
	check(os.Mkdir(filepath.Join(dir, "crawl"), 0o700))
	s.identity = []string{"--credential", d.Service.Agent.CredentialFile, "--key", d.Service.Agent.KeyFile, "--ca", d.TLS.CA}
	s.collect = slices.Concat(strings.Fields("agent collect crawl --urls urls.txt --action retrieve --action "+
		"store --purpose search --access 1h --use 30d --terms-digest"),
		[]string{wire.DigestOf([]byte(loopback.Terms)).String()}, s.identity)
	s.keep = slices.Concat([]string{"custody", "run", "crawl"}, s.identity)
	return s
}

func (s *site) list(pages int) {
	var urls strings.Builder
	for page := range pages {
		fmt.Fprintf(&urls, "/articles/%d.html\n", page)
	}
	check(os.WriteFile(filepath.Join(s.dir, "urls.txt"), []byte(urls.String()), 0o600))
}

// stop leaves the files, since ext4 without a journal makes files slowly for minutes after many were deleted.
func (s *site) stop() { check(s.Close()) }

// workspaceBytes adds up the sizes of the workspace's files.
func (s *site) workspaceBytes() (total int64) {
	check(filepath.Walk(filepath.Join(s.dir, "crawl"), func(_ string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	}))
	return total
}

// revisions measures what each page after the first costs, with a short history of the origin and with a long one. One
// job at a time shares no request with another, so the counts are steady. They leave out the gateway's report.
func (b bench) revisions() {
	const pages, least = 50, 2 // an origin's second revision is the first that appoints a service
	fmt.Printf("\n%-44s %9s %9s\n", "a page, with --jobs 1", "requests", "bytes")
	for _, revisions := range []int{least, 52} {
		s := b.startSite(1)
		for range revisions - least {
			must(s.Site.Renew())
		}
		collect := func() (requests, bytes int64) {
			b.run(s.dir, 0, nil, slices.Concat(s.collect, []string{"--jobs", "1"})...)
			requests = s.Origin.Requests() + s.Provider.Requests()
			return requests, s.workspaceBytes()
		}
		requestsBefore, bytesBefore := collect()
		s.list(1 + pages)
		requests, bytes := collect()
		fmt.Printf("%-44s %9.1f %9d\n", fmt.Sprintf("at %d revisions", revisions),
			float64(requests-requestsBefore)/pages, (bytes-bytesBefore)/pages)
		s.stop()
	}
}

// collectPages measures a page's CPU time. The origin, gateway and service are in this process, and the agent's
// commands in their own.
func (b bench) collectPages(s *site) (collecting, keeping usage) {
	stop := b.start(s.dir, s.keep...)
	before := ownCPU()
	collecting = b.run(s.dir, 0, nil, s.collect...)
	check(s.Service.Drain(context.Background()))
	servers, keeping := ownCPU()-before, stop()
	fmt.Printf("\n%-44s %9s\n", fmt.Sprintf("collecting %d pages", crawlPages), "CPU ms a page")
	perPage := func(name string, cpu time.Duration) { fmt.Printf("%-44s %9.1f\n", name, cpu.Seconds()*1000/crawlPages) }
	perPage("agent collect", collecting.cpu)
	perPage("custody run, beside it", keeping.cpu)
	perPage("origin, gateway and service", servers)
	perPage("all", collecting.cpu+keeping.cpu+servers)
	return collecting, keeping
}

// page is the start of crawl, which is quick: what one page costs.
func (b bench) page() {
	s := b.startSite(crawlPages)
	defer s.stop()
	b.collectPages(s)
	b.revisions()
}

// crawl also measures what it costs to hold the pages.
func (b bench) crawl() {
	s := b.startSite(crawlPages)
	defer s.stop()
	dir, identity, collect, keep := s.dir, s.identity, s.collect, s.keep
	collecting, keeping := b.collectPages(s)
	b.revisions()

	// Both runs pay for reading the workspace, so their difference is the idle cost.
	hold := func(period time.Duration) usage {
		stop := b.start(dir, keep...)
		time.Sleep(period)
		return stop()
	}
	short, long := hold(20*time.Second), hold(110*time.Second)
	heading(fmt.Sprintf("holding %d pages", crawlPages), 0)
	collecting.print("agent collect", 0)
	b.run(dir, 0, nil, collect...).print("agent collect, with nothing to do", 0)
	b.run(dir, 0, nil, slices.Concat([]string{"custody", "status", "crawl"}, identity)...).print("custody status", 0)
	keeping.print("custody run, beside collect", 0)
	long.print("custody run, from its start", 0)
	fmt.Printf("custody run, idle: %.2f%% of a core\n", 100*(long.cpu-short.cpu).Seconds()/(long.wall-short.wall).Seconds())
}

// start measures a command that runs until it is interrupted.
func (b bench) start(dir string, args ...string) (stop func() usage) {
	command := exec.Command(b.binary, args...)
	var stderr strings.Builder
	command.Dir, command.Stderr = dir, &stderr
	began := time.Now()
	check(command.Start())
	return func() usage {
		check(command.Process.Signal(os.Interrupt))
		if err := command.Wait(); err != nil || strings.Contains(stderr.String(), "level=ERROR") {
			log.Panicf("%v: %v\n%s", args, err, &stderr)
		}
		return usageOf(command.ProcessState, time.Since(began))
	}
}
