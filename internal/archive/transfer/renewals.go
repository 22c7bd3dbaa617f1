package transfer

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// takeRenewals hands on those that the other archive lacks. Each goes whole, since its token is over all its leaves.
func (t *transfer) takeRenewals() error {
	here, err := t.source.checker.Stamps.Renewals()
	if err != nil {
		return err
	}
	t.result.Damage = append(t.result.Damage, here.Damage...)
	t.result.Vanished = t.result.Vanished || len(here.Damage) > 0
	there, err := stamps.NewIndex(t.target, nil).Renewals()
	if err != nil {
		return err
	}
	lacking := slices.DeleteFunc(slices.Clone(here.All), func(r *stamps.Renewal) bool {
		return slices.ContainsFunc(there.All, func(other *stamps.Renewal) bool { return other.Row.Token == r.Row.Token })
	})
	if len(lacking) == 0 {
		return nil
	}
	outcome, err := t.writer.Write(t.ctx, storage.WriteOptions{}, func(tx *ingest.Tx) error {
		for _, r := range lacking {
			if err := tx.StoreRenewal(r); err != nil {
				return err
			}
		}
		return nil
	})
	t.result.Renewals = len(lacking)
	t.result.Repaired = t.result.Repaired || outcome.Repaired
	t.result.Upgraded = t.result.Upgraded || outcome.Upgraded
	return err
}
