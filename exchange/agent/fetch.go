package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Content describes what [Agreement.Fetch] received.
type Content struct {
	// AcquiredAt is when the resource was asked for, so retention that is counted from it errs on the early side.
	AcquiredAt  time.Time `json:"acquired_at"`
	Digest      string    `json:"content_digest"`
	Bytes       int64     `json:"bytes"`
	ContentType string    `json:"content_type"`
	// ContentEncoding is set, as to gzip, if the server sent the resource packed. It is not unpacked.
	ContentEncoding string `json:"content_encoding,omitzero"`
	ETag            string `json:"etag,omitzero"`
}

// Conditions limit what [Agreement.Retrieve] takes. The zero value takes anything.
type Conditions struct {
	// Held is content that the caller has. If the server says that it is current, the error is [ErrNotModified].
	Held *Content
	// MaxBytes, if positive, breaks off a larger resource with [ErrTooLarge].
	MaxBytes int64
}

var (
	// ErrNotModified says that the resource is still what the caller holds, and that nothing was delivered.
	ErrNotModified = errors.New("the resource has not changed")
	// ErrUseEnded says that the time for use is over, so that a retrieval would be a breach. Access may go on.
	ErrUseEnded = errors.New("the agreement's time for use has ended")
	// ErrTooLarge says that the resource is over [Conditions.MaxBytes].
	ErrTooLarge = errors.New("the resource is too large")
)

// ResourceError is a failure of the request for the resource itself, as opposed to one of getting a token.
type ResourceError struct{ Err error }

func (e *ResourceError) Error() string { return e.Err.Error() }
func (e *ResourceError) Unwrap() error { return e.Err }

// Fetch gets a token and copies the resource to w, for those purposes or, if none is given, all that were agreed. With
// an asset, other content than the origin signed is an error. After any error, discard what w was given. It reports
// nothing, unlike [Agreement.Retrieve].
func (a *Agreement) Fetch(ctx context.Context, w io.Writer, purposes ...string) (Content, error) {
	request, err := a.newRequest(ctx, purposes)
	if err != nil {
		return Content{}, err
	}
	content, _, err := a.download(request, w, Conditions{})
	return content, err
}

// firstToken came with a receipt, under that observation of the authority.
type firstToken struct {
	*api.Token
	seen watch.Observation
}

// getToken returns the token that came with the receipt, once and while it is fresh, and otherwise asks for one.
func (a *Agreement) getToken(ctx context.Context) (*api.Token, error) {
	now := a.client.Now()
	first := a.records.token.Swap(nil)
	if first != nil && api.Recent(first.seen, now) == nil && wire.TimeOf(now).Add(wire.Skew) < first.ExpiresAt {
		return first.Token, nil
	}
	call, err := a.call(ctx, wire.IssueAgreements, "tokens", wire.Encode(api.TokenRequest{AgreementID: a.records.ID}))
	if err != nil {
		return nil, err
	}
	return api.Ask[api.Token](ctx, a.client.service, call)
}

// newRequest gets a token, and returns the request for the resource.
func (a *Agreement) newRequest(ctx context.Context, purposes []string) (*http.Request, error) {
	service, offer := a.client.service, &a.records.Offer.Body
	if len(purposes) == 0 {
		purposes = api.Strings(offer.Purposes)
	}
	if !a.records.Accepts(api.Retrieve, api.Words(purposes)) {
		return nil, api.OutsideScope.Because("the agreement is for %v and %v, not for %s and %q",
			offer.Actions, offer.Purposes, api.Retrieve, purposes)
	}
	token, err := a.getToken(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(offer.ResourceURL), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token.Token))
	request.Header.Set(api.PurposesHeader, strings.Join(purposes, ", "))
	request.Header.Set(api.ServiceHeader, string(service.Binding.ServiceID))
	// Otherwise the transport unpacks gzip, and the bytes are not those that the gateway journalled.
	request.Header.Set("Accept-Encoding", "identity")
	return request, nil
}

// download sends the request for the resource. It also returns the answer's status, or 0 if there was none.
func (a *Agreement) download(request *http.Request, w io.Writer, only Conditions) (Content, int, error) {
	isConditional := a.canRevalidate(only.Held)
	if isConditional {
		request.Header.Set("If-None-Match", only.Held.ETag)
	}
	content := Content{AcquiredAt: a.client.service.Clock().UTC()}
	response, err := a.client.service.HTTP.Do(request)
	if err != nil {
		return Content{}, 0, &ResourceError{fmt.Errorf("cannot reach the resource: %w", err)}
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusNotModified && isConditional:
		return Content{}, status, ErrNotModified
	case status != http.StatusOK:
		return Content{}, status, &ResourceError{api.ProblemIn(response)}
	}
	content.ContentType, content.ETag = response.Header.Get("Content-Type"), response.Header.Get("ETag")
	encoding := strings.Join(response.Header.Values("Content-Encoding"), ", ")
	if !strings.EqualFold(encoding, "identity") {
		content.ContentEncoding = encoding
	}
	body := response.Body
	if only.MaxBytes > 0 {
		if response.ContentLength > only.MaxBytes {
			return content, http.StatusOK, ErrTooLarge
		}
		body = http.MaxBytesReader(nil, body, only.MaxBytes)
	}
	err = a.receive(w, body, &content)
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return content, http.StatusOK, ErrTooLarge
	} else if err != nil {
		return content, http.StatusOK, &ResourceError{err}
	}
	return content, http.StatusOK, nil
}

// canRevalidate reports whether a server's word that held is current would do. With an asset, held must be that asset.
func (a *Agreement) canRevalidate(held *Content) bool {
	if held == nil || held.ETag == "" || !httpguts.ValidHeaderFieldValue(held.ETag) {
		return false
	}
	return a.records.asset == nil || a.records.asset.Body.ContentDigest.String() == held.Digest
}

func (a *Agreement) receive(w io.Writer, body io.Reader, content *Content) (err error) {
	asset, hash := a.records.asset, sha256.New()
	if asset != nil {
		body = io.LimitReader(body, int64(asset.Body.Bytes)+1)
	}
	content.Bytes, err = io.Copy(io.MultiWriter(w, hash), body)
	if err != nil {
		return fmt.Errorf("the resource was cut short after %d bytes: %w", content.Bytes, err)
	}
	digest := wire.Digest(hash.Sum(nil))
	content.Digest = digest.String()
	if asset != nil && digest != asset.Body.ContentDigest {
		hint := "ask the origin to publish its current version as an asset, and make a new agreement"
		if content.ContentEncoding != "" {
			hint = "it came with Content-Encoding " + wire.Quote(content.ContentEncoding) +
				"; ask the origin to publish those packed bytes as the asset, or to serve it unpacked"
		}
		return api.Distrust("resource", wire.WithHint(hint,
			wire.Faultf(wire.RecordMismatch, "its digest is %s, but that of the agreed asset is %s",
				digest, asset.Body.ContentDigest)))
	}
	return nil
}
