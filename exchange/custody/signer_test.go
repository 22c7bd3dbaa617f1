package custody

import (
	"crypto/ecdsa"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/signertest"
)

func TestOnlySendingAsksAKeyOutsideTheProcess(t *testing.T) {
	t.Parallel()
	device := new(signertest.Device)
	w := newWorld(t, loopback.Options{Retention: 100 * time.Second, Signer: device.Hold})
	var asked atomic.Int32
	device.Before(func(*ecdsa.PrivateKey) error { asked.Add(1); return errors.New("the token is unplugged") })

	w.restart()
	released, _ := w.store(Disk), w.store(Disk)
	w.got(w.Release(released.ID))
	w.at(99 * time.Second)
	w.passes()
	equal(t, "the copies left", len(w.copyFiles()), 0)
	equal(t, "the signatures asked for", asked.Load(), 0)

	flusher := Flusher{Timeout: time.Minute}
	says(t, flusher.Flush(t.Context(), w.Executor), "the token is unplugged")
	says(t, flusher.Outage(), "the signer is not signing")

	device.Before(nil)
	w.restart()
	equal(t, "the reports sent", w.flush(), 6)
	w.auditFinds("within")
}
