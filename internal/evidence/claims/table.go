package claims

import (
	"hash/maphash"
	"iter"
	"math/bits"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// table finds positions by an id that is stored elsewhere. At a million reports
// it takes 8 MiB, where a map from strings takes ten times that.
type table struct {
	seed  maphash.Seed // random, so that a sender cannot choose colliding ids
	slots []int32      // position + 1; 0 is empty
}

// newTable never grows: capacity must bound the number of adds.
func newTable(capacity int) table {
	return table{maphash.MakeSeed(), make([]int32, 1<<bits.Len(uint(capacity+capacity/2)))}
}

func (t table) home(id wire.ID) int {
	return int(maphash.String(t.seed, string(id)) & uint64(len(t.slots)-1))
}

func (t table) add(id wire.ID, position int) {
	slot := t.home(id)
	for t.slots[slot] != 0 {
		slot = (slot + 1) & (len(t.slots) - 1)
	}
	t.slots[slot] = int32(position + 1)
}

// candidates yields every position added under id, and perhaps others.
func (t table) candidates(id wire.ID) iter.Seq[int] {
	return func(yield func(int) bool) {
		for slot := t.home(id); t.slots[slot] != 0 && yield(int(t.slots[slot]-1)); {
			slot = (slot + 1) & (len(t.slots) - 1)
		}
	}
}
