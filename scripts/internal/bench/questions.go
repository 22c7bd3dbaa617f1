//go:build unix

package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

// questions measures what it costs to ask about a portfolio, beside a whole check of it.
func (b bench) questions() {
	p := portfolio{agreements: 20000, nights: 5}
	dir, db := b.portfolioData(p), b.scratchArchive("questions")
	b.importNights(dir, db, 1, p.nights-1)
	lastNight := b.headOf(db)
	b.importNights(dir, db, p.nights, p.nights)
	page := filepath.Join(b.dir, "portfolio.html")

	env := []string{"ODEXA_ARCHIVE=" + db}
	whole := b.run(dir, 0, env, "archive", "check")
	fmt.Printf("\n%-44s %9s %9s %9s\n", "20,000 agreements, 5 nights", "processor", "of check", "peak MiB")
	printRow := func(name string, used usage) {
		fmt.Printf("%-44s %9.2f %9.3f %9.0f\n", name, used.cpu.Seconds(), used.cpu.Seconds()/whole.cpu.Seconds(), used.peakMiB)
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
