package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Room is how much may be allocated between two collections.
const (
	leastRoomBytes = 16 << 20
	// A large bundle's heap is mostly one index without pointers, which is cheap to
	// mark, so collecting early costs little time and saves much memory.
	heapBytesPerRoomByte = 16
	// Many agreements make a heap of pointers. It needs room in step with what there
	// is to mark, or each agreement would cost more than the one before.
	roomPerByteToMark = 10
	// Past this size, memory matters more than time, and the room is half of what there is to mark.
	roomyHeapBytes = 144 << 20

	ballastBytes = 64 << 20
)

// ballast is never touched, so it takes no memory. The runtime takes the room as a
// share of the heap, and the ballast keeps that share steady while the heap is small.
//
//lint:ignore U1000 being reachable is its whole job
var ballast []byte

func tuneCollector() {
	ballast = make([]byte, ballastBytes)
	retuneCollector(leastRoomBytes / roomPerByteToMark)
}

// retuneCollector runs again some time after each collection.
func retuneCollector(toMarkBefore uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	withBallast := max(samples[0].Value.Uint64(), ballastBytes)
	toMark := steadied(samples[1].Value.Uint64(), toMarkBefore)
	room := roomFor(withBallast-ballastBytes, toMark)
	debug.SetGCPercent(int(100 * room / withBallast))
	// An object without a pointer might share its memory with one that lives on.
	runtime.AddCleanup(new(*byte), retuneCollector, toMark)
}

// steadied believes a rise only slowly. A reading also counts the garbage made
// since the collection, so more room would give higher readings, and those more room.
func steadied(reading, before uint64) uint64 {
	const leastRise = 64 << 10
	return min(reading, before+max(before/8, leastRise))
}

func roomFor(heapBytes, bytesToMark uint64) uint64 {
	spare := roomyHeapBytes - min(heapBytes, roomyHeapBytes)
	forPointers := max(min(roomPerByteToMark*bytesToMark, spare), bytesToMark/2)
	return max(leastRoomBytes, heapBytes/heapBytesPerRoomByte, forPointers)
}
