package shipments

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// debt is a snapshot that a shipment owed, and that did not reach the archive with it.
type debt struct {
	at       wire.Time
	snapshot *wire.Digest // nil if it was not exported
}

func (x *Index) owe(r *Recorded, id wire.ID, snapshot *wire.Digest) {
	agreement := storage.AgreementOf(r.Body.Binding, id)
	x.owed[agreement] = append(x.owed[agreement], debt{r.Body.ShippedAt, snapshot})
}

// unmask gives the debts that are noted under a mask to their agreement, if the archive has that.
func (x *Index) unmask() error {
	isMasked := func(of storage.Agreement) bool { return storage.IsMask(of.AgreementID) }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(x.owed)), isMasked) {
		return nil
	}
	return storage.Each(x.rows, func(row *storage.AgreementRow) error {
		if masked := row.Masked(); x.owed[masked] != nil {
			x.owed[row.Agreement] = append(x.owed[row.Agreement], x.owed[masked]...)
			delete(x.owed, masked)
		}
		return nil
	})
}

// Outstanding lists the agreements that are, in order. A discarded one never is.
func (x *Index) Outstanding() (all []types.Outstanding, err error) {
	for _, agreement := range slices.SortedFunc(maps.Keys(x.owed), storage.Agreement.Compare) {
		if x.known.IsDiscarded(agreement) {
			continue
		}
		outstanding := types.Outstanding{Origin: agreement.Origin, ServiceID: agreement.ServiceID, AgreementID: agreement.AgreementID}
		newest, err := history.NewestOf(x.rows, agreement)
		if err != nil {
			return nil, err
		}
		var newestAt wire.Time
		if newest != nil {
			newestAt, outstanding.SnapshotID = newest.SnapshotAt, new(newest.Snapshot.String())
		}
		since, err := x.OutstandingSince(agreement, newestAt)
		if err != nil {
			return nil, err
		}
		if since != 0 {
			outstanding.Since = since.Std()
			all = append(all, outstanding)
		}
	}
	return all, nil
}

// OutstandingSince returns the earliest shipped_at for which an agreement is outstanding, or 0.
// newest is the time of the archive's newest snapshot of it, or 0 if there is none.
func (x *Index) OutstandingSince(agreement storage.Agreement, newest wire.Time) (since wire.Time, err error) {
	for _, d := range x.owed[agreement] {
		if d.at <= newest || since != 0 && d.at >= since {
			continue
		}
		if d.snapshot != nil {
			entry, err := x.rows.Entry(*d.snapshot)
			if err != nil {
				return 0, err
			}
			if entry.Exists() {
				continue
			}
		}
		since = d.at
	}
	return since, nil
}

// vouches reports whether the shipment vouches for those agreements of a service that are not outstanding.
func (r *Recorded) vouches(service Service) bool {
	return r.authority != nil && r.Missing == 0 && r.Service() == service
}

// VouchedAt returns the latest time at which a shipment vouches for an agreement, or 0. newest is
// as in [Index.OutstandingSince].
func (x *Index) VouchedAt(agreement storage.Agreement, newest wire.Time) (wire.Time, error) {
	if since, err := x.OutstandingSince(agreement, newest); since != 0 || err != nil {
		return 0, err
	}
	for _, r := range x.All {
		if r.vouches(Service{agreement.Origin, agreement.ServiceID}) {
			return r.Body.ShippedAt, nil
		}
	}
	return 0, nil
}

// IsAtRest reports whether a shipment brought a snapshot, and it was seen to be at rest.
func (x *Index) IsAtRest(snapshot wire.Digest) bool { return len(x.atRest[snapshot]) > 0 }

// FreshAt takes the newest snapshot of an agreement that is not outstanding. It returns the latest
// time at which a shipment vouches that a new one would show the same, or 0.
func (x *Index) FreshAt(snapshot wire.Digest, binding wire.Binding, resource wire.URL) wire.Time {
	brought := x.atRest[snapshot]
	if len(brought) == 0 {
		return 0
	}
	for _, r := range x.All {
		if r.vouches(serviceOf(binding)) && slices.ContainsFunc(brought, r.follows) && r.Body.Binding.Equal(binding) &&
			r.authority.Body.Bound(binding).Covers(resource) {
			return r.Body.ShippedAt
		}
	}
	return 0
}

// follows reports whether a shipment is this one, or one before it in its unbroken chain.
func (r *Recorded) follows(other *Recorded) bool {
	place := int(other.Body.Sequence - 1)
	return place < len(r.chain) && r.chain[place] == other
}

// Chains describes each service's newest shipment. Its chain is the one that counts, since a new
// chain is the way out of a broken one. See [Index.keepBreaks] for the exception.
func (x *Index) Chains() (chains []types.Chain) {
	for _, r := range x.All {
		if service := r.Service(); x.newest[service] == r {
			chains = append(chains, types.Chain{
				Origin: service.Origin, ServiceID: service.ServiceID, ShipmentID: r.Digest.String(),
				Sequence: int64(r.Body.Sequence), ShippedAt: r.Body.ShippedAt.Std(), MissingSequence: int64(r.Missing),
				BrokenAt: x.BrokenAt(r.Body), Refusal: r.Refusal,
			})
		}
	}
	return chains
}

// MissingOf returns the latest sequence that the chain of an agreement's service lacks, or 0.
func (x *Index) MissingOf(agreement storage.Agreement) int64 {
	if r := x.newest[Service{agreement.Origin, agreement.ServiceID}]; r != nil {
		return int64(r.Missing)
	}
	return 0
}
