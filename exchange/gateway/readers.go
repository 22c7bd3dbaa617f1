package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"
)

// readerCheckTimeout bounds the question about one request.
const readerCheckTimeout = 10 * time.Second

// readers asks the publisher's own server whether a request is a reader's, as nginx's auth_request does.
type readers struct {
	address, public *url.URL
	transport       http.RoundTripper
	name            string // in Via; no other gateway has it
	warnOfOpenDoor  sync.Once
}

func newReaders(address, origin string, transport http.RoundTripper) (*readers, error) {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" || target.User != nil {
		return nil, errors.New("the address that knows the readers must be a URL such as http://127.0.0.1:8080/auth, " +
			"with no user name")
	}
	public, err := url.Parse(origin)
	return &readers{
		address: target, public: public, transport: cmp.Or(transport, http.DefaultTransport),
		name: "odexa-" + rand.Text(),
	}, err
}

// notAsked are the request's headers that are about its connection, its body or the page. With the last, the address
// could answer 304 or 206 for a page of its own.
var notAsked = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding",
	"Upgrade", "Expect", "Content-Length", "Content-Encoding",
	"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since",
}

// question returns a GET with the request's headers, and with what the request is for.
func (a *readers) question(ctx context.Context, r *http.Request, keepHost bool) *http.Request {
	out := (&http.Request{Method: http.MethodGet, URL: a.address, Header: r.Header.Clone()}).WithContext(ctx)
	for _, name := range notAsked {
		out.Header.Del(name)
	}
	for name := range out.Header {
		if strings.HasPrefix(foldHeaderName(name), "x-original-") {
			delete(out.Header, name)
		}
	}
	setForwarded(&httputil.ProxyRequest{In: r, Out: out}, a.public)
	// These are nginx's usual names, and then Traefik's and Caddy's.
	for _, prefix := range []string{"X-Original-", "X-Forwarded-"} {
		out.Header.Set(prefix+"URI", r.URL.RequestURI())
		out.Header.Set(prefix+"Method", r.Method)
	}
	out.Header.Add("Via", fmt.Sprintf("%d.%d %s", r.ProtoMajor, r.ProtoMinor, a.name))
	if keepHost {
		out.Host = a.public.Host
	}
	return out
}

// check returns nil only if the address answers with a 2xx. It follows no redirect, since a sign-in page is a 200.
func (a *readers) check(w http.ResponseWriter, r *http.Request, keepHost bool) error {
	const cannotTell = "the gateway cannot tell whether this is one of the publisher's readers"
	if strings.Contains(strings.Join(r.Header.Values("Via"), ","), a.name) {
		return unavailable(cannotTell, errors.New("the address that knows the readers is itself a guarded path"))
	}
	ctx, cancel := context.WithTimeout(r.Context(), readerCheckTimeout)
	defer cancel()
	answer, err := a.transport.RoundTrip(a.question(ctx, r, keepHost))
	if err != nil {
		return unavailable(cannotTell, err)
	}
	defer answer.Body.Close()
	// The connection can be used again only if its answer is read.
	io.CopyN(io.Discard, answer.Body, 64<<10)
	switch status := answer.StatusCode; {
	case status/100 == 2:
		return nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status/100 == 3:
		for _, challenge := range answer.Header.Values("WWW-Authenticate") {
			w.Header().Add("WWW-Authenticate", challenge)
		}
		return errNoToken
	}
	return unavailable(cannotTell, fmt.Errorf("the address that knows them answered %d", answer.StatusCode))
}

// serveReader lets one of the publisher's readers through to a guarded path, with no admission and no journal.
func (f *Front) serveReader(w http.ResponseWriter, r *http.Request) {
	noteRoute(r, "reader")
	// The address must judge the very page that is served.
	if _, err := segmentsOf(rawPath(r.URL)); err != nil {
		refuse(w, r, errUnclearPath(err))
		return
	}
	if err := checkNoOtherPath(r); err != nil {
		refuse(w, r, err)
		return
	}
	upstream, isProxy := f.guard.next.(*proxy)
	if err := f.readers.check(w, r, isProxy && upstream.keepsHost); err != nil {
		refuse(w, r, err)
		return
	}
	// An address that is mistyped may lead to a page that the site gives to everyone.
	if r.Header.Get("Cookie") == "" && r.Header.Get("Authorization") == "" {
		f.readers.warnOfOpenDoor.Do(func() {
			f.guard.gateways[0].log.Warn("the address that knows the readers let through a request with no cookie " +
				"and no password; unless that is meant, anyone can read the guarded pages, so check --readers")
		})
	}
	private := &uncached{ResponseWriter: w}
	f.passOn(private, r, audience{isReader: true})
	private.forbidOnce()
}

// uncached is the ResponseWriter of an answer that no cache may keep, since it would then give it to anyone.
type uncached struct {
	http.ResponseWriter
	hasBegun bool
}

func (u *uncached) forbidOnce() {
	if !u.hasBegun {
		u.hasBegun = true
		forbidCaching(u.Header(), "private, no-store")
	}
}

func (u *uncached) WriteHeader(status int) {
	if status >= http.StatusOK {
		u.forbidOnce()
	}
	u.ResponseWriter.WriteHeader(status)
}

func (u *uncached) Write(data []byte) (int, error) {
	u.forbidOnce()
	return u.ResponseWriter.Write(data)
}

func (u *uncached) Flush() {
	u.forbidOnce()
	http.NewResponseController(u.ResponseWriter).Flush()
}

// Unwrap lets a WebSocket take over the connection.
func (u *uncached) Unwrap() http.ResponseWriter { return u.ResponseWriter }
