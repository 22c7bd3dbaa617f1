package tsa

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// scripted answers with each status in turn, and with the last from then on. It opens no socket.
type scripted struct {
	*localtsa.Authority
	statuses   []int
	retryAfter string
}

func (s scripted) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Retry-After", s.retryAfter)
	recorder.WriteHeader(s.statuses[min(s.Requests(), len(s.statuses)-1)])
	s.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}

func TestAny2xxCountsAndABusyAuthorityIsAskedAgain(t *testing.T) {
	for _, c := range []struct {
		statuses   []int
		retryAfter string
		deadline   time.Duration
		want       string // the requests, the simulated time, and the end of the error
	}{
		{statuses: []int{201}, want: "1 0s <nil>"},
		{statuses: []int{202}, want: "1 0s <nil>"},
		{statuses: []int{429, 200}, retryAfter: "30", want: "2 30s <nil>"},
		{statuses: []int{503, 200}, retryAfter: "Sat, 01 Jan 2000 00:00:09 GMT", want: "2 10s <nil>"},
		{statuses: []int{503, 429, 200}, want: "3 3s <nil>"},
		{statuses: []int{503}, want: "4 7s it answered 503 Service Unavailable, after 4 tries; try again later"},
		{statuses: []int{429}, retryAfter: "3600", want: "1 0s it answered 429 Too Many Requests; try again in 1h0m0s"},
		{statuses: []int{429}, retryAfter: "30", deadline: time.Second, want: "1 1s context deadline exceeded"},
		{statuses: []int{500, 200}, want: "1 0s it answered 500 Internal Server Error"},
	} {
		synctest.Test(t, func(t *testing.T) {
			local, err := localtsa.New("test")
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(c.deadline, time.Hour))
			defer cancel()
			client := &http.Client{Transport: scripted{local, c.statuses, c.retryAfter}}
			anchors := &rules.Anchors{TimestampAuthorities: [][]byte{local.Certificate().Raw}}
			start := time.Now()
			_, err = StampBatch(ctx, Authority{URL: "http://localhost", Client: client}, anchors, []wire.Digest{{}})
			outcome := strings.TrimPrefix(fmt.Sprint(err), "the timestamp authority at localhost gave no stamp: ")
			if got := fmt.Sprintf("%d %s %s", local.Requests(), time.Since(start), outcome); got != c.want {
				t.Errorf("%v: got %q, want %q", c.statuses, got, c.want)
			}
		})
	}
}
