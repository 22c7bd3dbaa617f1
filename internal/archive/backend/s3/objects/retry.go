package objects

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// The bounds on one request.
const (
	attempts       = 8
	attemptTimeout = 5 * time.Minute
	replyTimeout   = 30 * time.Second // from the end of a request to the start of its reply
)

// longestPause caps the pauses between attempts. Tests shorten it.
var longestPause = 4 * time.Second

// newRetryer returns the SDK's standard retryer, made more patient for a job that nobody watches.
func newRetryer(maxAttempts int) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.BaseDelay, o.MaxBackoff = maxAttempts, 100*time.Millisecond, longestPause
		o.RateLimiter = ratelimit.None
		o.Retryables = append(o.Retryables, retry.IsErrorRetryableFunc(isRetryable))
	})
}

// isRetryable adds to the SDK's rule. Amazon answers 409 to conditional writes that meet, and a proxy may answer
// with 408 or any 5xx.
func isRetryable(err error) aws.Ternary {
	status := replyOf(err).status
	if status == http.StatusRequestTimeout || status == http.StatusConflict || status > http.StatusNotImplemented {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

// eachAttempt is an option that has send make each attempt of a request.
func eachAttempt(send smithyhttp.ClientDoFunc) func(*s3.Options) {
	return func(o *s3.Options) { o.HTTPClient = send }
}

// readReply is an option that calls read on a successful reply, as part of the attempt. So the SDK also retries a
// reply that breaks off, or that read refuses. The SDK gets the bytes that read returns as the body.
func (b *Bucket) readReply(read func(*http.Response) ([]byte, error)) func(*s3.Options) {
	return eachAttempt(func(request *http.Request) (*http.Response, error) {
		response, err := b.http.Do(request)
		if err != nil || response.StatusCode/100 != 2 {
			return response, err
		}
		defer response.Body.Close()
		body, err := read(response)
		if err != nil {
			return nil, err
		}
		response.Body = io.NopCloser(bytes.NewReader(body))
		return response, nil
	})
}

// expectXML is an option that refuses a reply whose root element has none of these names, such as a proxy's page.
// The SDK would take that for an empty answer, and every object would seem lost.
func (b *Bucket) expectXML(what string, roots ...string) func(*s3.Options) {
	return b.readReply(func(response *http.Response) ([]byte, error) {
		const maxBytes = 16 << 20 // a page has 1,000 keys of at most 1 KiB
		body, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
		if err != nil {
			return nil, err
		}
		var root struct{ XMLName xml.Name }
		if xml.Unmarshal(body, &root) != nil || !slices.Contains(roots, root.XMLName.Local) {
			return nil, fmt.Errorf("the reply is not %s", what)
		}
		return body, nil
	})
}

// Pause waits for between half of a time and all of it, so that rivals drift apart.
func Pause(ctx context.Context, longest time.Duration) error {
	select {
	case <-time.After(longest/2 + rand.N(longest/2+1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
