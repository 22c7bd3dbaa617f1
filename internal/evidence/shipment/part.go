package shipment

import (
	"bytes"
	"io"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Part is one snapshot as a shipment has it. It can be read once, while [Reader.Each] checks it.
type Part struct {
	Folder string // such as "1"
	Line
	Manifest *wire.Signed[wire.Manifest]
	// Agreement is empty if the snapshot is of another service than the shipment.
	Agreement wire.ID
	// BaseID is nil if it has no base.
	BaseID *wire.Digest
	// Faults are those that come before all else. With any, it has no entries.
	Faults wire.Faults

	hasBase bool
	entries []entry
	held    int64   // about the bytes in memory
	rest    *Reader // has the entries after those, or is nil
	cut     error   // why the stream ended among or just after them
}

type entry struct {
	path string
	data []byte
}

// Explain takes the error of a snapshot's verification. If the stream broke off in it, that is the cause.
func (p *Part) Explain(err error) error {
	if p.rest != nil && p.rest.stop != io.EOF {
		p.cut = p.rest.stop
	}
	if wire.IsVerdict(err) && p.cut != nil {
		return p.cut
	}
	return err
}

// peek returns the path and size of the next entry.
func (p *Part) peek() (path string, size int64, ok bool) {
	if len(p.entries) > 0 {
		return p.entries[0].path, int64(len(p.entries[0].data)), true
	}
	if p.rest == nil {
		return "", 0, false
	}
	if path, ok = p.rest.inFolder(); !ok {
		return "", 0, false
	}
	return path, p.rest.next.size, true
}

// take returns the bytes of the entry that peek returned.
func (p *Part) take() io.Reader {
	if len(p.entries) == 0 {
		return p.rest.stream()
	}
	data := p.entries[0].data
	p.entries = p.entries[1:]
	return bytes.NewReader(data)
}

// Base is the snapshot that a part goes on from.
type Base interface {
	Manifest() *wire.Manifest
	Member(wire.Listed) ([]byte, error)
	// CanExtend reports whether more can be kept of a member, without reading it.
	CanExtend(wire.Listed) bool
}

// CheckBase requires that a base is of the snapshot's own agreement.
func (p *Part) CheckBase(base *wire.Manifest) wire.Faults {
	own := p.Manifest.Body
	if base.Binding.SameService(own.Binding) && base.AgreementID == own.AgreementID {
		return nil
	}
	return wire.At(basePath, 0, wire.Faultf(wire.RecordMismatch,
		"the snapshot is of agreement %q, but its base is of agreement %q of service %q of %s",
		own.AgreementID, base.AgreementID, base.Binding.ServiceID, base.Binding.Origin))
}

// Source puts the snapshot together, for the verifier. base is nil if it has none.
func (p *Part) Source(base Base) verifier.Source {
	s := &source{part: p, base: base, places: map[string]int{}, inBase: map[string]wire.Listed{}}
	for place, listed := range p.Manifest.Body.Members {
		s.places[listed.Path] = place
	}
	if base != nil {
		for _, listed := range base.Manifest().Members {
			s.inBase[listed.Path] = listed
		}
	}
	return s
}

// source is a [verifier.PrefixSkipper]. It judges nothing: an entry that does not fit is
// handed on as it is, for the verifier to name.
type source struct {
	part   *Part
	base   Base
	places map[string]int // in the manifest
	inBase map[string]wire.Listed

	started bool
	place   int // of the next member
	// The current file is prefix, unless that is nil, and then rest, unless that is.
	prefix *wire.Listed
	rest   io.Reader
}

func (s *source) Next() (string, int64, error) {
	s.prefix, s.rest = nil, nil
	if token := s.part.Manifest.Token; !s.started {
		s.started, s.rest = true, strings.NewReader(token)
		return wire.ManifestPath, int64(len(token)), nil
	}
	members := s.part.Manifest.Body.Members
	path, size, hasEntry := s.part.peek()
	place, isListed := s.places[path]
	if !hasEntry {
		place = len(members)
	} else if !isListed || place < s.place {
		s.rest = s.part.take()
		return path, size, nil
	}
	for s.place < place {
		s.place++
		if old, ok := s.inBase[members[s.place-1].Path]; ok {
			s.prefix = &old
			return old.Path, int64(old.Bytes), nil
		}
	}
	if !hasEntry {
		return "", 0, io.EOF
	}
	s.place++
	s.rest = s.part.take()
	if old, ok := s.inBase[path]; ok && size < int64(members[place].Bytes) {
		s.prefix = &old
		size += int64(old.Bytes)
	}
	return path, size, nil
}

func (s *source) SkipPrefix(known wire.Listed) bool {
	if s.prefix == nil || *s.prefix != known || s.rest != nil && !s.base.CanExtend(known) {
		return false
	}
	s.prefix = nil
	return true
}

func (s *source) Read(buffer []byte) (int, error) {
	if s.rest == nil {
		s.rest = bytes.NewReader(nil)
	}
	if s.prefix != nil {
		old, err := s.base.Member(*s.prefix)
		if err != nil {
			return 0, err
		}
		s.prefix, s.rest = nil, io.MultiReader(bytes.NewReader(old), s.rest)
	}
	return s.rest.Read(buffer)
}

// Complete gives each member to add, for a reader who has the agreement's rows and not the base. start returns the
// first bytes of a member. Only the verifier can tell whether the result is the snapshot.
func (p *Part) Complete(start func(path string, size int64) ([]byte, error), add func(path string, data []byte) error) error {
	for _, listed := range p.Manifest.Body.Members {
		if faults := verifier.CheckSize(listed.Path, int64(listed.Bytes)); len(faults) > 0 {
			return faults
		}
		var data, rest []byte
		var err error
		if path, size, ok := p.peek(); ok && path == listed.Path && size <= int64(listed.Bytes) {
			rest, err = io.ReadAll(p.take())
		}
		if lacking := int64(listed.Bytes) - int64(len(rest)); err == nil && lacking > 0 {
			data, err = start(listed.Path, lacking)
		}
		if err == nil {
			err = add(listed.Path, append(data, rest...))
		}
		if err != nil {
			return err
		}
	}
	if path, _, ok := p.peek(); ok {
		return mismatch(path, "the manifest does not list this file here, or with that size")
	}
	return nil
}
