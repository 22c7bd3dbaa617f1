//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// minSpan is long enough for the host's short slow spells to even out.
const minSpan = 5 * time.Second

// sideBySide repeats a large and a small run at the same time, so that the host's
// slow spells count for both. It returns their mean processor times and highest peaks.
func sideBySide(large, small func() usage) (largeMean, smallMean usage) {
	start := time.Now()
	finished := make(chan usage, 1)
	go func() { finished <- meanUntil(large, func() bool { return time.Since(start) > minSpan }) }()
	smallMean = meanUntil(small, func() bool { return len(finished) > 0 })
	return <-finished, smallMean
}

func meanUntil(run func() usage, enough func() bool) usage {
	var total usage
	for runs := 1; ; runs++ {
		used := run()
		total.cpu += used.cpu
		total.peakMiB = max(total.peakMiB, used.peakMiB)
		if enough() {
			total.cpu /= time.Duration(runs)
			return total
		}
	}
}

func growthHeading(title string, few, many int64) {
	fmt.Printf("\n%-36s %9s %9s %9s %9s\n", title+": processor seconds", humanize.Comma(few), humanize.Comma(many),
		"growth", "peak MiB")
}

func printGrowth(name string, large, small usage) {
	few, many := small.cpu.Seconds(), large.cpu.Seconds()
	fmt.Printf("%-36s %9.2f %9.2f %9.1f", name, few, many, many/few)
	if large.peakMiB > 0 {
		fmt.Printf(" %9.0f", large.peakMiB)
	}
	fmt.Println()
}

// growth measures how the work on one bundle grows with its reports.
func (b bench) growth() {
	const few, many = 100_000, 1_000_000
	smallData, largeData := b.data("ordinary", few), b.data("ordinary", many)
	growthHeading("reports", few, many)
	for _, s := range steps[:4] {
		large, small := sideBySide(func() usage { return b.take(s, largeData) },
			func() usage { return b.take(s, smallData) })
		printGrowth(s.name, large, small)
	}
}
