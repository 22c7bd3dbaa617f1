package query

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// View is a snapshot as it was recorded, and as today's trust file sees it.
type View struct {
	*storage.Summary
	Row   *storage.AgreementRow
	Trust types.Trust
	// Refusal says why it is not trusted.
	Refusal wire.Faults
	// Stamp is the effective one, or nil.
	Stamp *stamps.Checked

	loaded      derive.Loaded
	compromised []rules.Compromise
}

// View applies the trust file to a summary.
func (q *Query) View(row *storage.AgreementRow, summary *storage.Summary) (*View, error) {
	loaded, err := q.Loader.Load(summary)
	if err != nil {
		return nil, err
	}
	q.note(loaded.Damage)
	v := &View{Summary: loaded.Summary, Row: row, Trust: types.TrustNotChecked, loaded: loaded}
	if q.anchors == nil {
		return v, nil
	}
	if len(q.anchors.TimestampAuthorities) > 0 {
		found, lost, err := q.Stamps.Of(summary.Number)
		if err != nil {
			return nil, err
		}
		if lost > 0 {
			q.note(stamps.Lost(summary.Snapshot))
		}
		v.Stamp = stamps.Effective(found)
	}
	v.Refusal = loaded.Unreadable
	if loaded.TrustInputs != nil {
		assessment := verifier.Reassess(loaded.TrustInputs, derive.Dates(v.Summary), q.anchors, v.Stamp.Time())
		v.Refusal, v.compromised = assessment.Faults, assessment.Compromised
	}
	v.Trust = types.Trusted
	if len(v.Refusal) > 0 {
		v.Trust = types.Untrusted
	}
	return v, nil
}

// Listed describes the snapshot for a caller.
func (v *View) Listed() types.Listed {
	listed := types.Listed{Snapshot: derive.Describe(v.Row, v.Summary), Trust: v.Trust}
	if v.loaded.Partial {
		listed.Gaps = nil
	}
	if v.Trust == types.Untrusted {
		listed.Retention = new(types.RetentionUntrusted)
	}
	if v.Stamp != nil {
		listed.StampedAt = new(v.Stamp.At.Std())
	}
	return listed
}

// counts reports whether the figures may be added to an answer.
func (v *View) counts() bool { return v.Trust != types.Untrusted && !v.loaded.Partial }

// madeAt returns the time of the receipt, if that is known.
func (v *View) madeAt() wire.Time { return cmp.Or(v.ReceiptAt, v.SnapshotAt) }

// items returns a snapshot's unresolved copies, findings, gaps and copies, in no order.
func (q *Query) items(v *View) ([]*storage.Item, error) {
	if v.loaded.Derived != nil {
		return slices.Collect(v.loaded.Derived.Items), nil
	}
	details, err := q.Rows.Details(v.Row.ID)
	if err != nil {
		return nil, err
	}
	live := storage.LiveItems(details, v.LastDetail)
	// The loss of a table's last rows leaves no gap in its ids.
	isLast := func(row *storage.Detail) bool { return row.ID == v.LastDetail }
	if !derive.IsWhole(v.Summary, len(live)) || v.LastDetail != 0 && !slices.ContainsFunc(details, isLast) {
		q.note(derive.LostDetails(v.Summary))
	}
	if v.loaded.Partial {
		return derive.Conflicts(live), nil
	}
	return live, nil
}

// partyTrust says how far a snapshot's party is trusted.
func (q *Query) partyTrust(v *View, party wire.ID) string {
	switch {
	case v.Trust == types.Untrusted:
		return string(types.Untrusted)
	case v.Trust == types.Trusted && q.originOf(v).Pinned(party, v.compromised):
		return rules.Pinned
	}
	return rules.ServiceAttested
}

// originOf returns what the trust file has on a trusted snapshot's origin.
func (q *Query) originOf(v *View) rules.OriginAnchors {
	return q.anchors.Origins[v.loaded.TrustInputs.Binding.Origin]
}

func (q *Query) parties(v *View) (parties []types.Party) {
	if v.loaded.TrustInputs == nil {
		return nil
	}
	for _, key := range v.loaded.TrustInputs.Parties {
		party := types.Party{ID: string(key.PartyID), Role: string(key.Role), Trust: q.partyTrust(v, key.PartyID)}
		if !slices.ContainsFunc(parties, func(other types.Party) bool { return other.ID == party.ID }) {
			parties = append(parties, party)
		}
	}
	return parties
}

func (q *Query) signer(v *View) types.Signer {
	signer := types.Signer{SignerID: v.Signer, SignerTrust: q.partyTrust(v, wire.ID(v.Signer))}
	if signer.SignerTrust == rules.Pinned {
		principals := q.originOf(v).Principals[wire.ID(v.Signer)]
		signer.PinnedForPrincipal = slices.Contains(principals, v.loaded.TrustInputs.Principal)
	}
	return signer
}
