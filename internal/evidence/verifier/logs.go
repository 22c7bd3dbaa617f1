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

// logState is how far one log has been taken in.
type logState struct {
	listed, taken int // segments
	previous      wire.Time
	// lossy says that a line could not be read, so that a record which seems to
	// be absent may be that line.
	lossy bool
}

// logs checks the five logs in two stages. A segment is parsed and its
// signatures checked on any core; the rules that span lines then run in order.
type logs struct {
	*run
	established bool // otherwise segments are only held against the manifest
	state       [wire.Outside]logState
	reusable    []*claims.Segment
	spare       atomic.Pointer[[]byte] // the buffer of a segment that is done with

	assets        []assetLinks
	assetVersions map[[2]wire.ID]bool
	assetMissing  bool
	tip           *rules.Tip // nil after an intake that could not be read
	unnamedReport bool       // a line had neither a sound report nor a sound intake
}

func (r *run) newLogs(established bool) *logs {
	l := &logs{run: r, established: established, assetVersions: map[[2]wire.ID]bool{}, tip: &rules.Tip{}}
	var reportFiles []wire.Listed
	for _, listed := range r.facts.Manifest.Members {
		section := wire.PlaceOf(listed.Path).Section
		if l.state[section].listed++; section == wire.Reports {
			reportFiles = append(reportFiles, listed)
		}
	}
	if established {
		r.facts.Assets = map[wire.Digest]*claims.Asset{}
		r.facts.Admissions = claims.NewAdmissions(l.state[wire.Admissions].listed * wire.SegmentLines)
		r.facts.Reports = claims.NewIndex(len(reportFiles) * wire.SegmentLines)
		l.reusable = r.reusableSegments(reportFiles)
	}
	return l
}

// reusableSegments returns the leading segments of the earlier snapshot whose
// first stage would give the same result now. That stage depends on the
// agreement, the parties and the chain from the cited revision on; under the
// same anchors, a revision that both bundles hold has the same successors.
func (r *run) reusableSegments(files []wire.Listed) []*claims.Segment {
	earlier := r.Earlier
	if earlier == nil || earlier.Anchors != r.Anchors || earlier.Agreement.Receipt.Digest != r.facts.Agreement.Receipt.Digest ||
		earlier.Agreement.Profile != r.facts.Agreement.Profile || !r.facts.Parties.Includes(earlier.Parties) ||
		slices.ContainsFunc(earlier.Manifest.Members, func(listed wire.Listed) bool {
			return wire.PlaceOf(listed.Path).Section == wire.AuthoritySection && !r.bundled[listed.Digest]
		}) {
		return nil
	}
	segments := earlier.Reports.Segments
	for i, segment := range segments {
		if i == len(files) || segment.File != files[i] || segment.Len() < wire.SegmentLines && i+1 < len(files) {
			return segments[:i]
		}
	}
	return segments
}

// borrow avoids holding a second large buffer until the collector next runs.
func (l *logs) borrow(size int) []byte {
	if spare := l.spare.Swap(nil); spare != nil && size <= cap(*spare) && cap(*spare) <= 2*size {
		return (*spare)[:size]
	}
	return make([]byte, size, size+size/16)
}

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
			err = queue.Add(int64(e.Bytes), func() (parallel.Task, error) {
				s := &segment{logs: l, entry: e}
				check, err := s.prepare()
				return func() func() error {
					takeIn := check()
					return func() error {
						l.takeIn(s, takeIn)
						report(0, int64(e.Bytes))
						return l.stopIfFull()
					}
				}, err
			})
			if err != nil {
				return err
			}
		}
	})
}

// takeIn runs a segment's second stage. After a segment is lost, lines have no
// sure neighbours or positions, and the rest of that log gets the first stage only.
func (l *logs) takeIn(s *segment, secondStage func()) {
	l.add(s.faults)
	if secondStage == nil {
		return
	}
	if state := &l.state[s.place.Section]; s.place.Number == state.taken+1 {
		secondStage()
		state.taken++
		for kid, count := range s.withdrawn {
			l.facts.Withdrawn[kid] += count
		}
	}
}

// checkTime holds a line's time against the receipt, the snapshot and the line before.
func (l *logs) checkTime(log wire.Section, position int, at wire.Time) {
	state := &l.state[log]
	l.addAtPosition(log, position, l.facts.Agreement.CheckLogTime(log, at, state.previous))
	l.addAtPosition(log, position, l.checkNotAfterSnapshot(at))
	state.previous = at
}

// finish runs the rules that need every log.
func (l *logs) finish() {
	l.finishAssets()
	reports := l.state[wire.Reports]
	if reports.taken < reports.listed || l.unnamedReport {
		return
	}
	l.facts.Reports.Close()
	if l.Unsigned != nil {
		return
	}
	for position, faults := range l.facts.Reports.ClosureFaults() {
		if l.addAtPosition(wire.Reports, position, faults); l.stopIfFull() != nil {
			return
		}
	}
}
