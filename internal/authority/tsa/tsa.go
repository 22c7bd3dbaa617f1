// Package tsa asks an RFC 3161 timestamp authority for a token, within limits
// of time and size, and gives only one that the trust file would accept.
package tsa

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/url"
	"time"

	"github.com/digitorus/timestamp"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/authority/retry"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Timeout bounds each try, the reply's body included.
const Timeout = 20 * time.Second

// maxTokenBytes leaves room for the hash tree in a record of [stamp.MaxBytes].
const maxTokenBytes = stamp.MaxBytes - 4<<10

var errTooSlow = fmt.Errorf("no whole answer within the limit of %s, so try again later (%w)",
	Timeout, context.DeadlineExceeded)

// Authority has the fields of the public stamp.Authority, which converts to it.
type Authority struct {
	URL      string
	Client   *http.Client
	Password string
}

// ParseURL reads an authority's address. The error never repeats a password in it.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("the timestamp authority's address must be an http:// or https:// URL")
	}
	return address, nil
}

// Address is [ParseURL], but refuses an address to which the password would cross a network unencrypted.
func (a Authority) Address() (*url.URL, error) {
	parsed, err := ParseURL(a.URL)
	if err != nil {
		return nil, err
	}
	if a.sendsPlainPassword(parsed) && !address.IsLoopback(parsed.Hostname()) {
		return nil, fmt.Errorf("the password would go to %s unencrypted; use https://, or give no password", parsed.Host)
	}
	return parsed, nil
}

func (a Authority) sendsPlainPassword(address *url.URL) bool {
	_, inURL := address.User.Password()
	return address.Scheme == "http" && (a.Password != "" || inURL)
}

// ErrNonePinned refuses a trust file under which no reply could be trusted.
var ErrNonePinned = errors.New("the trust file pins no timestamp authority, so no reply could be trusted; " +
	"pin the authority's certificate with `odexa-evidence trust tsa CERT`")

// StampBatch has one token cover the digests of some manifests or chains, in one request with a nonce.
// A reply that is not a sound and trusted answer to that request is an error.
func StampBatch(ctx context.Context, authority Authority, anchors *rules.Anchors, leaves []wire.Digest) (Batch, error) {
	address, err := authority.Address()
	if err != nil {
		return Batch{}, err
	}
	if anchors == nil || len(anchors.TimestampAuthorities) == 0 {
		return Batch{}, ErrNonePinned
	}
	// Its path or query may hold an access token, so only the host is named.
	failed := func(err error) (Batch, error) {
		return Batch{}, fmt.Errorf("the timestamp authority at %s gave no stamp: %w", address.Host, err)
	}
	nonce, err := rand.Int(rand.Reader, new(big.Int).Lsh(big.NewInt(1), 64))
	if err != nil {
		return failed(err)
	}
	tree := stamp.NewTree(leaves)
	digest := tree.Root()
	request := timestamp.Request{HashAlgorithm: crypto.SHA256, HashedMessage: digest[:], Nonce: nonce, Certificates: true}
	query, err := request.Marshal()
	if err != nil {
		return failed(err)
	}
	reply, err := authority.postWithRetries(ctx, address, query)
	if err != nil {
		return failed(err)
	}
	batch, err := checkReply(reply, digest, nonce, anchors)
	if err != nil {
		return failed(fmt.Errorf("its reply %w", err))
	}
	batch.Tree = tree
	return batch, nil
}

func checkReply(reply []byte, digest wire.Digest, nonce *big.Int, anchors *rules.Anchors) (Batch, error) {
	parsed, err := stamp.Parse(reply)
	if err != nil {
		return Batch{}, err
	}
	if len(parsed.Token()) > maxTokenBytes {
		return Batch{}, errors.New("is too large for a stamp of 1 MiB")
	}
	if !parsed.Answers(digest[:], nonce) {
		return Batch{}, errors.New("answers another request: its digest or nonce is not the one sent")
	}
	result, err := stamp.NewChecker(anchors).CheckToken(parsed.Token())
	if err != nil {
		return Batch{}, err
	}
	if !result.Trusted {
		return Batch{}, fmt.Errorf("is signed by %s, which is not trusted: %s; "+
			"`odexa-evidence trust list` shows the pinned authorities", result.Authority, result.Distrust)
	}
	return Batch{Result: result, Token: parsed.Token()}, nil
}

func (a Authority) post(ctx context.Context, address *url.URL, query []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, errTooSlow)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(query))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/timestamp-query")
	if a.Password != "" {
		request.SetBasicAuth(address.User.Username(), a.Password)
	}
	response, err := a.clientFor(address).Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, statusError(response)
	}
	return io.ReadAll(io.LimitReader(response.Body, stamp.MaxBytes+1))
}

// clientFor returns a client that takes the password nowhere but to address.
func (a Authority) clientFor(address *url.URL) *http.Client {
	var client http.Client
	if a.Client != nil {
		client = *a.Client
	}
	// A redirect could take the password elsewhere, and most would drop the query.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	transport, ok := cmp.Or(client.Transport, http.DefaultTransport).(*http.Transport)
	if ok && a.sendsPlainPassword(address) {
		direct := transport.Clone()
		direct.Proxy = nil // it would read the password, and may be on another host
		direct.DisableKeepAlives = true
		client.Transport = direct
	}
	return &client
}

func statusError(response *http.Response) error {
	status := response.StatusCode
	answered := fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		return fmt.Errorf("%s; check the user name in the URL, and the password, which may have kept an env file's quotes", answered)
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		delay, named := retry.After(response.Header)
		return busyError{errors.New(answered), delay, named}
	}
	if location := response.Header.Get("Location"); location != "" {
		return fmt.Errorf("%s, and a redirect is not followed; it leads to %s", answered, wire.Quote(location))
	}
	return errors.New(answered)
}
