package verifier

import (
	"bytes"
	"crypto/sha256"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// batchLines is how many lines have their signatures checked together.
const batchLines = 128

// segment is the first stage's work on one file. It runs beside other segments,
// so it changes nothing of the run: it returns the second stage as a function.
type segment struct {
	*entry
	logs *logs

	withdrawn map[wire.ID]int
	queued    []*signature
	lookedUp  map[*wire.JWK]bool // keys already held against the revoked ones
}

// prepare reads the file, unless it need not be read, and returns the first stage.
func (s *segment) prepare() (firstStage func() (secondStage func()), err error) {
	l, nothing := s.logs, func() func() { return nil }
	switch {
	case len(s.faults) > 0:
		return nothing, nil
	case !l.established || !s.place.Section.IsLog():
		hash := sha256.New()
		_, err := io.CopyN(hash, l.inventory.src, int64(s.Bytes))
		s.faults = s.checkDigest(wire.Digest(hash.Sum(nil)))
		return nothing, err
	case s.place.Section == wire.Reports && s.place.Number <= len(l.reusable):
		return func() func() { return s.takeReports(l.reusable[s.place.Number-1]) }, nil
	}
	data := l.borrow(int(s.Bytes))
	return func() func() {
		defer l.spare.Store(&data)
		return s.check(data)
	}, readSegment(l.inventory.src, s.Path, data)
}

// check keeps no part of data.
func (s *segment) check(data []byte) (secondStage func()) {
	if s.faults = s.checkDigest(wire.DigestOf(data)); len(s.faults) > 0 {
		return nil
	}
	if s.faults = s.checkCut(data); len(s.faults) > 0 {
		return nil
	}
	s.withdrawn, s.lookedUp = map[wire.ID]int{}, map[*wire.JWK]bool{}
	lines := bytes.Split(data[:len(data)-1], []byte("\n"))
	return map[wire.Section]func([][]byte) func(){
		wire.Payments:   s.checkPayments,
		wire.Assets:     s.checkAssets,
		wire.Statuses:   s.checkStatuses,
		wire.Admissions: s.checkAdmissions,
		wire.Reports:    s.checkReports,
	}[s.place.Section](lines)
}

func (s *segment) checkCut(data []byte) (faults wire.Faults) {
	lines := bytes.Count(data, []byte("\n"))
	last := s.place.Number == s.logs.state[s.place.Section].listed
	switch {
	case !bytes.HasSuffix(data, []byte("\n")):
		faults = wire.Faultf(wire.InventoryMismatch, "the segment is empty, or its last line does not end in LF")
	case lines > wire.SegmentLines || lines < wire.SegmentLines && !last:
		faults = wire.Faultf(wire.InventoryMismatch, "the segment has %d lines; each has %d, but the last may have fewer", lines, wire.SegmentLines)
	case s.position(lines) > wire.MaxLogLines:
		return tooManyLines(s.Path)
	}
	return wire.At(s.Path, 0, wire.WithHint(wire.Hints[wire.MalformedRecord], faults))
}

// position turns an index within the segment into one within its log.
func (s *segment) position(index int) int { return (s.place.Number-1)*wire.SegmentLines + index }

func (s *segment) fail(index int, faults wire.Faults) {
	s.faults = append(s.faults, wire.At(s.Path, index+1, faults)...)
}

// signature is one record's signature, waiting for its batch.
type signature struct {
	es256.Check
	index  int
	record *wire.Envelope
	key    *wire.JWK
}

// forged reports, after settle, that the signature did not verify. A record
// whose key is not listed has a fault of its own, and no signature to check.
func (sig *signature) forged() bool { return sig != nil && !sig.Valid }

// expect queues a signature under key, unless key is nil.
func (s *segment) expect(index int, record *wire.Envelope, key *wire.JWK) *signature {
	if key == nil {
		return nil
	}
	sig := &signature{record.Check(*key), index, record, key}
	s.queued = append(s.queued, sig)
	return sig
}

// expectAuthorized is expect for a record signed under the authority.
func (s *segment) expectAuthorized(index int, record *wire.Envelope, cited wire.Citation, scope rules.Scope) *signature {
	authorization, faults := s.logs.authorize(cited, record.Kid, scope)
	s.fail(index, faults)
	if authorization.Withdrawn {
		s.withdrawn[record.Kid]++
	}
	return s.expect(index, record, authorization.Key)
}

// settle checks the queued signatures.
func (s *segment) settle() {
	checks := make([]*es256.Check, len(s.queued))
	for i, sig := range s.queued {
		checks[i] = &sig.Check
	}
	s.logs.checker.Verify(checks)
	for _, sig := range s.queued {
		if !sig.Valid {
			s.fail(sig.index, rules.BadSignature(sig.record))
		} else if !s.lookedUp[sig.key] {
			s.lookedUp[sig.key] = true
			s.fail(sig.index, s.logs.Anchors.CheckRevoked(sig.record.Kid, *sig.key))
		}
	}
	s.queued = nil
}

// decodeLine returns nil for a malformed line.
func decodeLine[L any](s *segment, index int, line []byte) *L {
	decoded, err := wire.Decode[L](line)
	if err != nil {
		s.fail(index, wire.Malformed("line", err))
	}
	return decoded
}

// parseRecord returns nil for a malformed record.
func parseRecord[T wire.Record](s *segment, index int, token string) *wire.Signed[T] {
	record, err := wire.ParseSigned[T](token)
	if err != nil {
		var zero T
		s.fail(index, wire.Malformed(zero.Kind(), err))
	}
	return record
}
