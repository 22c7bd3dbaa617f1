package parallel

import (
	"runtime"
	"sync"
)

// sideBySide bounds the bytes of the small jobs that run at once.
const sideBySide = 32 << 20

// Turns lets small jobs run side by side, and large ones only one at a time. A large
// one fills the cores by itself, so memory stays that of one. The zero value is ready.
type Turns struct{ large sync.Mutex }

// Start begins a job whose size is not yet known. The job calls take before it reads
// more bytes, which waits once the job has proved large, and done at its end.
func (t *Turns) Start() (take func(bytes int64), done func()) {
	left, isLarge := sideBySide/int64(runtime.GOMAXPROCS(0)), false
	take = func(bytes int64) {
		left -= bytes
		if left < 0 && !isLarge {
			t.large.Lock()
			isLarge = true
		}
	}
	return take, func() {
		if isLarge {
			t.large.Unlock()
		}
	}
}
