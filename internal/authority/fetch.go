// Package authority gets an origin's public documents over verified HTTPS, within
// limits of time and size.
package authority

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

// Timeout bounds one document's request, redirects and body included.
const Timeout = 20 * time.Second

const maxRedirects = 5

// The ways in which an origin's authority can contradict what is known of it.
var (
	ErrRollback = errors.New("rollback")
	ErrFork     = errors.New("fork")
)

var (
	errTooMuch = errors.New("the revisions are over the limit of 64 MiB together")
	errTooSlow = fmt.Errorf("no whole answer within the limit of %s, so try again later (%w)",
		Timeout, context.DeadlineExceeded)
)

// NewClient returns a client that trusts the system's certificate authorities
// or, if caFile is not empty, only those in that PEM or DER file.
func NewClient(caFile string) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	transport.MaxIdleConnsPerHost = 64
	if caFile != "" {
		roots, err := keyfile.ServerRoots(caFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file: %w", err)
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	return &http.Client{Transport: transport}, nil
}

// Document returns the exact bytes at url, of at most [wire.MaxFileBytes]. It
// follows a redirect only within url's origin.
func Document(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, errTooSlow)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Cache-Control", "no-cache")
	confined := *client
	confined.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if next.URL.Scheme != request.URL.Scheme || next.URL.Host != request.URL.Host {
			return errors.New("refused a redirect to another origin")
		}
		if len(via) > maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}
	response, err := confined.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d %s", url, response.StatusCode, http.StatusText(response.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, wire.MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", url, err)
	}
	if len(body) > wire.MaxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB", url)
	}
	return body, nil
}

type otherOriginError struct {
	url    string
	origin wire.Origin
}

func (e *otherOriginError) Error() string {
	return fmt.Sprintf("%s is the authority of another origin, %s", e.url, e.origin)
}

// revisionAt fetches a revision. If that is known, which may be nil, it is not parsed again.
func revisionAt(
	ctx context.Context, client *http.Client, origin wire.Origin, path string, known *wire.Revision,
) (*wire.Revision, error) {
	url := string(origin) + path
	body, err := Document(ctx, client, url)
	if err != nil {
		return nil, err
	}
	if known != nil && known.Body.Origin == origin && bytes.Equal(body, known.Bytes) {
		return known, nil
	}
	revision, err := wire.ParseDoc[wire.Authority](body)
	if err != nil {
		return nil, fmt.Errorf("%s is not an authority document: %w", url, err)
	}
	if revision.Body.Origin != origin {
		return nil, &otherOriginError{url, revision.Body.Origin}
	}
	return revision, nil
}

// Before fetches the revision that next follows.
func Before(ctx context.Context, client *http.Client, next *wire.Revision) (*wire.Revision, error) {
	previous, err := revisionAt(ctx, client, next.Body.Origin, wire.RevisionURLPath(next.Body.Revision-1), nil)
	if err != nil {
		return nil, err
	}
	if err := rules.CheckLink(previous, next); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFork, err)
	}
	return previous, nil
}

// Since returns the revisions that an origin has published after last, oldest
// first: none if last is current, and the current one alone if last is nil.
func Since(ctx context.Context, client *http.Client, origin wire.Origin, last *wire.Revision) ([]*wire.Revision, error) {
	revision, err := revisionAt(ctx, client, origin, wire.AuthorityURLPath, last)
	switch {
	case err != nil:
		return nil, err
	case last == nil:
		return []*wire.Revision{revision}, nil
	case revision.Digest == last.Digest:
		return nil, nil
	case revision.Body.Revision < last.Body.Revision:
		return nil, fmt.Errorf("%w: %s serves revision %d, but revision %d is already known",
			ErrRollback, origin, revision.Body.Revision, last.Body.Revision)
	}
	newer := []*wire.Revision{revision}
	size := len(revision.Bytes)
	for revision.Body.Revision > last.Body.Revision+1 {
		revision, err = Before(ctx, client, revision)
		if err != nil {
			return nil, err
		}
		size += len(revision.Bytes)
		if size > wire.MaxAuthorityAll {
			return nil, errTooMuch
		}
		newer = append(newer, revision)
	}
	if err := rules.CheckLink(last, revision); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFork, err)
	}
	slices.Reverse(newer)
	return newer, nil
}

// History returns an origin's current revision, after every earlier one that
// known lacks. It must lead back to the newest known revision. Older ones only
// matter to older bundles, so the failure to get one is returned as gap.
func History(
	ctx context.Context, client *http.Client, origin wire.Origin, known *rules.Chain,
) (revisions []*wire.Revision, gap, err error) {
	revisions, err = Since(ctx, client, origin, known.Newest())
	if other, ok := errors.AsType[*otherOriginError](err); ok && known.Newest() == nil &&
		address.Same(origin, other.origin) {
		// The same server, whose own documents write :443.
		revisions, err = Since(ctx, client, other.origin, nil)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(revisions) == 0 {
		revisions = append(revisions, known.Newest())
	}
	older, gap := unknownBefore(ctx, client, revisions[0], known)
	if errors.Is(gap, ErrFork) || errors.Is(gap, context.Canceled) {
		return nil, nil, gap
	}
	slices.Reverse(older)
	return append(older, revisions...), gap, nil
}

// unknownBefore fetches what known lacks before next, newest first. With an
// error it returns those that it got.
func unknownBefore(
	ctx context.Context, client *http.Client, next *wire.Revision, known *rules.Chain,
) ([]*wire.Revision, error) {
	var older []*wire.Revision
	size := 0
	for next.Body.PreviousDigest != nil {
		if previous := known.Revision(*next.Body.PreviousDigest); previous != nil {
			next = previous
			continue
		}
		previous, err := Before(ctx, client, next)
		if err != nil {
			return older, err
		}
		size += len(previous.Bytes)
		if size > wire.MaxAuthorityAll {
			return older, errTooMuch
		}
		older = append(older, previous)
		next = previous
	}
	return older, nil
}
