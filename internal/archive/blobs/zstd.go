package blobs

import (
	"bytes"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// These two sizes are part of the format.
const (
	// lineContext holds the line or two before a log's new lines, which they resemble.
	lineContext = verifier.TailBytes
	maxContext  = 1 << 20
)

// dictionary is the part of a base that a frame may refer to.
func dictionary(base []byte, keep int64) []byte {
	if keep > 0 {
		return base[max(keep-lineContext, 0):keep]
	}
	return base[max(len(base)-maxContext, 0):]
}

// These options are valid, and nothing else can make the constructors fail.
func newEncoder() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(maxContext))
	return encoder
}

func newDecoder() any {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(wire.MaxSegmentBytes))
	return decoder
}

// An encoder rebuilds its tables when it gains or loses a dictionary, so the two kinds are kept apart.
var (
	plainEncoders      = sync.Pool{New: newEncoder}
	dictionaryEncoders = sync.Pool{New: newEncoder}
	decoders           = sync.Pool{New: newDecoder}
)

func compress(data, dictionary []byte) ([]byte, error) {
	if len(data) == 0 {
		return nil, nil
	}
	if len(dictionary) == 0 {
		encoder := plainEncoders.Get().(*zstd.Encoder)
		defer plainEncoders.Put(encoder)
		return encoder.EncodeAll(data, nil), nil
	}
	encoder := dictionaryEncoders.Get().(*zstd.Encoder)
	defer dictionaryEncoders.Put(encoder)
	if err := encoder.ResetWithOptions(nil, zstd.WithEncoderDictRaw(0, dictionary)); err != nil {
		return nil, err
	}
	frame := encoder.EncodeAll(data, nil)
	// Whoever imports may delete the bundle next, so the frame is tried first.
	unpacked, err := decompress(frame, dictionary, int64(len(data)))
	if err != nil || !bytes.Equal(unpacked, data) {
		return nil, errors.New("a file did not survive compression; please report this")
	}
	return frame, nil
}

// decompress takes a size only as a hint for its buffer, since a spooled frame states none.
func decompress(frame, dictionary []byte, size int64) ([]byte, error) {
	if len(frame) == 0 {
		return nil, nil
	}
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	option := zstd.WithDecoderDictDelete()
	if len(dictionary) > 0 {
		option = zstd.WithDecoderDictRaw(0, dictionary)
	}
	if err := decoder.ResetWithOptions(nil, option); err != nil {
		return nil, err
	}
	return decoder.DecodeAll(frame, make([]byte, 0, min(max(size, 0), wire.MaxSegmentBytes)))
}
