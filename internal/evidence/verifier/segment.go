package verifier

import (
	"bytes"
	"crypto/sha256"
	"io"
	"maps"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// batchLines is how many lines have their signatures checked together.
const batchLines = 128

// segment is the work on one file of a log, in three steps: read, check and
// merge. check runs beside other segments, so it changes nothing of the run.
type segment struct {
	*entry
	logs *logs

	data    []byte // nil if there is nothing to check
	skipped bool   // data lacks the earlier lines
	// earlier is the lines with which the segment begins, if they were checked
	// before. Until the digest is checked, it is only those with which it may.
	earlier *checkedLines
	checked *checkedLines
	// takeIn applies the rules that span lines. It is nil if the file is lost.
	takeIn func()

	uses   keyUses
	queued []*signature
}

func (s *segment) read() error {
	l := s.logs
	if len(s.faults) > 0 {
		return nil
	}
	if !l.established || !s.place.Section.IsLog() {
		hash := sha256.New()
		_, err := io.CopyN(hash, l.inventory.src, int64(s.Bytes))
		s.faults = s.checkDigest(wire.Digest(hash.Sum(nil)))
		return err
	}
	size, firstLine := int(s.Bytes), 1
	s.earlier = l.reusable[s.place]
	if s.earlier != nil && l.skipPrefix(s.earlier.File) {
		s.skipped = true
		size -= int(s.earlier.File.Bytes)
		firstLine += s.earlier.Lines
	}
	s.data = l.borrow(size)
	return readSegment(l.inventory.src, s.Path, firstLine, s.data)
}

// check keeps no part of the data.
func (s *segment) check() {
	data := s.data
	if data == nil {
		return
	}
	s.data = nil
	defer s.logs.giveBack(data)
	newLines := s.splitOffEarlier(data)
	end := s.earlier.Extend(newLines)
	s.faults = s.checkDigest(end.File.Digest)
	if len(s.faults) > 0 {
		return
	}
	s.faults = s.checkCut(newLines, end.Lines)
	if len(s.faults) > 0 {
		return
	}
	end.File = s.Listed
	s.checked = &checkedLines{End: end, Signings: map[signing]wire.Time{}, Withdrawn: map[wire.ID]int{}}
	maps.Copy(s.checked.Signings, s.earlier.Signings)
	maps.Copy(s.checked.Withdrawn, s.earlier.Withdrawn)
	for _, use := range s.earlier.Uses {
		s.uses.add(use)
	}
	lines := bytes.Split(newLines, []byte("\n"))
	s.checkLines(lines[:len(lines)-1])
	s.checked.Uses = s.uses.list
}

// splitOffEarlier settles s.earlier, and returns the lines after its own.
func (s *segment) splitOffEarlier(data []byte) []byte {
	switch {
	case s.skipped:
		return data
	case s.earlier != nil && wire.DigestOf(data[:s.earlier.File.Bytes]) == s.earlier.File.Digest:
		return data[s.earlier.File.Bytes:]
	}
	s.earlier = new(checkedLines)
	return data
}

// checkLines takes the lines that are new, and sets takeIn.
func (s *segment) checkLines(lines [][]byte) {
	switch s.place.Section {
	case wire.Payments:
		s.checkPayments(lines)
	case wire.Assets:
		s.checkAssets(lines)
	case wire.Statuses:
		s.checkStatuses(lines)
	case wire.Admissions:
		s.checkAdmissions(lines)
	case wire.Reports:
		s.checkReports(lines)
	}
}

// merge runs in bundle order. After a segment is lost, lines have no sure
// neighbours or positions, and the rest of that log is only checked line by line.
func (s *segment) merge() {
	l := s.logs
	l.add(s.faults)
	if s.takeIn == nil {
		return
	}
	for _, use := range s.checked.Uses {
		l.uses.add(use)
	}
	state := &l.state[s.place.Section]
	if s.place.Number != state.taken+1 {
		return
	}
	s.takeIn()
	state.taken++
	for kid, count := range s.checked.Withdrawn {
		l.facts.Withdrawn[kid] += count
	}
	s.checked.Lifecycle, s.checked.LastAt = l.facts.AgreementState, state.previous
	l.next.segments[s.place] = s.checked
}

func (s *segment) checkCut(newLines []byte, count int) (faults wire.Faults) {
	last := s.place.Number == s.logs.state[s.place.Section].listed
	switch {
	case count == 0 || len(newLines) > 0 && !bytes.HasSuffix(newLines, []byte("\n")):
		faults = wire.Faultf(wire.InventoryMismatch, "the segment is empty, or its last line does not end in LF")
	case count > wire.SegmentLines || count < wire.SegmentLines && !last:
		faults = wire.Faultf(wire.InventoryMismatch,
			"the segment has %d lines; each has %d, but the last may have fewer", count, wire.SegmentLines)
	case s.position(count) > wire.MaxLogLines:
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
	at     wire.Time // the service's date for the record
}

// forged reports, after settle, that the signature did not verify. A record
// whose key is not listed has a fault of its own, and no signature to check.
func (sig *signature) forged() bool { return sig != nil && !sig.Valid }

// expect queues a signature under key, unless key is nil.
func (s *segment) expect(index int, record *wire.Envelope, key *wire.JWK, at wire.Time) *signature {
	if key == nil {
		return nil
	}
	sig := &signature{record.Check(*key), index, record, key, at}
	s.queued = append(s.queued, sig)
	return sig
}

// expectAuthorized is expect for a record signed under the authority.
func (s *segment) expectAuthorized(index int, record *wire.Envelope, cited wire.Citation, scope rules.Scope) *signature {
	authorization, faults := s.logs.authorize(cited, record.Kid, scope)
	s.fail(index, faults)
	signed := signing{cited.Authority, record.Kid}
	s.checked.Signings[signed] = max(s.checked.Signings[signed], cited.At)
	if authorization.Withdrawn {
		s.checked.Withdrawn[record.Kid]++
	}
	return s.expect(index, record, authorization.Key, cited.At)
}

// settle checks the queued signatures.
func (s *segment) settle() {
	checks := make([]*es256.Check, len(s.queued))
	for i, sig := range s.queued {
		checks[i] = &sig.Check
	}
	s.logs.signatures.Verify(checks)
	for _, sig := range s.queued {
		if !sig.Valid {
			s.fail(sig.index, rules.BadSignature(sig.record))
			continue
		}
		record := signedRecord{member: s.Path, line: sig.index + 1, kid: sig.record.Kid, key: *sig.key, at: sig.at}
		s.fail(sig.index, s.logs.noteUse(&s.uses, record))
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
