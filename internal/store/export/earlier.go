package export

import (
	"bytes"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// maxAddedRows bounds the rows that are held to go on from an earlier snapshot.
const maxAddedRows = 8 * wire.SegmentLines

// earlier is a snapshot whose rows need not be read again. A nil one has none.
type earlier struct {
	reach verifier.Reach
	logs  map[wire.Section]*earlierLog // those that it has rows of, but for the assets
}

type earlierLog struct {
	files []wire.Listed
	end   verifier.End
	added []tables.Row // since
}

func (l *earlierLog) lines() int { return (len(l.files)-1)*wire.SegmentLines + l.end.Lines }

// goOnFrom finds the rows that were added since a snapshot. It returns nil if that takes reading
// them all, as it does when the store no longer ends a log as the snapshot did.
func (s *Snapshot) goOnFrom(state *verifier.State) (*earlier, error) {
	reach, isWhole := state.Reach()
	if !isWhole {
		return nil, nil
	}
	e := &earlier{reach: reach, logs: map[wire.Section]*earlierLog{}}
	for _, listed := range state.Files() {
		log := wire.PlaceOf(listed.Path).Section
		if !log.IsLog() || log == wire.Assets {
			continue
		}
		if !e.has(log) {
			end, _ := state.End(log)
			e.logs[log] = &earlierLog{end: end}
		}
		e.logs[log].files = append(e.logs[log].files, listed)
	}
	for log, old := range e.logs {
		if found, err := s.findAdded(log, old); !found || err != nil {
			return nil, err
		}
	}
	return e, nil
}

// findAdded reads a log backwards, up to the last row that the earlier snapshot has.
func (s *Snapshot) findAdded(log wire.Section, old *earlierLog) (found bool, err error) {
	isLastOld := func(row tables.Row) bool {
		line := tables.AppendLine([]byte("\n"), log, row)
		return bytes.HasSuffix(old.end.Tail, line) || bytes.HasSuffix(line, old.end.Tail)
	}
	tail, limit := s.tails[log], tables.TailRows
	place := slices.IndexFunc(tail, isLastOld)
	for place < 0 && len(tail) == limit && limit < maxAddedRows {
		limit *= 4
		if tail, err = s.reader.Tail(log, s.row.ID, limit); err != nil {
			return false, err
		}
		place = slices.IndexFunc(tail, isLastOld)
	}
	if place < 0 {
		return false, nil
	}
	old.added = tail[place+1:]
	if tables.IsChained(log) {
		return true, nil
	}
	rows := len(tail)
	if rows == limit {
		rows, err = s.reader.Count(log, s.row.ID)
	}
	return rows == old.lines()+len(old.added), err
}

func (e *earlier) has(log wire.Section) bool { return e != nil && e.logs[log] != nil }

// segments returns those that the snapshot has of a log.
func (e *earlier) segments(log wire.Section) (segments []*segment) {
	if !e.has(log) {
		return nil
	}
	for _, listed := range e.logs[log].files {
		before := verifier.End{File: listed, Lines: wire.SegmentLines}
		segments = append(segments, &segment{log: log, path: listed.Path, before: before})
	}
	segments[len(segments)-1].before = e.logs[log].end
	return segments
}

// addTo adds what the snapshot's rows name.
func (e *earlier) addTo(all *reach) {
	if e == nil {
		return
	}
	maps.Copy(all.authority, e.reach.Authority)
	for _, party := range e.reach.Parties {
		all.parties[party.PartyID] = true
	}
	all.assets = append(all.assets, e.reach.Assets...)
}
