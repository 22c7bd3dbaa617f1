package container

import (
	"bufio"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// decoder is a zstd decoder with a buffer on either side. Making its window takes
// longer than decoding a small bundle, so one serves many in turn.
type decoder struct {
	packed  *bufio.Reader
	zstd    *zstd.Decoder
	decoded *bufio.Reader
}

var idleDecoders sync.Pool

func borrowDecoder(packed io.Reader) (*decoder, error) {
	d, found := idleDecoders.Get().(*decoder)
	if !found {
		unpacker, err := zstd.NewReader(nil, zstd.WithDecoderMaxWindow(wire.MaxWindowBytes), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		d = &decoder{bufio.NewReaderSize(nil, 64<<10), unpacker, bufio.NewReaderSize(nil, lookahead)}
	}
	d.packed.Reset(packed)
	d.decoded.Reset(d.zstd)
	return d, d.zstd.Reset(d.packed)
}

func (d *decoder) giveBack() {
	d.packed.Reset(nil)
	idleDecoders.Put(d)
}
