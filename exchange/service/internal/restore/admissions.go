package restore

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// expectAdmissions notes the kept admissions that can follow the agreement's latest row.
func (t *target) expectAdmissions(kept []*wire.Admission) {
	t.expected = slices.DeleteFunc(slices.Clone(kept), func(a *wire.Admission) bool {
		return a.AdmittedAt < t.Latest || a.AdmittedAt > t.now
	})
	slices.SortStableFunc(t.expected, func(a, b *wire.Admission) int { return cmp.Compare(a.AdmittedAt, b.AdmittedAt) })
}

// restoreAdmissionOf inserts the admission that an acknowledged delivery names, if the log has lost it. Nothing signs
// an admission, so one is taken only when a report needs it, with the gateway's earlier ones to keep the log in order.
func (t *target) restoreAdmissionOf(r *wire.Report, received wire.Time) error {
	claim := rules.DeliveryClaimOf(r, received)
	place := slices.IndexFunc(t.expected, func(a *wire.Admission) bool {
		return a.RequestID == r.Delivery.RequestID && len(claim.Check(a, false)) == 0
	})
	due := t.expected[:place+1]
	t.expected = t.expected[place+1:]
	lifecycle, _, err := t.Lifecycle()
	if err != nil {
		return err
	}
	for _, admission := range due {
		held, _, err := t.tx.Admission(t.ID, admission.RequestID)
		if err != nil {
			return err
		}
		if held != nil || admission.GatewayID != r.ReporterID {
			continue
		}
		at := admission.AdmittedAt
		err = api.Refuse(t.CheckLogTime(wire.Admissions, at, 0), t.CheckAdmission(lifecycle, admission),
			t.CheckPaid(lifecycle, at))
		if err != nil {
			return err
		}
		t.tx.At = max(t.tx.At, at)
		if err := t.InsertAdmission(admission); err != nil {
			return err
		}
	}
	return nil
}
