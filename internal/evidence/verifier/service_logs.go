package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkSignedLog is the first stage of a log of one signed record a line. Its
// second stage calls take with each record that is neither malformed nor forged.
func checkSignedLog[L interface{ Token() string }, T wire.AuthorityRecord](
	s *segment, lines [][]byte, scopeOf func(*T) rules.Scope, take func(position int, digest wire.Digest, record *T),
) func() {
	type sound struct {
		digest wire.Digest
		body   *T
	}
	records := make([]sound, len(lines))
	for base := 0; base < len(lines); base += batchLines {
		var signatures []*signature
		for index := base; index < min(base+batchLines, len(lines)); index++ {
			if line := decodeLine[L](s, index, lines[index]); line != nil {
				if record := parseRecord[T](s, index, (*line).Token()); record != nil {
					records[index] = sound{record.Digest, record.Body}
					signatures = append(signatures, s.expectAuthorized(index, &record.Envelope, (*record.Body).Cite(), scopeOf(record.Body)))
				}
			}
		}
		s.settle()
		for _, sig := range signatures {
			if sig.forged() {
				records[sig.index] = sound{}
			}
		}
	}
	return func() {
		for index, record := range records {
			if record.body == nil {
				s.logs.state[s.place.Section].lossy = true
			} else {
				take(s.position(index), record.digest, record.body)
			}
		}
	}
}

func (s *segment) checkPayments(lines [][]byte) func() {
	l, facts := s.logs, &s.logs.facts
	return checkSignedLog[wire.PaymentLine](s, lines,
		func(*wire.Payment) rules.Scope { return facts.Agreement.Scope() },
		func(position int, digest wire.Digest, payment *wire.Payment) {
			l.checkTime(wire.Payments, position, payment.IssuedAt)
			l.addAtPosition(wire.Payments, position, facts.Agreement.AddPayment(&facts.Standing, payment))
			facts.Payments = append(facts.Payments, claims.Payment{Digest: digest, ID: payment.PaymentID, State: payment.State, IssuedAt: payment.IssuedAt})
		})
}

func (s *segment) checkStatuses(lines [][]byte) func() {
	l, facts := s.logs, &s.logs.facts
	return checkSignedLog[wire.StatusLine](s, lines,
		func(*wire.Status) rules.Scope { return facts.Agreement.Scope() },
		func(position int, digest wire.Digest, status *wire.Status) {
			l.checkTime(wire.Statuses, position, status.IssuedAt)
			l.addAtPosition(wire.Statuses, position, facts.Agreement.AddStatus(&facts.Standing, status))
			facts.Statuses = append(facts.Statuses, digest)
		})
}

func (s *segment) checkAdmissions(lines [][]byte) func() {
	admissions := make([]*wire.Admission, len(lines))
	for index, line := range lines {
		admissions[index] = decodeLine[wire.Admission](s, index, line)
	}
	return func() {
		for index, admission := range admissions {
			if admission == nil {
				s.logs.state[wire.Admissions].lossy = true
			} else {
				s.logs.takeAdmission(s.position(index), admission)
			}
		}
	}
}

func (l *logs) takeAdmission(position int, admission *wire.Admission) {
	facts := &l.facts
	l.checkTime(wire.Admissions, position, admission.AdmittedAt)
	faults := append(facts.Parties.CheckGateway(admission.GatewayID), facts.Agreement.CheckAdmission(&facts.Standing, admission)...)
	if l.complete(wire.Payments) {
		faults = append(faults, facts.Agreement.CheckPaid(&facts.Standing, admission.AdmittedAt)...)
	}
	if facts.Admissions.Find(admission.RequestID) != claims.None {
		faults = append(faults, wire.Faultf(wire.DuplicateRecord, "an earlier admission has the request_id %q", admission.RequestID)...)
	} else {
		facts.Admissions.Add(admission)
	}
	l.addAtPosition(wire.Admissions, position, faults)
}

// assetLinks is what decides whether an asset belongs in the bundle.
type assetLinks struct {
	position     int
	dependencies []*claims.Asset
	reached      bool
}

func (s *segment) checkAssets(lines [][]byte) func() {
	binding := s.logs.facts.Agreement.Binding
	return checkSignedLog[wire.AssetLine](s, lines,
		func(asset *wire.Asset) rules.Scope { return rules.Scope{Binding: binding, Resource: asset.ResourceURL} },
		s.logs.takeAsset)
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
		} else if l.assetMissing = true; !l.state[wire.Assets].lossy {
			faults = append(faults, wire.Faultf(wire.MissingAsset, "asset %q depends on %s, which is no earlier asset in the log", asset.AssetID, dependency)...)
		}
	}
	version := [2]wire.ID{asset.AssetID, asset.VersionID}
	if l.assetVersions[version] {
		faults = append(faults, wire.Faultf(wire.DuplicateRecord, "an earlier line has version %q of asset %q", asset.VersionID, asset.AssetID)...)
	}
	if l.assetVersions[version] = true; l.facts.Assets[digest] == nil {
		l.facts.Assets[digest] = &claims.Asset{Ordinal: len(l.assets), Content: asset.ContentDigest, Bytes: asset.Bytes}
		l.assets = append(l.assets, links)
	}
	l.addAtPosition(wire.Assets, position, faults)
}

// reachAsset notes that a record names an asset.
func (l *logs) reachAsset(digest wire.Digest) wire.Faults {
	if asset := l.facts.Assets[digest]; asset != nil {
		l.assets[asset.Ordinal].reached = true
	} else if l.assetMissing = true; l.complete(wire.Assets) {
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
