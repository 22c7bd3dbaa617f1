package gateway

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Proxy passes each request to the server at upstream, with its path and query as they came. A redirect to that server
// is made to name origin, which is the public one, such as https://news.example. transport may be nil.
func Proxy(upstream, origin string, transport http.RoundTripper, options ...ProxyOption) (http.Handler, error) {
	target, err := url.Parse(upstream)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("the upstream server must be given as a URL such as http://127.0.0.1:8080")
	}
	public, err := url.Parse(origin)
	if err != nil || public.Host == "" {
		return nil, errors.New("the origin must be given as a URL such as https://news.example")
	}
	return &proxy{
		upstream: target, public: public, transport: transport, name: "odexa-" + rand.Text(),
		keepsHost: slices.Contains(options, KeepHost),
	}, nil
}

// ProxyOption adjusts a [Proxy].
type ProxyOption int

// KeepHost sends the origin's host as Host, for an upstream server with several sites. A client's own Host is never
// passed on, since with it the client could choose another of those sites.
const KeepHost ProxyOption = 1

type proxy struct {
	upstream, public *url.URL
	transport        http.RoundTripper
	name             string // in Via; no other proxy has it
	keepsHost        bool
}

var errLoop = errors.New("the upstream must be the content's own server, not the public address")

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.Contains(strings.Join(r.Header.Values("Via"), ","), p.name) {
		refuse(w, r, unavailable("the server behind the gateway sent the request back to it", errLoop))
		return
	}
	// net/http would guess a type for an answer that has none.
	w.Header()["Content-Type"] = nil
	relay := httputil.ReverseProxy{
		Rewrite:        p.rewrite,
		Transport:      p.transport,
		ModifyResponse: p.adapt,
		ErrorHandler:   answerFailure,
		ErrorLog:       log.New(causeWriter{api.OutcomeOf(r.Context())}, "", 0),
	}
	relay.ServeHTTP(w, r)
}

// causeWriter puts the error of an answer that was broken off into the request's one line of the log.
type causeWriter struct{ outcome *api.Outcome }

func (c causeWriter) Write(line []byte) (int, error) {
	c.outcome.Cause = errors.New(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	// ReverseProxy has dropped the parameters that Go cannot parse, such as a;b and 50%.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.SetURL(p.upstream)
	if p.keepsHost {
		r.Out.Host = p.public.Host
	}
	p.keepPath(r)
	// Otherwise the transport asks for gzip, and unpacks the answer.
	if r.Out.Header.Get("Accept-Encoding") == "" {
		r.Out.Header.Set("Accept-Encoding", "identity")
	}
	setForwarded(r, p.public)
	r.Out.Header.Add("Via", fmt.Sprintf("%d.%d %s", r.In.ProtoMajor, r.In.ProtoMinor, p.name))
}

// keepPath sends a path that net/url would spell anew, because it has a byte such as a bare |.
func (p *proxy) keepPath(r *httputil.ProxyRequest) {
	path := rawPath(r.In.URL)
	if path == r.In.URL.EscapedPath() {
		return
	}
	path = strings.TrimSuffix(p.upstream.EscapedPath(), "/") + path
	// A forward proxy needs the whole URL, and net/url reads a host after two slashes.
	forward, _ := http.ProxyFromEnvironment(r.Out)
	if forward != nil && p.upstream.Scheme == "http" || strings.HasPrefix(path, "//") {
		path = "//" + p.upstream.Host + path
	}
	r.Out.URL.Opaque = path
}

// bodyOverrides ask a server before the gateway to send another body than the one that is journalled.
var bodyOverrides = []string{"X-Accel-Redirect", "X-Sendfile", "X-Lighttpd-Send-File"}

func (p *proxy) adapt(answer *http.Response) error {
	to := audienceOf(answer.Request)
	if to.isPublic && p.holdsGuardedFile(answer, to.guarded) {
		return api.NotFound.Because(
			"the server behind the gateway answered with a guarded file; ask for it by its own name")
	}
	for _, name := range bodyOverrides {
		if to.isAgent() && answer.Header.Get(name) != "" {
			return api.ServiceUnavailable.Because("the server behind the gateway answered with %s in place of the "+
				"content, so the delivery could not be counted", name)
		}
	}
	for _, name := range []string{"Location", "Content-Location"} {
		if location := answer.Header.Get(name); location != "" {
			answer.Header.Set(name, p.publicLocation(location))
		}
	}
	return nil
}

// holdsGuardedFile reports whether the server says that it answered with a guarded file, as Apache's MultiViews does
// when it answers /report with /report.pdf.
func (p *proxy) holdsGuardedFile(answer *http.Response, guarded prefixes) bool {
	named := answer.Header.Get("Content-Location")
	location, err := answer.Request.URL.Parse(named)
	if named == "" || err != nil || answer.StatusCode >= http.StatusMultipleChoices {
		return false
	}
	location, err = url.Parse(p.publicLocation(location.String()))
	return err == nil && sameHost(location, p.public) && !guarded.leaveOpen(cmp.Or(location.Path, "/"))
}

// publicLocation rewrites a URL that names the upstream server, or the origin over plain HTTP, to name the origin.
func (p *proxy) publicLocation(text string) string {
	location, err := url.Parse(text)
	if err != nil {
		return text
	}
	base := strings.TrimSuffix(p.upstream.EscapedPath(), "/")
	path := location.EscapedPath()
	onUpstream := sameHost(location, p.upstream) || location.Host == "" && base != ""
	switch {
	case onUpstream && strings.HasPrefix(path+"/", base+"/"):
		path = strings.TrimPrefix(path, base)
	case location.Scheme == "http" && sameHost(location, p.public):
	default:
		return text
	}
	rest := url.URL{
		RawQuery: location.RawQuery, ForceQuery: location.ForceQuery, Fragment: location.Fragment,
		RawFragment: location.RawFragment,
	}
	return fmt.Sprintf("%s://%s/%s%s", p.public.Scheme, p.public.Host, strings.TrimPrefix(path, "/"), &rest)
}

// sameHost compares two hosts. It ignores the scheme, which a server behind a proxy may take from either side.
func sameHost(a, b *url.URL) bool {
	bare := func(u *url.URL) string { return strings.TrimSuffix(strings.TrimSuffix(u.Host, ":80"), ":443") }
	return strings.EqualFold(bare(a), bare(b))
}

func answerFailure(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case api.ServiceUnavailable.Matches(err), api.NotFound.Matches(err):
	case r.Context().Err() != nil:
		err = unavailable("the server behind the gateway did not answer in time", err)
	default:
		err = unavailable("the server behind the gateway cannot be reached", err)
	}
	refuse(w, r, err)
}
