package query

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// readShipments reads the records of shipments, unless that is done.
func (q *Query) readShipments() (err error) {
	if q.Err != nil || q.Shipments != nil {
		return q.Err
	}
	if q.Shipments, err = shipments.Read(q.Rows, q.Known); err != nil {
		return err
	}
	q.note(q.Shipments.Damage)
	if q.anchors == nil {
		return nil
	}
	return q.Shipments.Judge(q.Files, q.anchors)
}

// FreshAt takes an agreement's newest snapshot. It returns the time up to which that tells all: its
// own, or that of a shipment which vouches for it.
func (q *Query) FreshAt(newest *View) (wire.Time, error) {
	inputs := newest.loaded.TrustInputs
	outstanding, err := q.Shipments.OutstandingSince(newest.Row.Agreement, newest.SnapshotAt)
	if err != nil || outstanding != 0 || inputs == nil {
		return newest.SnapshotAt, err
	}
	return max(newest.SnapshotAt, q.Shipments.FreshAt(newest.Snapshot, inputs.Binding, inputs.Resource)), nil
}

// applyShipments notes what they say for and against the agreement.
func (a *Agreement) applyShipments() (err error) {
	if err := a.q.readShipments(); err != nil {
		return err
	}
	index, agreement := a.q.Shipments, a.newest.Row.Agreement
	a.missingShipment = index.MissingOf(agreement)
	a.outstandingSince, err = index.OutstandingSince(agreement, a.newest.SnapshotAt)
	a.freshAt = a.Current.SnapshotAt
	if err == nil && !a.fellBack() && a.Current.counts() {
		a.freshAt, err = a.q.FreshAt(a.newest)
	}
	return err
}

// vouchedAt is nil unless a shipment vouches for the snapshot that counts, at a later time than its own.
func (a *Agreement) vouchedAt() *time.Time {
	if a.freshAt <= a.Current.SnapshotAt {
		return nil
	}
	return new(a.freshAt.Std())
}

// coverShipments notes the shipments' doubts that no agreement in the archive bears. An agreement
// that never arrived may be any company's, so only its origin, service and id can rule it out.
func (s *Scan) coverShipments(q *Query) error {
	for _, r := range q.Shipments.All {
		if len(r.Refusal) == 0 {
			s.horizon = max(s.horizon, r.Body.ShippedAt)
		}
	}
	for _, chain := range q.Shipments.Chains() {
		if !mayConcern(s.filter, serviceOf(chain)) {
			continue
		}
		if s.chains = append(s.chains, chain); chain.MissingSequence > 0 {
			s.Coverage.BrokenChains = append(s.Coverage.BrokenChains, chain)
		}
	}
	all, err := q.Shipments.Outstanding()
	for _, outstanding := range all {
		if outstanding.SnapshotID == nil && mayConcern(s.filter, agreementOf(outstanding)) {
			s.Coverage.Absent = append(s.Coverage.Absent, outstanding)
		}
	}
	return err
}

func serviceOf(c types.Chain) storage.Agreement {
	return storage.Agreement{Origin: c.Origin, ServiceID: c.ServiceID}
}

func agreementOf(o types.Outstanding) storage.Agreement {
	return storage.Agreement{Origin: o.Origin, ServiceID: o.ServiceID, AgreementID: o.AgreementID}
}

// DoubtShipments adds those doubts to a group's answer.
func (s *Scan) DoubtShipments(t *answer.Tally) {
	t.Doubt(answer.BrokenChain, len(s.Coverage.BrokenChains) > 0)
	t.Doubt(answer.Outstanding, len(s.Coverage.Absent) > 0)
}

// untoldPeriods returns the time of which a snapshot that did not arrive may tell.
func (a *Agreement) untoldPeriods() []period {
	if a.outstandingSince == 0 && a.missingShipment == 0 {
		return nil
	}
	return []period{{a.Current.madeAt(), storage.Newest}}
}
