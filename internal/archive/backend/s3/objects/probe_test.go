package objects

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

func TestAServerThatChecksFirstAndWritesLaterIsRefused(t *testing.T) {
	var stored sync.Map
	rivals := make(chan struct{})
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		if _, taken := stored.Load(r.URL.Path); taken {
			s3test.Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "")
			return
		}
		io.Copy(io.Discard, r.Body)
		select {
		case rivals <- struct{}{}:
		case <-rivals:
		case <-time.After(time.Second): // no other write has passed the check
		}
		stored.Store(r.URL.Path, true)
	})
	for range 2 { // what the first probe left must not let the second pass
		wantError(t, b.RequireConditionalWrites(t.Context(), "probes/", []byte("data")), "not atomically")
	}
}

func TestAServerThatThrottlesTheRaceIsJudgedByItsOtherAnswers(t *testing.T) {
	for _, honours := range []bool{true, false} {
		var requests atomic.Int64
		b := bucketAt(t, func(w http.ResponseWriter, _ *http.Request) {
			switch nth := requests.Add(1); {
			case nth <= racers:
				s3test.Refuse(w, http.StatusTooManyRequests, "SlowDown", "")
			case nth > racers+1 && honours:
				s3test.Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "")
			}
		})
		if err := b.RequireConditionalWrites(t.Context(), "probes/", []byte("data")); (err == nil) != honours {
			t.Errorf("honours is %t, and the probe gives %v", honours, err)
		}
	}
}
