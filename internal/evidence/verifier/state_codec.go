package verifier

import (
	"io"

	"github.com/fxamacker/cbor/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// StateVersion numbers the encoding of a [State], and the rules that a line in it has
// passed. Raise it with any change to either.
const StateVersion = 1

// storedState is followed by its segments, one at a time, so that a large state is not held twice to be written.
type storedState struct {
	_          struct{} `cbor:",toarray"`
	Scope      lineScope
	Head       []storedFile
	Payments   []claims.Payment
	Statuses   []wire.Digest
	Admissions []wire.Admission
	Extended   []End
	Segments   int
}

type storedFile struct {
	_        struct{} `cbor:",toarray"`
	Listed   wire.Listed
	Data     []byte // nil for a file that agreements share
	SignedBy *wire.JWK
}

// These options are valid, and nothing else can make it fail.
var stateDecoding, _ = cbor.DecOptions{MaxArrayElements: wire.MaxLogLines}.DecMode()

// Encode writes the state, for [DecodeState] of the same release.
func (s *State) Encode(w io.Writer) error {
	stored := storedState{
		Scope: s.scope, Payments: s.payments, Statuses: s.statuses, Extended: s.extended, Segments: len(s.segments),
	}
	for _, file := range s.head {
		one := storedFile{Listed: file.Listed, SignedBy: file.signedBy}
		if !isShared(file.Path) {
			one.Data = file.data
		}
		stored.Head = append(stored.Head, one)
	}
	for position := range s.admissions.Len() {
		admission, _ := s.admissions.At(position)
		stored.Admissions = append(stored.Admissions, admission)
	}
	encoder := cbor.NewEncoder(w)
	if err := encoder.Encode(stored); err != nil {
		return err
	}
	for _, segment := range s.segments {
		if err := encoder.Encode(segment); err != nil {
			return err
		}
	}
	return nil
}

// DecodeState reads what [State.Encode] wrote. The caller must see that the bytes are unchanged.
// The state keeps no part of them.
func DecodeState(data []byte) (*State, error) {
	var stored storedState
	data, err := stateDecoding.UnmarshalFirst(data, &stored)
	if err != nil {
		return nil, err
	}
	s := &State{
		scope: stored.Scope, head: head{}, segments: map[wire.Place]*checkedLines{}, payments: stored.Payments,
		statuses: stored.Statuses, admissions: claims.NewAdmissions(len(stored.Admissions)), extended: stored.Extended,
	}
	for _, file := range stored.Head {
		s.head[file.Listed.Path] = &headFile{Listed: file.Listed, data: file.Data, signedBy: file.SignedBy}
	}
	for i := range stored.Admissions {
		s.admissions.Add(&stored.Admissions[i])
	}
	for range stored.Segments {
		segment := new(checkedLines)
		if data, err = stateDecoding.UnmarshalFirst(data, segment); err != nil {
			return nil, err
		}
		s.segments[wire.PlaceOf(segment.File.Path)] = segment
	}
	return s, nil
}
