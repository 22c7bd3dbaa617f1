// Package container packs and unpacks a bundle's files: a tar stream in zstd
// frames, or a folder. It knows nothing of what the files mean.
package container

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const (
	maxPadding = 1 << 20
	// maxHeaders bounds one entry's tar and pax headers, which the tar reader
	// would otherwise take without end.
	maxHeaders = 4 << 20
	// lookahead is decoded before the first entry is given out, so that damage
	// to a small bundle is named as such, not by its effects on the records.
	lookahead = 128 << 10
)

// Reader unpacks a bundle. Damage to it is a [wire.Faults]; any other error
// comes from the underlying reader.
type Reader struct {
	input   input
	decoder *decoder
	stream  stream
	tar     *tar.Reader
	closed  bool // the decoder may then be another reader's
}

// input remembers a failed read, to tell it from a damaged stream.
type input struct {
	io.Reader
	err error
}

func (in *input) Read(data []byte) (int, error) {
	if in.err != nil {
		return 0, in.err
	}
	n, err := in.Reader.Read(data)
	if err != nil && err != io.EOF {
		in.err = err
	}
	return n, err
}

// stream is the decoded tar. It notes running dry, which the tar reader takes
// for a clean end even where the end marker is missing.
type stream struct {
	io.LimitedReader
	dry bool
	// headers gathers what is read while inHeaders is set.
	headers   []byte
	inHeaders bool
}

func (s *stream) Read(data []byte) (int, error) {
	n, err := s.LimitedReader.Read(data)
	s.dry = s.dry || err == io.EOF
	if s.inHeaders {
		s.headers = append(s.headers, data[:n]...)
	}
	return n, err
}

// NewReader reads nothing until Next is called.
func NewReader(r io.Reader) *Reader { return &Reader{input: input{Reader: r}} }

func (r *Reader) start() error {
	var err error
	r.decoder, err = borrowDecoder(&r.input)
	if err != nil {
		return err
	}
	magic, _ := r.decoder.packed.Peek(blockBytes)
	if faults := checkMagic(magic); len(faults) > 0 {
		return r.explain(faults)
	}
	r.stream.R = r.decoder.decoded
	if start, err := r.decoder.decoded.Peek(lookahead); err != nil && err != io.EOF {
		if !namesShipment(start) {
			return r.explain(err)
		}
		r.stream.R = io.MultiReader(bytes.NewReader(start), &input{err: err})
	}
	r.tar = tar.NewReader(&r.stream)
	return nil
}

// namesShipment reports whether a tar seems to start as a shipment does. All that
// comes before any damage in one is still of use.
func namesShipment(start []byte) bool {
	const withExtendedHeader = 3 * blockBytes
	return bytes.Contains(start[:min(len(start), withExtendedHeader)], []byte(wire.ShipmentPath+"\x00"))
}

// checkMagic names the formats that a bundle is commonly turned into.
func checkMagic(start []byte) wire.Faults {
	var format string
	switch {
	case len(start) == 0:
		return wire.Faultf(wire.BadContainer, "the file is empty")
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		return nil
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		format = "compressed with gzip"
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		format = "a zip archive"
	case bytes.HasPrefix(start, []byte("\xfd7zXZ")):
		format = "compressed with xz"
	case len(start) == 512 && bytes.HasPrefix(start[257:], []byte("ustar")):
		format = "a plain tar archive"
	default:
		return nil
	}
	return wire.WithHint(wire.HintRepacked,
		wire.Faultf(wire.BadContainer, "the file is %s, and a bundle is a tar compressed with zstd", format))
}

