package cmdutil

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// barDelay is how long work may go on in silence before a bar appears.
const barDelay = time.Second

// meter shows a progress bar on a terminal, and keeps it out of other output's way.
type meter struct {
	terminal io.Writer
	now      func() time.Time

	mu          sync.Mutex
	found, done int64
	quietSince  time.Time
	bar         *progressbar.ProgressBar // nil while none is shown
}

// newMeter returns nil unless stderr is a terminal.
func newMeter(stderr io.Writer) *meter {
	if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return &meter{terminal: stderr, now: time.Now, quietSince: time.Now()}
}

// report is a progress.Func.
func (m *meter) report(found, done int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.found += found
	m.done += done
	if m.done >= m.found { // the next piece of work starts from nothing
		m.found, m.done = 0, 0
		m.erase()
		return
	}
	if done == 0 || m.now().Sub(m.quietSince) < barDelay {
		return
	}
	if m.bar == nil {
		// The library's estimate would credit the first second's work to no time at all.
		m.bar = progressbar.NewOptions64(m.found, progressbar.OptionSetWriter(m.terminal),
			progressbar.OptionSetDescription("checking"),
			progressbar.OptionSetWidth(30), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionThrottle(100*time.Millisecond))
	} else if m.bar.GetMax64() != m.found {
		m.bar.ChangeMax64(m.found)
	}
	m.bar.Set64(m.done) // a bar that cannot be drawn is no reason to stop
}

func (m *meter) erase() {
	if m.bar != nil {
		m.bar.Clear()
		m.bar = nil
	}
}

// beside returns a writer to w that first takes the bar off the screen.
func (m *meter) beside(w io.Writer) io.Writer { return besideMeter{m, w} }

type besideMeter struct {
	*meter
	w io.Writer
}

func (b besideMeter) Write(data []byte) (int, error) {
	b.mu.Lock()
	b.erase()
	b.quietSince = b.now()
	b.mu.Unlock() // a pipe that is full must not hold up the work
	return b.w.Write(data)
}

// stop leaves the terminal clean after work that ended early.
func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.erase()
}
