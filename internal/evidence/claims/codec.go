package claims

import (
	"unsafe"

	"github.com/fxamacker/cbor/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// storedSegment is a [Segment] that has been appended to an index.
type storedSegment struct {
	_          struct{} `cbor:",toarray"`
	File       wire.Listed
	First      *wire.Intake
	Last       *rules.Tip
	Claims     packedClaims
	Text       []byte
	Reporters  []wire.ID
	Digests    []wire.Digest
	Writes     []write
	Deliveries []delivery
	Links      []link
}

// MarshalCBOR encodes a segment of an index, for the same build on the same kind of machine.
func (s *Segment) MarshalCBOR() ([]byte, error) {
	return cbor.Marshal(storedSegment{
		File: s.File, First: s.First, Last: s.Last, Claims: s.claims, Text: []byte(s.text),
		Reporters: s.reporters, Digests: s.digests, Writes: s.writes, Deliveries: s.deliveries, Links: s.links,
	})
}

// UnmarshalCBOR undoes MarshalCBOR.
func (s *Segment) UnmarshalCBOR(data []byte) error {
	var stored storedSegment
	if err := cbor.Unmarshal(data, &stored); err != nil {
		return err
	}
	*s = Segment{
		File: stored.File, First: stored.First, Last: stored.Last, text: string(stored.Text),
		reporters: stored.Reporters, digests: stored.Digests, writes: stored.Writes, deliveries: stored.Deliveries,
		links: stored.Links, claims: stored.Claims, appended: true,
	}
	return nil
}

// packedClaims is encoded as its memory.
type packedClaims []claim

func (p packedClaims) MarshalBinary() ([]byte, error) { return memoryOf(p), nil }

func (p *packedClaims) UnmarshalBinary(data []byte) error {
	*p = make([]claim, len(data)/claimBytes)
	copy(memoryOf(*p), data)
	return nil
}

const claimBytes = int(unsafe.Sizeof(claim{}))

// memoryOf returns the bytes of some claims, which hold no pointer. Encoded field by
// field, a year of old lines would cost a night more than its new one.
func memoryOf(claims []claim) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(claims))), len(claims)*claimBytes)
}