// Next moves to the next file, and returns io.EOF at a sound end.
func (r *Reader) Next() (path string, size int64, err error) {
	if r.closed {
		return "", 0, fs.ErrClosed
	}
	if r.tar == nil {
		err = r.start()
	} else {
		_, err = io.Copy(io.Discard, r)
	}
	if err != nil {
		return "", 0, err
	}
	r.stream.N = maxHeaders
	r.stream.headers, r.stream.inHeaders = r.stream.headers[:0], true
	header, err := r.tar.Next()
	r.stream.inHeaders = false
	switch {
	case r.stream.N == 0:
		return "", 0, wire.Faultf(wire.BadContainer, "an entry's tar headers are over the limit of %s",
			humanize.IBytes(maxHeaders))
	case err == io.EOF:
		return "", 0, r.finish()
	case err != nil && err != tar.ErrInsecurePath: // no name is ever used as a path
		return "", 0, r.explain(err)
	}
	r.stream.N = header.Size
	if err := checkKind(header); err != nil {
		return header.Name, header.Size, err
	}
	earlierPadding := len(r.stream.headers) % blockBytes
	return header.Name, header.Size, checkExtensions(header, r.stream.headers[earlierPadding:])
}

func checkKind(header *tar.Header) error {
	sparse := header.Typeflag == tar.TypeGNUSparse
	for key := range header.PAXRecords {
		sparse = sparse || strings.HasPrefix(key, "GNU.sparse.")
	}
	switch {
	case sparse:
		return wire.WithHint(wire.HintRepacked, wire.At(header.Name, 0, wire.Faultf(wire.BadContainer,
			"the entry is a sparse file, which would expand to %s; a bundle is limited to regular files",
			humanize.IBytes(uint64(header.Size)))))
	case header.Typeflag == tar.TypeXGlobalHeader: // tar would apply it to the files that follow
		return wire.WithHint(wire.HintRepacked,
			wire.Faultf(wire.BadContainer, "the tar has a global pax header, and a bundle holds only regular files"))
	case header.Typeflag != tar.TypeReg:
		return notRegular(header.Name)
	}
	return nil
}

func notRegular(name string) wire.Faults {
	return wire.WithHint(wire.HintRepacked, wire.At(name, 0,
		wire.Faultf(wire.BadContainer, "the entry is a folder, a link or the like, and a bundle holds only regular files")))
}

// finish reads to the very end, where the last checksum is.
func (r *Reader) finish() error {
	if r.stream.dry {
		return wire.Faultf(wire.BadContainer, "the tar stream ends without its end marker, so it may be cut short")
	}
	r.stream.N = maxPadding + 1
	padding, err := io.ReadAll(&r.stream)
	switch {
	case err != nil:
		return r.explain(err)
	case len(bytes.TrimLeft(padding, "\x00")) > 0:
		return wire.Faultf(wire.BadContainer, "data follows the end of the tar stream")
	case len(padding) > maxPadding:
		return wire.Faultf(wire.BadContainer, "the padding after the tar stream is over the limit of %s",
			humanize.IBytes(maxPadding))
	}
	return io.EOF
}

func (r *Reader) Read(data []byte) (int, error) {
	if r.closed {
		return 0, fs.ErrClosed
	}
	if r.tar == nil {
		return 0, io.EOF
	}
	n, err := r.tar.Read(data)
	if err != nil && err != io.EOF {
		err = r.explain(err)
	}
	return n, err
}

func (r *Reader) explain(err error) error {
	if r.input.err != nil {
		return r.input.err
	}
	if faults, ok := err.(wire.Faults); ok {
		return faults
	}
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return wire.WithHint("compress it again with a smaller window, such as `zstd --long=27`",
			wire.Faultf(wire.LimitExceeded, "the zstd window is over the limit of %s",
				humanize.IBytes(wire.MaxWindowBytes)))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return wire.Faultf(wire.BadContainer, "the file is cut short, or is not a bundle")
	case errors.Is(err, zstd.ErrMagicMismatch):
		return wire.Faultf(wire.BadContainer, "the file is not a tar compressed with zstd, or has other data after one")
	}
	return wire.Faultf(wire.BadContainer, "the file is damaged: %v", err)
}

// Close frees the decoder. It does not close the underlying reader.
func (r *Reader) Close() error {
	if r.decoder != nil && !r.closed {
		r.decoder.giveBack()
	}
	r.closed = true
	return nil
}
