package transfer

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/disposal"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// This file leaves the evidence of discarded agreements behind.

// plan finds the discards that are to be carried out now, and notes those that may not be.
func (t *transfer) plan(decisions []types.Decision) error {
	k := t.source.checker
	t.dropping, t.spared = map[wire.Digest]bool{}, map[storage.Agreement]bool{}
	if !k.Known.HasDiscards() {
		return nil
	}
	present := map[storage.Agreement]bool{}
	err := storage.Each(k.Rows, func(row *storage.AgreementRow) error {
		if k.Known.HasDiscard(row.Agreement) {
			present[row.Agreement] = true
		}
		return nil
	})
	if err != nil || len(present) == 0 {
		return err
	}
	start := func() *query.Query {
		q := query.New(k.Rows, k.Verifier, k.Stamps)
		q.Known = k.Known
		return q
	}
	all, _, err := disposal.Find(start, types.Filter{}, types.CaseOptions{Decisions: decisions})
	if err == nil {
		err = t.verifyDiscarded()
	}
	if wire.IsVerdict(err) {
		for _, of := range slices.SortedFunc(maps.Keys(present), storage.Agreement.Compare) {
			t.spare(of, "the archive is damaged, which could hide a case; copy the new one again")
		}
		return nil
	}
	for _, d := range all {
		switch of := (storage.Agreement{Origin: d.Origin, ServiceID: d.ServiceID, AgreementID: d.AgreementID}); {
		case !present[of]:
		case d.Obstacle != "":
			t.spare(of, d.Obstacle)
		case !d.Decided:
			t.spare(of, "the archive has a snapshot that its discard does not list; decide again")
		default:
			for _, id := range d.SnapshotIDs {
				snapshot, _ := wire.Parse[wire.Digest](id)
				t.dropping[snapshot] = true
			}
		}
	}
	return err
}

// verifyDiscarded holds the recorded figures, on which the rules of a discard rest, against the evidence.
// Nothing can show afterwards that they were forged.
func (t *transfer) verifyDiscarded() error {
	k := t.source.checker
	var damage wire.Faults
	isListed := func(summary *storage.Summary) bool { return k.Known.DiscardOf(summary.Snapshot) != nil }
	between, err := k.Verify(isListed, func(result types.Checked) error {
		switch result.Status {
		case types.StatusDamaged:
			damage = storage.Capped(damage, result.Faults)
		case types.StatusUnchecked:
			const message = "snapshot %s has figures of a later release, which this one cannot confirm"
			damage = storage.Capped(damage, storage.Damage("copy with that release", message, result.SnapshotID))
		}
		return nil
	})
	if err != nil {
		return err
	}
	t.result.Damage = slices.Concat(t.result.Damage, damage, between)
	return storage.AsError(damage, between)
}

func (t *transfer) spare(of storage.Agreement, obstacle string) {
	t.spared[of] = true
	t.result.Spared = append(t.result.Spared,
		types.Disposal{Origin: of.Origin, ServiceID: of.ServiceID, AgreementID: of.AgreementID, Obstacle: obstacle})
}

// isHole reports whether only a snapshot's link is to be taken. That is so also of a hole that has lost its row.
func (t *transfer) isHole(entry storage.Entry) (bool, error) {
	if t.dropping[entry.Snapshot] {
		return true, t.source.trace(entry.Snapshot)
	}
	known := t.source.checker.Known
	d := known.DiscardOf(entry.Snapshot)
	if d == nil || entry.Summary != nil {
		return false, nil
	}
	if _, err := t.source.files.Tokens(entry.Snapshot); !wire.IsVerdict(err) {
		return false, err
	}
	return entry.IsHole() || known.IsDiscarded(cases.AgreementOf(d)), nil
}

// trace reads a snapshot's files, or they would pass for those of an import that was removed.
func (s *source) trace(id wire.Digest) error {
	stored, err := s.files.Snapshot(id)
	if err != nil {
		return storage.UnlessFault(err)
	}
	for _, listed := range stored.Body.Members {
		if s.traced[listed.Digest] {
			continue
		}
		s.traced[listed.Digest] = true
		if _, err := stored.Member(listed); storage.UnlessFault(err) != nil {
			return err
		}
	}
	return nil
}

// hole readies a snapshot's link and stamps. Those hold only digests, and a kept head covers them.
func (t *transfer) hole(link storage.Link, there storage.Entry) (*ingest.Snapshot, error) {
	sound, damaged, err := t.source.checker.Stamps.OfHole(link.Number)
	if err != nil {
		return nil, err
	}
	if there.Summary == nil {
		t.result.Discarded++
	} else {
		t.result.Lingering++
		// Its check requires the signature that a stamp covers.
		signed, err := blobs.New(t.target).Tokens(link.Snapshot)
		if err := storage.UnlessFault(err); err != nil {
			return nil, err
		}
		intact := len(sound)
		sound = slices.DeleteFunc(sound, func(s stamps.Stamp) bool { return !s.CoversAny(signed) })
		damaged = damaged || len(sound) < intact
	}
	if damaged {
		t.source.leave(link.Snapshot, stamps.Lost(link.Snapshot))
	}
	if len(there.Faults()) == 0 && len(sound) == 0 {
		return nil, nil
	}
	return &ingest.Snapshot{ID: link.Snapshot, Stamps: sound, IsHole: true}, nil
}

// mask takes the ids of discarded agreements out of a shipment's record.
func (t *transfer) mask(record *shipments.Record) {
	for i, item := range record.Items {
		of := storage.AgreementOf(record.Statement.Body.Binding, item.Agreement)
		if t.source.checker.Known.IsDiscarded(of) && !t.spared[of] {
			record.Items[i].Mask()
		}
	}
}

// forget removes what the verifier has cached of the discarded agreements.
func (t *transfer) forget(archive string) error {
	known := t.source.checker.Known
	if !known.HasDiscards() {
		return nil
	}
	states, err := cache.OpenStates(archive)
	for of := range known.Discards() {
		service := wire.Binding{Origin: wire.Origin(of.Origin), ServiceID: wire.ID(of.ServiceID)}
		states.Forget(service, wire.ID(of.AgreementID))
	}
	return err
}
