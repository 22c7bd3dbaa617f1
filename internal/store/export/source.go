package export

import (
	"bytes"
	"io"
	"iter"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// segment is the rows of one file of a log.
type segment struct {
	log  wire.Section
	path string
	rows []tables.Row
	size int // of the rows' values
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
	if _, hasRows := p.lastTimes[log]; hasRows {
		return p.reader.Rows(log, p.row.ID)
	}
	if log != wire.Assets {
		return func(func(tables.Row, error) bool) {} // which spares a server two queries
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

// segments cuts a log into files. It stops after an error.
func (p *plan) segments(log wire.Section) iter.Seq2[*segment, error] {
	return func(yield func(*segment, error) bool) {
		next, position := &segment{log: log}, 0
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
			if len(next.rows) == wire.SegmentLines {
				if !yield(next, nil) {
					return
				}
				next = &segment{log: log}
			}
		}
		if len(next.rows) > 0 {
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
			if !yield(file{next.path, next.render()}, nil) {
				return
			}
		}
	}
}

// source packs each file as it hands it to the verifier.
type source struct {
	bytes.Reader
	pull func() (file, error, bool)
	pack func(path string, data []byte) error
}

func (s *source) Next() (string, int64, error) {
	f, err, more := s.pull()
	if !more {
		return "", 0, io.EOF
	}
	if err != nil {
		return "", 0, err
	}
	s.Reset(f.data)
	return f.path, int64(len(f.data)), s.pack(f.path, f.data)
}
