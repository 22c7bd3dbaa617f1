package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// soundRecord is a line that is neither malformed nor forged. For any other, Body is nil.
type soundRecord[T any] struct {
	Digest wire.Digest
	Body   *T
}

// checkSignedLines checks the new lines of a log of one signed record a line.
func checkSignedLines[L interface{ Token() string }, T wire.AuthorityRecord](
	s *segment, lines [][]byte, scopeOf func(*T) rules.Scope,
) []soundRecord[T] {
	records := make([]soundRecord[T], len(lines))
	first := s.earlier.Lines
	for base := 0; base < len(lines); base += batchLines {
		var signatures []*signature
		for i := base; i < min(base+batchLines, len(lines)); i++ {
			line := decodeLine[L](s, first+i, lines[i])
			if line == nil {
				continue
			}
			record := parseRecord[T](s, first+i, (*line).Token())
			if record == nil {
				continue
			}
			records[i] = soundRecord[T]{record.Digest, record.Body}
			signatures = append(signatures, s.expectAuthorized(first+i, &record.Envelope, (*record.Body).Cite(),
				scopeOf(record.Body)))
		}
		s.settle()
		for _, sig := range signatures {
			if sig.forged() {
				records[sig.index-first] = soundRecord[T]{}
			}
		}
	}
	return records
}

// takeEach takes in records that start at an index of the segment.
func takeEach[T any](
	s *segment, first int, records []soundRecord[T], take func(position int, digest wire.Digest, record *T),
) {
	for i, record := range records {
		if record.Body == nil {
			s.logs.state[s.place.Section].lossy = true
		} else {
			take(s.position(first+i), record.Digest, record.Body)
		}
	}
}

func (s *segment) checkPayments(lines [][]byte) {
	l, facts := s.logs, &s.logs.facts
	records := checkSignedLines[wire.PaymentLine](s, lines,
		func(*wire.Payment) rules.Scope { return facts.Agreement.Scope() })
	s.takeIn = func() {
		if earlier := s.earlier; earlier.Lines > 0 {
			facts.Payments = append(facts.Payments, l.earlier.payments[s.position(0):s.position(earlier.Lines)]...)
			facts.AgreementState.Confirmed = earlier.Lifecycle.Confirmed
			l.state[wire.Payments].previous = earlier.LastAt
		}
		takeEach(s, s.earlier.Lines, records, l.takePayment)
	}
}

func (l *logs) takePayment(position int, digest wire.Digest, payment *wire.Payment) {
	facts := &l.facts
	l.checkTime(wire.Payments, position, payment.IssuedAt)
	l.addAtPosition(wire.Payments, position, facts.Agreement.AddPayment(&facts.AgreementState, payment))
	facts.Payments = append(facts.Payments, claims.Payment{
		Digest: digest, ID: payment.PaymentID, State: payment.State, IssuedAt: payment.IssuedAt,
	})
}

func (s *segment) checkStatuses(lines [][]byte) {
	l, facts := s.logs, &s.logs.facts
	records := checkSignedLines[wire.StatusLine](s, lines,
		func(*wire.Status) rules.Scope { return facts.Agreement.Scope() })
	s.takeIn = func() {
		if earlier := s.earlier; earlier.Lines > 0 {
			facts.Statuses = append(facts.Statuses, l.earlier.statuses[s.position(0):s.position(earlier.Lines)]...)
			facts.AgreementState.Final = earlier.Lifecycle.Final
			facts.AgreementState.LastActive = earlier.Lifecycle.LastActive
			l.state[wire.Statuses].previous = earlier.LastAt
		}
		takeEach(s, s.earlier.Lines, records, l.takeStatus)
	}
}

func (l *logs) takeStatus(position int, digest wire.Digest, status *wire.Status) {
	facts := &l.facts
	l.checkTime(wire.Statuses, position, status.IssuedAt)
	l.addAtPosition(wire.Statuses, position, facts.Agreement.AddStatus(&facts.AgreementState, status))
	facts.Statuses = append(facts.Statuses, digest)
}

func (s *segment) checkAdmissions(lines [][]byte) {
	l, first := s.logs, s.earlier.Lines
	records := make([]soundRecord[wire.Admission], len(lines))
	for i, line := range lines {
		records[i].Body = decodeLine[wire.Admission](s, first+i, line)
	}
	s.takeIn = func() {
		// A new revocation, or a lost payment, bears on the earlier lines too.
		for index := range first {
			admission, _ := l.earlier.admissions.At(s.position(index))
			l.takeAdmission(s.position(index), &admission)
		}
		takeEach(s, first, records,
			func(position int, _ wire.Digest, admission *wire.Admission) { l.takeAdmission(position, admission) })
	}
}

