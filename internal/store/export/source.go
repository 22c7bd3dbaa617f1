package export

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// segment is the rows of one file of a log.
type segment struct {
	log  wire.Section
	path string
	rows []tables.Row
	size int // of the rows' values
	// before is the lines that come before the rows. Of a full segment, only File and Lines are set.
	before verifier.End
}

func (s *segment) list() wire.Listed {
	switch {
	case s.before.Lines == 0 && len(s.rows) > 0:
		return wire.List(s.path, s.render())
	case len(s.rows) > 0:
		return s.before.Extend(s.render()).File
	}
	return s.before.File
}

func (s *segment) render() []byte {
	const framing = 96 // the names and punctuation of the longest kind of line
	data := make([]byte, 0, s.size+framing*len(s.rows))
	for _, row := range s.rows {
		data = tables.AppendLine(data, s.log, row)
	}
	return data
}

func (p *plan) rows(log wire.Section) iter.Seq2[tables.Row, error] {
	switch tail := p.tails[log]; {
	case log == wire.Assets:
	case p.earlier.has(log):
		return yieldRows(p.earlier.logs[log].added)
	case len(tail) < tables.TailRows:
		return yieldRows(tail) // which spares a server two queries
	default:
		return p.reader.Rows(log, p.row.ID)
	}
	return func(yield func(tables.Row, error) bool) {
		for _, digest := range p.assets {
			token, err := p.reader.Asset(digest)
			if !yield(tables.Row{token}, err) {
				return
			}
		}
	}
}

func yieldRows(rows []tables.Row) iter.Seq2[tables.Row, error] {
	return func(yield func(tables.Row, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// segments cuts a log into files. It stops after an error.
func (p *plan) segments(log wire.Section) iter.Seq2[*segment, error] {
	return func(yield func(*segment, error) bool) {
		next, position := &segment{log: log}, 0
		for _, old := range p.earlier.segments(log) {
			next, position = old, position+old.before.Lines
			if old.before.Lines < wire.SegmentLines {
				break
			}
			if !yield(old, nil) {
				return
			}
			next = &segment{log: log}
		}
		for row, err := range p.rows(log) {
			size := 0
			for _, value := range row {
				size += len(value)
			}
			if size > wire.MaxLineBytes {
				err = wire.LineTooLong(log.Locate(position))
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if len(next.rows) == 0 {
				next.path, _ = log.Locate(position)
			}
			next.rows, next.size = append(next.rows, row), next.size+size
			position++
			if position%wire.SegmentLines == 0 {
				if !yield(next, nil) {
					return
				}
				next = &segment{log: log}
			}
		}
		if position%wire.SegmentLines > 0 {
			yield(next, nil)
		}
	}
}

// files is the second reading.
func (p *plan) files(yield func(file, error) bool) {
	for _, f := range p.head {
		if !yield(f, nil) {
			return
		}
	}
	for _, log := range wire.Logs {
		for next, err := range p.segments(log) {
			if err != nil {
				yield(file{}, err)
				return
			}
			if !yield(file{next.path, next.render(), next.before.File}, nil) {
				return
			}
		}
	}
}

// source hands files to the verifier.
type source struct {
	rest bytes.Reader
	pull func() (file, error, bool)
	// pack, unless it is nil, is given each file first.
	pack func(path string, data []byte) error
	// unskipped is the start of the current file, which is not at hand.
	unskipped wire.Listed
}

func (s *source) Next() (string, int64, error) {
	f, err, more := s.pull()
	if !more {
		return "", 0, io.EOF
	}
	if err == nil && s.pack != nil {
		err = s.pack(f.path, f.data)
	}
	s.rest.Reset(f.data)
	s.unskipped = f.before
	return f.path, int64(f.before.Bytes) + int64(len(f.data)), err
}

func (s *source) SkipPrefix(known wire.Listed) bool {
	if s.unskipped != known {
		return false
	}
	s.unskipped = wire.Listed{}
	return true
}

// errNeedsOldLines says that the verifier would read again what an earlier snapshot had.
var errNeedsOldLines = errors.New("the old lines are needed")

func (s *source) Read(data []byte) (int, error) {
	if s.unskipped.Bytes > 0 {
		return 0, errNeedsOldLines
	}
	return s.rest.Read(data)
}
