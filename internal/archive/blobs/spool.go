package blobs

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// SpoolMemory is how much of a bundle a spool keeps in memory.
const SpoolMemory = 4 << 20

// Spool passes a source on to the verifier, and keeps each byte that the verifier
// reads. So what is stored is what was verified, even if the source is a pipe,
// or changes meanwhile. Once the bundle has passed, it is a [Files].
type Spool struct {
	src      verify.Source
	folder   string
	files    []spooled // the manifest first
	inMemory int64
	overflow *overflow
}

// spooled is a file in memory, or else a frame in the overflow.
type spooled struct {
	data       []byte
	start, end int64
}

// overflow is a nameless file of frames.
type overflow struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *zstd.Encoder
	written int64
}

// NewSpool keeps in a folder what does not fit in memory.
func NewSpool(src verify.Source, folder string) *Spool { return &Spool{src: src, folder: folder} }

// Weight is about how much memory it holds. One with an overflow counts as full.
func (s *Spool) Weight() int64 {
	if s.overflow != nil {
		return 2 * SpoolMemory
	}
	return s.inMemory
}

func (s *Spool) Next() (path string, size int64, err error) {
	if err := s.finishFile(); err != nil {
		return "", 0, cannotWrite(err)
	}
	path, size, err = s.src.Next()
	if err != nil {
		return path, size, err
	}
	if size >= 0 && size <= SpoolMemory-s.inMemory {
		s.inMemory += size
		s.files = append(s.files, spooled{data: make([]byte, 0, size)})
		return path, size, nil
	}
	if s.overflow == nil {
		s.overflow, err = newOverflow(s.folder)
		if err != nil {
			return "", 0, err
		}
	}
	s.overflow.encoder.Reset(s.overflow)
	s.files = append(s.files, spooled{start: s.overflow.written})
	return path, size, nil
}

func (s *Spool) finishFile() error {
	if len(s.files) == 0 || s.current().data != nil {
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
	n, err := s.src.Read(data)
	if file := s.current(); file.data != nil {
		file.data = append(file.data, data[:n]...)
		return n, err
	}
	if _, failure := s.overflow.encoder.Write(data[:n]); failure != nil {
		return 0, cannotWrite(failure)
	}
	return n, err
}

func cannotWrite(err error) error {
	return fmt.Errorf("cannot write in the archive's folder: %w; check its free space, and try again", err)
}

func (s *Spool) Frame(index int) ([]byte, error) {
	file := s.files[index+1]
	if file.data != nil {
		return nil, nil
	}
	frame := make([]byte, file.end-file.start)
	_, err := io.ReadFull(io.NewSectionReader(s.overflow.file, file.start, int64(len(frame))), frame)
	return frame, err
}

func (s *Spool) Content(index int) ([]byte, error) {
	frame, err := s.Frame(index)
	if err != nil || frame == nil {
		return s.files[index+1].data, err
	}
	return decompress(frame, nil, 0)
}

// Close frees what the spool holds.
func (s *Spool) Close() {
	s.files = nil
	if s.overflow != nil {
		s.overflow.encoder.Reset(nil) // waits for its goroutines
		streamEncoders.Put(s.overflow.encoder)
		s.overflow.file.Close()
		s.overflow = nil
	}
}

// These compress blocks on goroutines of their own, beside the verifier's.
var streamEncoders = sync.Pool{New: func() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
	return encoder
}}

func newOverflow(folder string) (*overflow, error) {
	file, err := files.CreateNameless(folder)
	if err != nil {
		return nil, fmt.Errorf("cannot write in the archive's folder, %s: %w; check that it exists, "+
			"and its permissions", folder, errors.Unwrap(err))
	}
	return &overflow{
		file: file, buffer: bufio.NewWriterSize(file, 64<<10), encoder: streamEncoders.Get().(*zstd.Encoder),
	}, nil
}

func (o *overflow) Write(data []byte) (int, error) {
	o.written += int64(len(data))
	return o.buffer.Write(data)
}