func (l *logs) takeAdmission(position int, admission *wire.Admission) {
	facts := &l.facts
	l.checkTime(wire.Admissions, position, admission.AdmittedAt)
	faults := append(facts.Parties.CheckGateway(admission.GatewayID),
		facts.Agreement.CheckAdmission(&facts.AgreementState, admission)...)
	if l.complete(wire.Payments) {
		faults = append(faults, facts.Agreement.CheckPaid(&facts.AgreementState, admission.AdmittedAt)...)
	}
	if facts.Admissions.Find(admission.RequestID) != claims.None {
		faults = append(faults, wire.Faultf(wire.DuplicateRecord, "an earlier admission has the request_id %q",
			admission.RequestID)...)
	} else {
		facts.Admissions.Add(admission)
	}
	l.addAtPosition(wire.Admissions, position, faults)
}

// maxKeptAssetSegments bounds the asset records that are kept whole for the next
// snapshot. Those after them are checked again.
const maxKeptAssetSegments = 8

// assetLinks is what decides whether an asset belongs in the bundle.
type assetLinks struct {
	position     int
	dependencies []*claims.Asset
	reached      bool
}

func (s *segment) checkAssets(lines [][]byte) {
	binding := s.logs.facts.Agreement.Binding
	scopeOf := func(asset *wire.Asset) rules.Scope { return rules.Scope{Binding: binding, Resource: asset.ResourceURL} }
	records := slices.Concat(s.earlier.Assets, checkSignedLines[wire.AssetLine](s, lines, scopeOf))
	if s.place.Number <= maxKeptAssetSegments {
		s.checked.Assets = records
	}
	s.takeIn = func() { takeEach(s, 0, records, s.logs.takeAsset) }
}

func (l *logs) takeAsset(position int, digest wire.Digest, asset *wire.Asset) {
	agreement := l.facts.Agreement
	faults := append(rules.CheckAsset(agreement.Binding.Origin, asset), l.checkNotAfterSnapshot(asset.PublishedAt)...)
	links := assetLinks{position: position, reached: digest == *agreement.Offer.Body.AssetDigest}
	if links.reached {
		faults = append(faults, agreement.CheckOfferedAsset(asset)...)
	}
	for _, dependency := range asset.Dependencies {
		if earlier := l.facts.Assets[dependency]; earlier != nil {
			links.dependencies = append(links.dependencies, earlier)
			continue
		}
		l.assetMissing = true
		if !l.state[wire.Assets].lossy {
			faults = append(faults, wire.Faultf(wire.MissingAsset,
				"asset %q depends on %s, which is no earlier asset in the log", asset.AssetID, dependency)...)
		}
	}
	version := [2]wire.ID{asset.AssetID, asset.VersionID}
	if l.assetVersions[version] {
		faults = append(faults, wire.Faultf(wire.DuplicateRecord, "an earlier line has version %q of asset %q",
			asset.VersionID, asset.AssetID)...)
	}
	l.assetVersions[version] = true
	if l.facts.Assets[digest] == nil {
		l.facts.Assets[digest] = &claims.Asset{Ordinal: len(l.assets), Content: asset.ContentDigest, Bytes: asset.Bytes}
		l.assets = append(l.assets, links)
	}
	l.addAtPosition(wire.Assets, position, faults)
}

// reachAsset notes that a record names an asset.
func (l *logs) reachAsset(digest wire.Digest) wire.Faults {
	if asset := l.facts.Assets[digest]; asset != nil {
		l.assets[asset.Ordinal].reached = true
		return nil
	}
	l.assetMissing = true
	if l.complete(wire.Assets) {
		return wire.Faultf(wire.MissingAsset, "its asset_digest, %s, names no asset in the log", digest)
	}
	return nil
}

func (l *logs) finishAssets() {
	if offered := l.facts.Agreement.Offer.Body.AssetDigest; offered != nil {
		l.addAt(wire.OfferPath, l.reachAsset(*offered))
	}
	// What a missing asset or a lost report would have reached cannot be told.
	if l.assetMissing || !l.complete(wire.Assets) || !l.complete(wire.Reports) {
		return
	}
	for i := range slices.Backward(l.assets) {
		for _, dependency := range l.assets[i].dependencies {
			l.assets[dependency.Ordinal].reached = l.assets[dependency.Ordinal].reached || l.assets[i].reached
		}
	}
	for _, asset := range l.assets {
		if !asset.reached && l.stopIfFull() == nil {
			l.addAtPosition(wire.Assets, asset.position, wire.WithHint(wire.Hints[wire.MalformedRecord],
				wire.Faultf(wire.InventoryMismatch, "neither the offer nor a report reaches this asset")))
		}
	}
}
