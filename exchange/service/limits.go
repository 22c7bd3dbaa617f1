package service

import (
	"strconv"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Every status is stored, so an agreement may have a burst of them, and then one an interval.
const (
	statusBurst                 = 120
	statusInterval wire.Seconds = 5
)

// checkStatusLimit refuses one more status of an agreement, or returns when it will have rested from that one too.
func (c *call) checkStatusLimit(r storage.Reader, now wire.Time) (restedAt wire.Time, err error) {
	restedAt, err = r.StatusesRestedAt(c.agreement.ID)
	if err != nil {
		return 0, err
	}
	restedAt = max(restedAt, now).Add(statusInterval)
	wait := int(restedAt - now.Add(statusBurst*statusInterval))
	if wait <= 0 {
		return restedAt, nil
	}
	c.header.Set("Retry-After", strconv.Itoa(wait))
	return 0, api.RateLimited.Because("an agreement may have %d statuses at once, and then one every %ds; ask again in %d s",
		statusBurst, statusInterval, wait)
}

// useStatus counts one status against the limit, which is in the store so that all processes share it.
func (l *lockedAgreement) useStatus(c *call) error {
	restedAt, err := c.checkStatusLimit(l.Reader, l.At)
	if err != nil {
		return err
	}
	return l.SetStatusesRestedAt(restedAt)
}
