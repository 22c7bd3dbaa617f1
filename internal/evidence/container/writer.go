package container

import (
	"archive/tar"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// Writer packs members into a bundle. The same members give the same bytes.
type Writer struct {
	zstd *zstd.Encoder
	tar  *tar.Writer
}

// encoders spares each small bundle the megabytes that a new one takes.
var encoders sync.Pool

// NewWriter starts a bundle. Add the manifest first, then the members in its order.
func NewWriter(w io.Writer) (_ *Writer, err error) {
	encoder, isUsed := encoders.Get().(*zstd.Encoder)
	if !isUsed {
		// Higher levels save about 3% of the size, at half the speed.
		encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return nil, err
		}
	}
	encoder.Reset(w)
	return &Writer{encoder, tar.NewWriter(encoder)}, nil
}

// Begin starts a member of that size, whose bytes are then written.
func (w *Writer) Begin(path string, size int64) error {
	return w.tar.WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: path, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR,
	})
}

func (w *Writer) Write(data []byte) (int, error) { return w.tar.Write(data) }

// Add writes one whole member.
func (w *Writer) Add(path string, data []byte) error {
	if err := w.Begin(path, int64(len(data))); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// Close ends the bundle. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.endFrame()
}

// Pause ends the frame, but not the tar stream. What another writer packed may then follow.
func (w *Writer) Pause() error {
	if err := w.tar.Flush(); err != nil {
		return err
	}
	return w.endFrame()
}

// endFrame is the writer's last use.
func (w *Writer) endFrame() error {
	err := w.zstd.Close()
	w.zstd.Reset(nil)
	encoders.Put(w.zstd)
	*w = Writer{}
	return err
}
