package agent

import (
	"context"
	"time"
)

// AccessEndsAt is when access ends or ended, as far as the kept statuses show:
// at a revocation, or else at its expiry. It does not use the network.
func (a *Agreement) AccessEndsAt() (time.Time, error) {
	lifecycle, err := a.kept.lifecycle(context.Background())
	if err != nil {
		return time.Time{}, err
	}
	_, ends := a.records.StateAt(lifecycle, a.records.Receipt.Body.AccessExpiresAt)
	return ends.Std(), nil
}
