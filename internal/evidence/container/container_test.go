package container

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

var encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))

func compress(data []byte) []byte { return encoder.EncodeAll(data, nil) }

func tarOf(headers ...tar.Header) []byte {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, header := range headers {
		w.WriteHeader(&header)
		w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
	}
	w.Close()
	return stream.Bytes()
}

func unpack(packed io.Reader) (files []string, err error) {
	r := NewReader(packed)
	defer r.Close()
	for {
		name, size, err := r.Next()
		if err == io.EOF {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		if size > 1<<20 {
			return nil, wire.Faultf(wire.LimitExceeded, "too large for a test")
		}
		data, err := io.ReadAll(r)
		if err != nil {
			return nil, err
		}
		files = append(files, name+"="+string(data))
	}
}

func TestWhatATarReaderWouldLetThrough(t *testing.T) {
	sound := tarOf(tar.Header{Name: "a", Size: 3, Uid: 7, PAXRecords: map[string]string{"comment": "x"}}, tar.Header{Name: "b"})
	body := sound[:len(sound)-1024]
	skippable := []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x")
	for name, packed := range map[string][]byte{
		"plain":            compress(sound),
		"most padding":     compress(slices.Concat(sound, make([]byte, maxPadding))),
		"skippable frames": slices.Concat(skippable, compress(sound[:700]), skippable, compress(sound[700:]), skippable),
	} {
		if files, err := unpack(iotest.OneByteReader(bytes.NewReader(packed))); err != nil || !slices.Equal(files, []string{"a=xxx", "b="}) {
			t.Errorf("%s: %q, %v", name, files, err)
		}
	}
	// Large enough that the damage lies beyond what is decoded in advance.
	badChecksum := compress(tarOf(tar.Header{Name: "a", Size: 4 * lookahead}))
	badChecksum[len(badChecksum)-1] ^= 1
	for name, packed := range map[string][]byte{
		"no end marker":    compress(body),
		"half a marker":    compress(sound[:len(body)+512]),
		"cut in padding":   compress(body[:len(body)-600]),
		"too much padding": compress(slices.Concat(sound, make([]byte, maxPadding+1))),
		"data after":       compress(append(slices.Clone(sound), 1)),
		"garbage after":    append(compress(sound), "garbage"...),
		"one byte after":   append(compress(sound), 0),
		"bad checksum":     badChecksum,
		"only skippable":   skippable,
		"folder":           compress(tarOf(tar.Header{Name: "a/", Typeflag: tar.TypeDir})),
		"hard link":        compress(tarOf(tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "b"})),
		"global header":    compress(tarOf(tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"path": "x"}})),
		"not a tar":        compress(bytes.Repeat([]byte("text"), 1000)),
	} {
		_, err := unpack(bytes.NewReader(packed))
		if faults, _ := errors.AsType[wire.Faults](err); len(faults) != 1 || faults[0].Code != wire.BadContainer {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFailedReadIsNotAFault(t *testing.T) {
	broken := errors.New("the disk failed")
	packed := compress(tarOf(tar.Header{Name: "a", Size: 3}))
	for cut := range len(packed) + 1 {
		if _, err := unpack(io.MultiReader(bytes.NewReader(packed[:cut]), iotest.ErrReader(broken))); err != broken {
			t.Fatalf("after %d bytes: %v", cut, err)
		}
	}
}

func TestAClosedReaderNeverReadsAnotherBundle(t *testing.T) {
	open := func(name string) *Reader {
		r := NewReader(bytes.NewReader(compress(tarOf(tar.Header{Name: name, Size: 3}))))
		if got, _, err := r.Next(); got != name {
			t.Fatalf("got %q, %v; want %q", got, err, name)
		}
		return r
	}
	closed := open("closed")
	closed.Close()
	closed.Close()
	first, second := open("first"), open("second")
	if _, err := closed.Read(make([]byte, 1)); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a read after Close gave %v", err)
	}
	for _, r := range []*Reader{first, second} {
		if data, err := io.ReadAll(r); string(data) != "xxx" {
			t.Errorf("got %q, %v", data, err)
		}
	}
}

// Any input gives files or faults, and the same however its bytes arrive. It
// is tried both as a bundle and as the tar inside one.
func FuzzContainer(f *testing.F) {
	sound := tarOf(tar.Header{Name: "manifest.jws", Size: 3}, tar.Header{Name: strings.Repeat("n", 200), Size: 1})
	f.Add(sound)
	f.Add(compress(sound))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, packed := range [][]byte{data, compress(data)} {
			files, err := unpack(bytes.NewReader(packed))
			if faults, _ := errors.AsType[wire.Faults](err); err != nil && len(faults) == 0 {
				t.Fatalf("an error that is no fault: %v", err)
			}
			if bytewise, other := unpack(iotest.OneByteReader(bytes.NewReader(packed))); !slices.Equal(files, bytewise) || !reflect.DeepEqual(err, other) {
				t.Fatalf("read whole: %q, %v; read bytewise: %q, %v", files, err, bytewise, other)
			}
		}
	})
}
