package verifier_test

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
)

// drawRevision returns one that follows previous, and may withdraw the service.
func (h history) drawRevision(r *rapid.T, previous *wire.Revision) *wire.Revision {
	next := must(wire.Decode[wire.Authority](previous.Bytes))
	next.Revision++
	next.PreviousDigest = &previous.Digest
	next.IssuedAt = drawTime(r, next.IssuedAt, 20)
	service := &next.Services[0]
	switch rapid.IntRange(0, 5).Draw(r, "withdrawal") {
	case 0:
		service.Capabilities = wire.Words{wire.ReceiveEvents}
	case 1:
		service.Capabilities = wire.Words{wire.ExportEvidence}
	case 2:
		service.Keys[0].JWK = h.drawKey(r)
	case 3:
		service.Keys[0].NotAfter = drawTime(r, next.IssuedAt+1, 40)
	case 4:
		service.ResourcePrefixes = nil
	}
	return must(wire.ParseDoc[wire.Authority](wire.Encode(next)))
}

// drawAnchors makes a few changes to a trust file under which the history is valid.
func (h history) drawAnchors(r *rapid.T) *rules.Anchors {
	anchors := h.anchors()
	pinned := rules.OriginAnchors{Revisions: slices.Clone(h.revisions), Pins: map[wire.ID][]wire.JWK{}, Principals: map[wire.ID][]wire.ID{}}
	if rapid.Bool().Draw(r, "all pinned") {
		for _, party := range h.parties() {
			pinned.Pins[party.PartyID] = []wire.JWK{party.JWK}
		}
	}
	for range rapid.IntRange(1, 3).Draw(r, "changes") {
		revision := rapid.IntRange(0, len(h.revisions)-1).Draw(r, "revision")
		party := rapid.SampledFrom([]wire.ID{"agent", "gateway", "other"}).Draw(r, "party")
		switch rapid.SampledFrom([]string{"compromise", "revise", "require", "compromise", "principal", "forget", "pin", "revoke", "fork"}).Draw(r, "change") {
		case "compromise":
			anchors.Compromised[h.drawKey(r).Thumbprint()] = drawTime(r, wire.TimeOf(noon), 60)
		case "revise":
			pinned.Revisions = append(pinned.Revisions, h.drawRevision(r, h.revisions[len(h.revisions)-1]))
		case "require":
			pinned.RequirePinned = true
		case "principal":
			pinned.Principals[party] = []wire.ID{rapid.SampledFrom([]wire.ID{"urn:example:search", "urn:example:other"}).Draw(r, "principal")}
		case "forget":
			pinned.Revisions = slices.DeleteFunc(pinned.Revisions, func(known *wire.Revision) bool { return known == h.revisions[revision] })
		case "pin":
			pinned.Pins[party] = []wire.JWK{h.drawKey(r)}
		case "revoke":
			anchors.Revoked[h.drawKey(r).Thumbprint()] = true
		case "fork":
			pinned.Revisions = append(pinned.Revisions, h.drawRevision(r, h.revisions[revision]))
		}
	}
	anchors.Origins[origin] = pinned
	return anchors
}

func TestReassessAgreesWithAFullVerification(t *testing.T) {
	authority := must(localtsa.New("test"))
	seeded.Check(t, rounds.Of(8, 30), func(r *rapid.T) {
		h := drawHistory(t, r, 2)
		files := h.snapshots[rapid.IntRange(0, 1).Draw(r, "snapshot")].All()
		first := must(verifier.Run(t.Context(), &source{files: files}, verifier.Config{Anchors: h.anchors()}))
		inputs, dates := first.TrustInputs()
		stored := must(wire.Decode[claims.TrustInputs](wire.Encode(inputs)))
		for range 30 {
			config := verifier.Config{Anchors: h.drawAnchors(r)}
			var stampedAt *wire.Time
			if rapid.Bool().Draw(r, "stamped") {
				stampedAt = new(drawTime(r, dates.SnapshotAt-120, 20))
				authority.SetTime(stampedAt.Std())
				config.Stamps = [][]byte{must(authority.Record(files[0].Data))}
				config.Anchors.TimestampAuthorities = [][]byte{authority.Certificate().Raw}
			}
			got := verifier.Reassess(stored, dates, config.Anchors, stampedAt)
			facts, err := verifier.Run(t.Context(), &source{files: files}, config)
			if faults, invalid := errors.AsType[wire.Faults](err); invalid {
				if !shareACode(faults, got.Faults) {
					r.Fatalf("got %v, want a fault of %v", got.Faults, faults)
				}
				continue
			}
			want := verifier.Assessment{Compromised: must(facts, err).Compromised}
			want.AllPinned = !slices.ContainsFunc(facts.Parties.Listed, func(party wire.Party) bool { return !facts.Pinned(party.PartyID) })
			if !reflect.DeepEqual(got, want) {
				r.Fatalf("got %+v, want %+v", got, want)
			}
		}
	})
}

func shareACode(a, b wire.Faults) bool {
	return slices.ContainsFunc(a, func(x wire.Fault) bool {
		return slices.ContainsFunc(b, func(y wire.Fault) bool { return x.Code == y.Code })
	})
}
