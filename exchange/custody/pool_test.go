package custody

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func TestWhatTheServiceRefusesGoesLastAndIsNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := map[string]error{
			"refused": api.Postpone(wire.Faultf(wire.MissingWrite, "no such write")),
			"outage":  api.ServiceUnavailable.Because("down"),
		}
		var tried []string
		c := workerPool[string]{size: 1, maxPause: time.Second, onError: func(string, error) {}}
		c.work = func(_ context.Context, thing string) error {
			tried = append(tried, thing)
			return failures[thing]
		}
		queue := []string{"refused", "outage", "fresh"}
		for range 2 {
			tried = nil
			c.assign(t.Context(), queue)
			c.workers.Wait()
			time.Sleep(c.maxPause)
		}
		if want := []string{"outage", "fresh", "refused"}; !slices.Equal(tried, want) || c.backlog(queue) != 2 {
			t.Errorf("tried %v with a backlog of %d, want %v and 2", tried, c.backlog(queue), want)
		}
	})
}
