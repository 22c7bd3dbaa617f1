package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/authority/retry"
)

// ProblemIn reads the refusal in a response. A proxy may answer with JSON of its own after the service has acted, so
// only a whole problem document of this protocol counts as a refusal.
func ProblemIn(response *http.Response) error {
	answer := fmt.Sprintf("%s answered %d %s",
		response.Request.URL, response.StatusCode, http.StatusText(response.StatusCode))
	if location, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		return &Redirect{answer: answer, From: response.Request.URL.String(), Location: location.String()}
	}
	problem := new(exchange.Problem)
	err := json.UnmarshalRead(io.LimitReader(response.Body, MaxBodyBytes), problem)
	if err != nil || problem.Type != problemType+problem.Code || problem.Status != response.StatusCode {
		return fmt.Errorf("%s, with no problem document", answer)
	}
	return problem
}

// Redirect is an answer that names another URL. No client follows it, since an agreement is for one URL and a
// credential for one service.
type Redirect struct {
	answer         string
	From, Location string
}

func (r *Redirect) Error() string { return r.answer + ", which leads to " + r.Location }

// A request is sent again at most this often, and waits at most this long in all. That is well within the time for
// which an observation may be acted on.
const (
	maxResends = 3
	maxWaiting = 10 * time.Second
)

// RetryOn429 returns a transport that waits as a 429's Retry-After asks, and sends the request again. A longer wait is
// an error, which [Delay] reads. next may be nil.
func RetryOn429(next http.RoundTripper) http.RoundTripper {
	return retryingTransport{cmp.Or(next, http.DefaultTransport)}
}

type retryingTransport struct{ next http.RoundTripper }

func (p retryingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	var waited time.Duration
	for resends := 0; ; resends++ {
		response, err := p.next.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusTooManyRequests {
			return response, err
		}
		delay, named := retry.After(response.Header)
		if !named {
			return response, nil
		}
		response.Request = request
		refusal := ProblemIn(response)
		response.Body.Close()
		waited += delay
		if resends == maxResends || waited > maxWaiting {
			return nil, &delayed{fmt.Errorf("%w; try again in %s", refusal, delay), delay}
		}
		if err := Sleep(request.Context(), delay); err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		if request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// delayed is a failure after which a server asked to be left alone.
type delayed struct {
	error
	delay time.Duration
}

func (d *delayed) Unwrap() error { return d.error }

// Delay is how long a server has asked its client to wait after err, or 0.
func Delay(err error) time.Duration {
	if asked, ok := errors.AsType[*delayed](err); ok {
		return asked.delay
	}
	return 0
}

// WithDelayOf returns refusal, with the [Delay] of its cause.
func WithDelayOf(refusal, cause error) error {
	if delay := Delay(cause); delay > 0 {
		return &delayed{refusal, delay}
	}
	return refusal
}

// Sleep waits for that long, or until ctx ends.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
		return nil
	}
}

// Repeat calls do at once, and again an interval after each call, until ctx ends.
func Repeat(ctx context.Context, interval time.Duration, do func(context.Context)) {
	for ctx.Err() == nil {
		do(ctx)
		Sleep(ctx, interval)
	}
}
