package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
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
		return &Unexplained{answer, response.StatusCode}
	}
	return problem
}

// Unexplained is a failure with no problem document, such as a proxy's or an upstream server's.
type Unexplained struct {
	answer string
	Status int
}

func (u *Unexplained) Error() string { return u.answer + ", with no problem document" }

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

// WithCause returns refusal, with what [Delay] and [Transient] need to know of its cause.
func WithCause(refusal, cause error) error {
	if delay := Delay(cause); delay > 0 {
		return &delayed{refusal, delay}
	}
	if isUntrusted(cause) {
		return lasting{refusal}
	}
	return refusal
}

// lasting is a retryable refusal whose cause no wait cures.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// passing are the refusals that seconds can cure, with no one's help.
var passing = []Refusal{
	requestTimeout, RateLimited, internalError, AuthorityUnavailable, PolicyUnavailable, ServiceUnavailable,
}

// Transient reports whether err is of a kind that passes by itself, as a dropped connection or a restart does.
func Transient(err error) bool {
	if _, lasts := errors.AsType[lasting](err); lasts || isUntrusted(err) || errors.Is(err, context.Canceled) {
		return false
	}
	if IsRefusal(err) {
		return slices.ContainsFunc(passing, func(refusal Refusal) bool { return refusal.Matches(err) })
	}
	if answer, ok := errors.AsType[*Unexplained](err); ok {
		return answer.Status >= http.StatusInternalServerError || answer.Status == http.StatusRequestTimeout ||
			answer.Status == http.StatusTooManyRequests
	}
	_, inRequest := errors.AsType[*url.Error](err)
	_, onConnection := errors.AsType[*net.OpError](err)
	return inRequest || onConnection || errors.Is(err, io.ErrUnexpectedEOF)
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
