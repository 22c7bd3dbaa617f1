package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A large bundle's heap is mostly one index without pointers, which is cheap to
	// mark, so collecting early costs little time and saves much memory.
	leastGrowthPercent = 20
	// Many agreements make a heap of pointers. It needs room in step with what there
	// is to mark, or each agreement would cost more than the one before.
	roomPerByteToMark = 12
	// No such room is given past this size, where memory matters more than time.
	roomyHeapBytes = 160 << 20

	ballastBytes = 64 << 20
)

// ballast is never touched, so it takes no memory. It spaces collections out
// while the heap is small.
//
//lint:ignore U1000 being reachable is its whole job
var ballast []byte

func tuneCollector() {
	ballast = make([]byte, ballastBytes)
	retuneCollector(struct{}{})
}

// retuneCollector runs again after each collection.
func retuneCollector(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live := int64(samples[0].Value.Uint64())
	toMark := int64(samples[1].Value.Uint64())
	debug.SetGCPercent(growthPercent(max(live-ballastBytes, 0), toMark))
	// An object without a pointer might share its memory with one that lives on.
	runtime.AddCleanup(new(*byte), retuneCollector, struct{}{})
}

// growthPercent takes the size of the heap without the ballast.
func growthPercent(heapBytes, bytesToMark int64) int {
	room := min(roomPerByteToMark*bytesToMark, roomyHeapBytes-heapBytes)
	return max(leastGrowthPercent, int(100*room/(heapBytes+ballastBytes)))
}
