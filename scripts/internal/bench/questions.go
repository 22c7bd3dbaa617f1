//go:build unix

package main

import (
	"fmt"
	"log"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// questions measures what it costs to ask about a portfolio, beside a whole check of it.
func (b bench) questions(sizes string) {
	for size := range strings.SplitSeq(sizes, ",") {
		p, ok := parsePortfolio("portfolio-" + size)
		if !ok {
			log.Panicf("%q is not AGREEMENTSxNIGHTS", size)
		}
		b.questionsOf(p)
	}
}

func (b bench) questionsOf(p portfolio) {
	dir, db := b.portfolioData(p), b.scratchArchive("questions")
	lastNight := wire.Digest{}.String()
	if p.nights > 1 {
		b.importNights(dir, db, 1, p.nights-1)
		lastNight = b.headOf(db)
	}
	b.importNights(dir, db, p.nights, p.nights)
	page := filepath.Join(b.dir, "portfolio.html")

	env := []string{"ODEXA_ARCHIVE=" + db}
	whole := b.run(dir, 0, env, "archive", "check")
	fmt.Printf("\n%-54s %9s %9s %9s\n", fmt.Sprintf("%d agreements, to night %d", p.agreements, p.nights), "processor",
		"of check", "peak MiB")
	printRow := func(name string, used usage) {
		fmt.Printf("%-54s %9.2f %9.3f %9.0f\n", name, used.cpu.Seconds(), used.cpu.Seconds()/whole.cpu.Seconds(),
			used.peakMiB)
	}
	printRow("archive check", whole)
	for _, question := range []struct {
		name string
		rest []string
	}{
		{"archive summary --by principal", nil},
		{"archive summary --by principal,client,resource,month", nil},
		{"archive copies --csv", nil},
		{"archive changes", []string{"--since", lastNight}},
		{"report", []string{"--out", page, "--force"}},
	} {
		printRow(question.name, b.run(dir, 0, env, append(strings.Fields(question.name), question.rest...)...))
	}
	fmt.Printf("the page has %s\n", humanize.Bytes(uint64(sizeOf(page))))
}
