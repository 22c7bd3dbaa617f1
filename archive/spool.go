package archive

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/verify"
)

// spool passes a source on to the verifier, and keeps a compressed copy of each
// byte that the verifier reads. So what is stored is what was verified, even if
// the source is a pipe, or changes meanwhile.
type spool struct {
	src     verify.Source
	file    *os.File
	buffer  *bufio.Writer
	encoder *zstd.Encoder
	written int64
	starts  []int64 // of each file's frame, and finally of the end
	err     error
}

// An encoder compresses blocks on goroutines of its own, beside the verifier's.
var encoders sync.Pool

// newSpool uses the archive's folder: it must have room for these bytes anyway,
// and the system's temporary folder may be memory.
func newSpool(src verify.Source, dir string) (*spool, error) {
	encoder, pooled := encoders.Get().(*zstd.Encoder)
	if !pooled {
		var err error
		if encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true)); err != nil {
			return nil, err
		}
	}
	file, err := createNameless(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot write in the archive's folder, %s: %w; check that it exists, and its permissions", dir, errors.Unwrap(err))
	}
	return &spool{src: src, file: file, buffer: bufio.NewWriterSize(file, 64<<10), encoder: encoder}, nil
}

// createNameless returns a file that vanishes with the process, however it ends.
func createNameless(dir string) (*os.File, error) {
	const deleteOnClose = 0x04000000 // FILE_FLAG_DELETE_ON_CLOSE
	name, flags := filepath.Join(dir, "."+rand.Text()+".spool"), os.O_RDWR|os.O_CREATE|os.O_EXCL
	if runtime.GOOS == "windows" {
		return os.OpenFile(name, flags|deleteOnClose, 0o600)
	}
	defer os.Remove(name)
	return os.OpenFile(name, flags, 0o600)
}

func (s *spool) Next() (path string, size int64, err error) {
	if len(s.starts) > 0 {
		if err := s.keep(s.encoder.Close()); err != nil {
			return "", 0, err
		}
	}
	s.starts = append(s.starts, s.written)
	s.encoder.Reset((*spoolWriter)(s))
	path, size, err = s.src.Next()
	if err == io.EOF && s.keep(s.buffer.Flush()) != nil {
		err = s.err
	}
	return path, size, err
}

func (s *spool) Read(data []byte) (int, error) {
	n, err := s.src.Read(data)
	if _, failure := s.encoder.Write(data[:n]); s.keep(failure) != nil {
		return 0, s.err
	}
	return n, err
}

func (s *spool) keep(err error) error {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("cannot write in the archive's folder: %w; check its free space, and try again", err)
	}
	return s.err
}

type spoolWriter spool

func (w *spoolWriter) Write(data []byte) (int, error) {
	w.written += int64(len(data))
	return w.buffer.Write(data)
}

// frame returns the compressed bytes of a file, counting the manifest as 0. The
// verifier must have passed the bundle, and so read every file whole.
func (s *spool) frame(index int) ([]byte, error) {
	data := make([]byte, s.starts[index+1]-s.starts[index])
	_, err := s.file.ReadAt(data, s.starts[index])
	return data, err
}

func (s *spool) close() {
	s.encoder.Reset(nil) // waits for its goroutines
	encoders.Put(s.encoder)
	s.file.Close()
}
