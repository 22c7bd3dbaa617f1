package ship

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// A state's file is this line, the state in CBOR, and the SHA-256 of both.
const (
	stateFamily = "odexa-ship-state-"
	stateFormat = stateFamily + "1\n"
)

// maxStateBytes is enough for ten million agreements.
const maxStateBytes = 4 << 30

// state is what the receiver of a chain has been sent. The zero value is that before the first night.
type state struct {
	_          struct{} `cbor:",toarray"`
	Origin     wire.Origin
	ServiceID  wire.ID
	Sequence   wire.Int
	Last       wire.Digest // the shipment's id
	ShippedAt  wire.Time
	Agreements map[string]*shipped
}

// shipped is the last snapshot that was shipped of an agreement. It has none if the agreement is another service's.
type shipped struct {
	_        struct{} `cbor:",toarray"`
	Snapshot wire.Digest
	// Mark was taken before the snapshot, so a row that the snapshot lacks changes it.
	Mark tables.Mark
	// Settled says that no snapshot is owed until the mark changes.
	Settled bool
	// Logs has the receipt and the logs' segments. Others has a hash of each other member, since there can be hundreds.
	Logs   []member
	Others []uint64
}

// member is a [wire.Listed] whose stored form is this file's own.
type member struct {
	_      struct{} `cbor:",toarray"`
	Path   string
	Bytes  wire.Int
	Digest wire.Digest
}

func (m member) listed() wire.Listed {
	return wire.Listed{Path: m.Path, Bytes: m.Bytes, Digest: m.Digest}
}

func hashOf(listed wire.Listed) uint64 {
	digest := sha256.Sum256(append(listed.Digest[:], listed.Path...))
	return binary.BigEndian.Uint64(digest[:])
}

func newShipped(facts *claims.Facts, mark tables.Mark, settled bool) *shipped {
	s := &shipped{Snapshot: *facts.Snapshot, Mark: mark, Settled: settled}
	for _, listed := range facts.Manifest.Members {
		if listed.IsHistory() {
			s.Logs = append(s.Logs, member{Path: listed.Path, Bytes: listed.Bytes, Digest: listed.Digest})
		} else {
			s.Others = append(s.Others, hashOf(listed))
		}
	}
	return s
}

func (s *shipped) isOtherService() bool { return s.Snapshot == wire.Digest{} }

// hasLogs reports whether some members have exactly the snapshot's receipt and logs.
func (s *shipped) hasLogs(members []wire.Listed) bool {
	logs := slices.DeleteFunc(members, func(listed wire.Listed) bool { return !listed.IsHistory() })
	return slices.EqualFunc(s.Logs, logs, func(m member, listed wire.Listed) bool { return m.listed() == listed })
}

// filesFor returns the snapshot's members, as far as a later one can use them.
func (s *shipped) filesFor(later *wire.Manifest) (members []wire.Listed) {
	for _, m := range s.Logs {
		members = append(members, m.listed())
	}
	for _, listed := range later.Members {
		if !listed.IsHistory() && slices.Contains(s.Others, hashOf(listed)) {
			members = append(members, listed)
		}
	}
	return members
}

// owe keeps an unexported agreement owed even if its rows go back to what they were. Only a
// later snapshot ends the receiver's doubt.
func (s *state) owe(id string) {
	last := s.Agreements[id]
	if last == nil || last.isOtherService() {
		delete(s.Agreements, id)
		return
	}
	owed := *last
	owed.Settled = false
	s.Agreements[id] = &owed
}

var errDamagedState = errors.New("is damaged; put back the copy of the last night, or start a new chain with --full")

// These options are valid, and nothing else can make it fail. A store's key need not be text.
var stateDecoding, _ = cbor.DecOptions{MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// readState takes a file that is absent or empty for the first night.
func readState(path string) (*state, error) {
	data, err := files.Read(path, maxStateBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(data) == 0:
		return new(state), nil
	case err != nil:
		return nil, fmt.Errorf("cannot read the state: %w", err)
	case !bytes.HasPrefix(data, []byte(stateFamily)):
		return nil, fmt.Errorf("%s is not a state that `ship` wrote, so it was left alone; name another file", path)
	}
	content, checksum := data[:max(len(data)-sha256.Size, 0)], data[max(len(data)-sha256.Size, 0):]
	if digest := sha256.Sum256(content); !bytes.Equal(digest[:], checksum) {
		return nil, fmt.Errorf("the state %s %w", path, errDamagedState)
	}
	encoded, isKnown := bytes.CutPrefix(content, []byte(stateFormat))
	if !isKnown {
		return nil, fmt.Errorf("the state %s is of a later release; upgrade to use it", path)
	}
	s := new(state)
	if err := stateDecoding.Unmarshal(encoded, s); err != nil {
		return nil, fmt.Errorf("the state %s %w", path, errDamagedState)
	}
	return s, nil
}

func (s *state) save(path string) error {
	content := bytes.NewBufferString(stateFormat)
	if err := cbor.MarshalToBuffer(s, content); err != nil {
		return err
	}
	digest := sha256.Sum256(content.Bytes())
	return files.WriteBytes(path, files.Mode{Replace: true}, append(content.Bytes(), digest[:]...))
}
