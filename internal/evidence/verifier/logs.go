package verifier

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

// maxInFlight bounds the segment bytes that are read but not yet indexed. It
// admits one segment of the largest size, or forty of the usual.
const maxInFlight = wire.MaxSegmentBytes * 3 / 2

// minLineBytes is less than any line that holds an admission or a signed record.
const minLineBytes = 64

// logState is how far one log has been taken in.
type logState struct {
	listed, taken int // segments
	room          int // for at least as many sound lines as the listed segments can hold
	previous      wire.Time
	// lossy says that a line could not be read, so that a record which seems to
	// be absent may be that line.
	lossy bool
}

// logs checks the five logs in two stages. A segment is parsed and its
// signatures checked on any core; the rules that span lines then run in order.
type logs struct {
	*run
	established bool // otherwise segments are only compared with the manifest
	state       [wire.Outside]logState
	reusable    map[wire.Place]*checkedLines
	spare       atomic.Pointer[[]byte] // the buffer of a segment that is done with

	assets        []assetLinks
	assetVersions map[[2]wire.ID]bool
	assetMissing  bool
	tip           *rules.Tip // nil after an intake that could not be read
	unnamedReport bool       // a line had neither a sound report nor a sound intake
}

func (r *run) newLogs(established bool) *logs {
	l := &logs{run: r, established: established, assetVersions: map[[2]wire.ID]bool{}, tip: &rules.Tip{}}
	for _, listed := range r.facts.Manifest.Members {
		state := &l.state[wire.PlaceOf(listed.Path).Section]
		state.listed++
		state.room += min(wire.SegmentLines, int(listed.Bytes)/minLineBytes)
	}
	if established {
		r.facts.Assets = map[wire.Digest]*claims.Asset{}
		r.facts.Admissions = claims.NewAdmissions(l.state[wire.Admissions].room)
		r.facts.Reports = claims.NewIndex(l.state[wire.Reports].room)
		l.reusable = r.reusableLines()
	}
	return l
}

// borrow avoids holding a second large buffer until the collector next runs.
func (l *logs) borrow(size int) []byte {
	if spare := l.spare.Swap(nil); spare != nil && size <= cap(*spare) && cap(*spare) <= 2*size {
		return (*spare)[:size]
	}
	return make([]byte, size, size+size/16)
}

func (l *logs) giveBack(data []byte) { l.spare.Store(&data) }

// complete reports whether every line of a log has been read and taken in.
func (l *logs) complete(log wire.Section) bool {
	return l.state[log].taken == l.state[log].listed && !l.state[log].lossy
}

func (l *logs) whole() bool {
	return !slices.ContainsFunc(wire.Logs, func(log wire.Section) bool { return !l.complete(log) })
}

func (l *logs) read(ctx context.Context) error {
	report := progress.Of(ctx)
	for _, listed := range l.facts.Manifest.Members {
		if wire.PlaceOf(listed.Path).Section.IsLog() {
			report(int64(listed.Bytes), 0)
		}
	}
	return parallel.Ordered(ctx, maxInFlight, func(_ context.Context, queue *parallel.Queue) error {
		for {
			e, err := l.inventory.next()
			if err == io.EOF {
				return nil
			}
			if err != nil {
				return err
			}
			s := &segment{logs: l, entry: e}
			merge := func() error {
				s.merge()
				report(0, int64(e.Bytes))
				return l.stopIfFull()
			}
			check := func() func() error {
				s.check()
				return merge
			}
			if err := queue.Add(int64(e.Bytes), func() (parallel.Task, error) { return check, s.read() }); err != nil {
				return err
			}
		}
	})
}

// checkTime compares a line's time with the receipt, the snapshot and the line before.
func (l *logs) checkTime(log wire.Section, position int, at wire.Time) {
	state := &l.state[log]
	l.addAtPosition(log, position, l.facts.Agreement.CheckLogTime(log, at, state.previous))
	l.addAtPosition(log, position, l.checkNotAfterSnapshot(at))
	state.previous = at
}

// finish runs the rules that need every log.
func (l *logs) finish() {
	l.facts.NewestRecordAt = l.facts.Agreement.Receipt.Body.IssuedAt
	for _, state := range l.state {
		l.facts.NewestRecordAt = max(l.facts.NewestRecordAt, state.previous)
	}
	l.finishAssets()
	reports := l.state[wire.Reports]
	if reports.taken < reports.listed || l.unnamedReport {
		return
	}
	l.facts.Reports.Close()
	defer l.facts.Reports.Trim()
	if l.Unsigned != nil {
		return
	}
	for position, faults := range l.facts.Reports.ClosureFaults() {
		l.addAtPosition(wire.Reports, position, faults)
		if l.stopIfFull() != nil {
			return
		}
	}
}
