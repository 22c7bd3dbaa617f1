// Package history compares two snapshots of one agreement.
package history

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Relation is how two snapshots relate.
type Relation string

const (
	Consistent Relation = "consistent"
	Fork       Relation = "fork"
	Rollback   Relation = "rollback"
)

// Result is a relation and, unless it is Consistent, the first place at which
// the two snapshots part. Line is 0 when they have different receipts.
type Result struct {
	Relation Relation
	Member   string
	Line     int
}

// Trail is what a comparison needs of a verified snapshot.
type Trail struct {
	Manifest *wire.Manifest
	Receipt  wire.Digest
	// Lines returns the line digests of one segment that the manifest lists. It
	// is called only where the two snapshots list different files.
	Lines func(log wire.Section, number int) ([]wire.Digest, error)
}

var compared = []wire.Section{wire.Payments, wire.Statuses, wire.Admissions, wire.Reports}

// Compares reports whether a comparison covers a part of the layout.
func Compares(section wire.Section) bool { return slices.Contains(compared, section) }

func (t Trail) files() map[wire.Place]wire.Digest {
	files := map[wire.Place]wire.Digest{}
	for _, listed := range t.Manifest.Members {
		files[wire.PlaceOf(listed.Path)] = listed.Digest
	}
	return files
}

// Related reports whether two snapshots are of one agreement or one offer.
func Related(a, b *wire.Manifest) bool {
	offer := wire.PlaceOf(wire.OfferPath)
	return a.Binding.Origin == b.Binding.Origin && a.Binding.ServiceID == b.Binding.ServiceID &&
		(a.AgreementID == b.AgreementID || Trail{Manifest: a}.files()[offer] == Trail{Manifest: b}.files()[offer])
}

// Compare takes two related snapshots, in either order.
func Compare(a, b Trail) (Result, error) {
	if a.Receipt != b.Receipt {
		return Result{Fork, wire.ReceiptPath, 0}, nil
	}
	// lacks[i] is the first line that snapshot i lacks and the other has.
	var lacks [2]*Result
	trails, files := [2]Trail{a, b}, [2]map[wire.Place]wire.Digest{a.files(), b.files()}
	for _, log := range compared {
		position, shorter, err := partingPoint(trails, files, log)
		if err != nil {
			return Result{}, err
		}
		if position == claims.None {
			continue
		}
		member, line := log.Locate(position)
		if shorter == claims.None {
			return Result{Fork, member, line}, nil
		}
		if lacks[shorter] == nil {
			lacks[shorter] = &Result{Rollback, member, line}
		}
	}
	// With equal times either may be the earlier, so both must lack something.
	switch first, second := a.Manifest.SnapshotAt, b.Manifest.SnapshotAt; {
	case first > second && lacks[0] != nil:
		return *lacks[0], nil
	case first < second && lacks[1] != nil:
		return *lacks[1], nil
	case first == second && lacks[0] != nil && lacks[1] != nil:
		if wire.ComparePaths(lacks[0].Member, lacks[1].Member) < 0 {
			return *lacks[0], nil
		}
		return *lacks[1], nil
	}
	return Result{Relation: Consistent}, nil
}

// partingPoint returns the first position at which two logs differ, or None,
// and which of them has ended there, or None.
func partingPoint(
	trails [2]Trail, files [2]map[wire.Place]wire.Digest, log wire.Section,
) (position, shorter int, err error) {
	for place := (wire.Place{Section: log, Number: 1}); ; place.Number++ {
		first, inFirst := files[0][place]
		second, inSecond := files[1][place]
		position = (place.Number - 1) * wire.SegmentLines
		switch {
		case !inFirst && !inSecond:
			return claims.None, claims.None, nil
		case !inFirst:
			return position, 0, nil
		case !inSecond:
			return position, 1, nil
		case first == second:
			continue
		}
		var lines [2][]wire.Digest
		for i, trail := range trails {
			if lines[i], err = trail.Lines(log, place.Number); err != nil {
				return 0, 0, err
			}
		}
		for line := range max(len(lines[0]), len(lines[1])) {
			switch {
			case line == len(lines[0]):
				return position + line, 0, nil
			case line == len(lines[1]):
				return position + line, 1, nil
			case lines[0][line] != lines[1][line]:
				return position + line, claims.None, nil
			}
		}
	}
}

// TrailOf reads a snapshot's line digests from its index, when they are asked for.
func TrailOf(f *claims.Facts) Trail {
	return trailOver(f, indexedLogs(f))
}

// CopiedTrailOf copies the digests, so that the index can be freed.
func CopiedTrailOf(f *claims.Facts) Trail {
	logs := indexedLogs(f)
	for section, log := range logs {
		digests := log.between(0, log.length)
		logs[section] = digestLog{len(digests), func(position int) wire.Digest { return digests[position] }}
	}
	return trailOver(f, logs)
}

func trailOver(f *claims.Facts, logs map[wire.Section]digestLog) Trail {
	return Trail{f.Manifest, f.Agreement.Receipt.Digest, func(section wire.Section, number int) ([]wire.Digest, error) {
		return logs[section].between((number-1)*wire.SegmentLines, number*wire.SegmentLines), nil
	}}
}

// digestLog gives the digest of each line of a log.
type digestLog struct {
	length int
	at     func(position int) wire.Digest
}

func (l digestLog) between(first, end int) []wire.Digest {
	digests := make([]wire.Digest, min(end, l.length)-first)
	for i := range digests {
		digests[i] = l.at(first + i)
	}
	return digests
}

func indexedLogs(f *claims.Facts) map[wire.Section]digestLog {
	admission := func(position int) wire.Digest {
		line, _ := f.Admissions.At(position)
		return admissionDigest(&line)
	}
	return map[wire.Section]digestLog{
		wire.Payments:   {len(f.Payments), func(position int) wire.Digest { return f.Payments[position].Digest }},
		wire.Statuses:   {len(f.Statuses), func(position int) wire.Digest { return f.Statuses[position] }},
		wire.Admissions: {f.Admissions.Len(), admission},
		wire.Reports:    {f.Reports.Len(), func(position int) wire.Digest { return f.Reports.At(position).IntakeDigest }},
	}
}

// admissionDigest compares admissions by value, however they were spaced.
func admissionDigest(admission *wire.Admission) wire.Digest {
	return wire.DigestOf(wire.Encode(admission))
}

// LinesOf returns the line digests of a segment that was once verified.
func LinesOf(log wire.Section, segment []byte) ([]wire.Digest, error) {
	digestOf := map[wire.Section]func([]byte) (wire.Digest, error){
		wire.Payments: signedDigest[wire.PaymentLine],
		wire.Statuses: signedDigest[wire.StatusLine],
		wire.Reports:  signedDigest[wire.ReportLine],
		wire.Admissions: func(line []byte) (wire.Digest, error) {
			admission, err := wire.Decode[wire.Admission](line)
			return admissionDigest(admission), err
		},
	}[log]
	var digests []wire.Digest
	for line := range bytes.Lines(segment) {
		digest, err := digestOf(line)
		if err != nil {
			return nil, fmt.Errorf("line %d of a segment of the %s log: %w", len(digests)+1, log, err)
		}
		digests = append(digests, digest)
	}
	return digests, nil
}

func signedDigest[L interface{ Token() string }](text []byte) (wire.Digest, error) {
	line, err := wire.Decode[L](text)
	if err != nil {
		return wire.Digest{}, err
	}
	envelope, err := wire.ParseEnvelope((*line).Token())
	return envelope.Digest, err
}
