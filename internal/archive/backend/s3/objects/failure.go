package objects

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The bounds on one request. The pauses double, and add up to 13 seconds at most.
const (
	attempts    = 8
	firstPause  = 100 * time.Millisecond
	attemptTime = 5 * time.Minute
	// timeout ends the attempts early when each of them hangs.
	timeout = 2 * time.Minute
)

// retry does the retrying that minio-go is told to leave, since that would not
// cover a reply which breaks off, nor Amazon's 409.
func (b *Bucket) retry(ctx context.Context, request func(context.Context) error) error {
	start := time.Now()
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, attemptTime)
		err := request(limited)
		cancel()
		if err == nil || !isTransient(err) || attempt == attempts || attempt > 1 && time.Since(start) > timeout {
			return err
		}
		if err := Pause(ctx, b.firstPause<<(attempt-1)); err != nil {
			return err
		}
	}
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

// replyOf has a status of 0 if the server did not answer.
func replyOf(err error) minio.ErrorResponse {
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	return reply
}

func isTransient(err error) bool {
	reply := replyOf(err)
	switch reply.StatusCode {
	case 0:
		_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
		return !badCertificate && !errors.Is(err, http.ErrSchemeMismatch)
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented:
		return false
	}
	return reply.StatusCode >= 500 || reply.Code == "RequestTimeout"
}

var badCredentials = []string{"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId"}

// explain words the failure of a request that needs a permission on a key.
func (b *Bucket) explain(ctx context.Context, err error, permission, key string) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	reply, server := replyOf(err), b.settings.endpoint
	switch {
	case reply.StatusCode == 0:
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return fmt.Errorf("cannot reach %s at %s: %s; check the network and AWS_ENDPOINT_URL, and try again", b.Name(), server, b.quote(err.Error()))
	case reply.Code == minio.NoSuchBucket:
		return fmt.Errorf("%s has no bucket %s; check the name, or create the bucket first", server, b.bucket)
	case slices.Contains(badCredentials, reply.Code):
		return fmt.Errorf("%s refuses the credentials (%s); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or the profile", server, reply.Code)
	case reply.Code == "AuthorizationHeaderMalformed" || reply.StatusCode == http.StatusMovedPermanently:
		return fmt.Errorf("the bucket %s is in another region (%s); set AWS_REGION", b.bucket, b.quote(reply.Region+" "+reply.Message))
	case reply.Code == minio.AccessDenied:
		return fmt.Errorf("access to %s is denied; the credentials need the permission %s", b.URL(key), permission)
	}
	said := b.quote(reply.Code + " " + reply.Message)
	if isTransient(err) {
		return fmt.Errorf("%s keeps answering %d (%s) for %s; try again later", server, reply.StatusCode, said, b.URL(key))
	}
	return fmt.Errorf("%s answers %d (%s) to %s on %s", server, reply.StatusCode, said, permission, b.URL(key))
}

// quote takes words that a server may have chosen, and that may echo a request.
func (b *Bucket) quote(text string) string {
	for _, secret := range b.secrets() {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "...")
		}
	}
	return wire.Quote(strings.TrimSpace(text))
}

func (b *Bucket) secrets() []string {
	keys, _ := b.settings.credentials.GetWithContext(nil)
	token, _ := webToken()
	return []string{keys.SecretAccessKey, keys.SessionToken, token}
}
