package cli

import (
	"runtime/debug"
)

// ballast is never touched, so it takes no memory. It spaces collections out
// while the heap is small.
//
//lint:ignore U1000 being reachable is its whole job
var ballast []byte

func tuneCollector() {
	ballast = make([]byte, 64<<20)
	debug.SetGCPercent(20)
}
