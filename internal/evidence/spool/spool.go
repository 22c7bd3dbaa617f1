// Package spool keeps the bytes that the verifier reads. So what is stored or sent is
// what was verified, even if the source is a pipe, or changes meanwhile.
package spool

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Memory is how much of a snapshot a spool keeps in memory.
const Memory = 4 << 20

// Spool passes a source on to the verifier. Once the snapshot has passed, it gives its
// members by their place in the manifest.
type Spool struct {
	src      verifier.Source
	folder   string
	files    []spooled // the manifest first
	inMemory int64
	overflow *overflow
}

// spooled is a file in memory, or else a frame in the overflow.
type spooled struct {
	size       int64 // of what is to be read
	skipped    wire.Listed
	data       []byte
	overflows  bool
	start, end int64
}

// overflow is a nameless file of frames.
type overflow struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *zstd.Encoder
	written int64
}

// New keeps in a folder what does not fit in memory.
func New(src verifier.Source, folder string) *Spool { return &Spool{src: src, folder: folder} }

// Weight is about how much memory it holds. One with an overflow counts as full.
func (s *Spool) Weight() int64 {
	if s.overflow != nil {
		return 2 * Memory
	}
	return s.inMemory
}

func (s *Spool) Next() (path string, size int64, err error) {
	if err := s.finishFile(); err != nil {
		return "", 0, s.cannotWrite(err)
	}
	path, size, err = s.src.Next()
	if err == nil {
		s.files = append(s.files, spooled{size: size})
	}
	return path, size, err
}

// SkipPrefix skips what the source can.
func (s *Spool) SkipPrefix(known wire.Listed) bool {
	skipper, ok := s.src.(verifier.PrefixSkipper)
	if !ok || !skipper.SkipPrefix(known) {
		return false
	}
	s.current().skipped = known
	s.current().size -= int64(known.Bytes)
	return true
}

// startFile makes room for the current file, unless it has some.
func (s *Spool) startFile() (err error) {
	file := s.current()
	switch {
	case file.data != nil || file.overflows:
		return nil
	case file.size >= 0 && file.size <= Memory-s.inMemory:
		s.inMemory += file.size
		file.data = make([]byte, 0, file.size)
		return nil
	case s.overflow == nil:
		if s.overflow, err = newOverflow(s.folder); err != nil {
			return err
		}
	}
	s.overflow.encoder.Reset(s.overflow)
	file.overflows, file.start = true, s.overflow.written
	return nil
}

func (s *Spool) finishFile() error {
	if len(s.files) == 0 || !s.current().overflows {
		return nil
	}
	if err := s.overflow.encoder.Close(); err != nil {
		return err
	}
	s.current().end = s.overflow.written
	return s.overflow.buffer.Flush()
}

func (s *Spool) current() *spooled { return &s.files[len(s.files)-1] }

func (s *Spool) Read(data []byte) (int, error) {
	if err := s.startFile(); err != nil {
		return 0, err
	}
	n, err := s.src.Read(data)
	if file := s.current(); !file.overflows {
		file.data = append(file.data, data[:n]...)
		return n, err
	}
	if _, failure := s.overflow.encoder.Write(data[:n]); failure != nil {
		return 0, s.cannotWrite(failure)
	}
	return n, err
}

// WriteError is the failure to keep a file. It says nothing of the snapshot.
type WriteError struct {
	Folder string
	Err    error
}

func (e *WriteError) Error() string {
	return fmt.Sprintf("cannot write in the folder %s: %v; check that it exists, its permissions and its free space",
		e.Folder, e.Err)
}

func (e *WriteError) Unwrap() error { return e.Err }

func (s *Spool) cannotWrite(err error) error { return &WriteError{s.folder, err} }

// Skipped returns the start of a member that was not read. It has no bytes if all was.
func (s *Spool) Skipped(index int) wire.Listed { return s.files[index+1].skipped }

// Frame returns what was read of a member under zstd, or nil if that is not at hand.
func (s *Spool) Frame(index int) ([]byte, error) {
	file := s.files[index+1]
	if !file.overflows {
		return nil, nil
	}
	frame := make([]byte, file.end-file.start)
	_, err := io.ReadFull(io.NewSectionReader(s.overflow.file, file.start, int64(len(frame))), frame)
	return frame, err
}

// Content returns what was read of a member.
func (s *Spool) Content(index int) ([]byte, error) {
	file := s.files[index+1]
	frame, err := s.Frame(index)
	if err != nil || frame == nil {
		return file.data, err
	}
	return decoder().DecodeAll(frame, make([]byte, 0, file.size))
}

// Close frees what the spool holds.
func (s *Spool) Close() {
	s.files = nil
	if s.overflow != nil {
		s.overflow.encoder.Reset(nil) // waits for its goroutines
		encoders.Put(s.overflow.encoder)
		s.overflow.file.Close()
		s.overflow = nil
	}
}

// These compress blocks on goroutines of their own, beside the verifier's.
var encoders = sync.Pool{New: func() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
	return encoder
}}

var decoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil) // only an option can make it fail
	return decoder
})

func newOverflow(folder string) (*overflow, error) {
	file, err := files.CreateNameless(folder)
	if err != nil {
		return nil, &WriteError{folder, errors.Unwrap(err)}
	}
	return &overflow{file: file, buffer: bufio.NewWriterSize(file, 64<<10), encoder: encoders.Get().(*zstd.Encoder)}, nil
}

func (o *overflow) Write(data []byte) (int, error) {
	o.written += int64(len(data))
	return o.buffer.Write(data)
}
