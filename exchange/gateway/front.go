package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

// FrontConfig says what a [Front] guards, and for whom.
type FrontConfig struct {
	// Gateways has one gateway for each service, all of one origin. The first one's Log gets each request.
	Gateways []*Gateway
	// Prefixes begin the guarded paths. Each is a path such as /articles/, or a URL of the origin. If there are none,
	// every path is guarded.
	Prefixes []string
	// Content answers the public requests, and the guarded ones as next does in [Gateway.Guard].
	Content http.Handler
	// Site is hosted to everyone. If it is nil, its paths must be public or be answered before the Front.
	Site *origin.Site
	// Readers, if not empty, is a URL that is asked about each request for a guarded path that has no bearer token, with
	// that request's headers. If it answers with a 2xx, the request goes to Content, and is not journalled.
	Readers string
	// ReadersTransport reaches that URL. It is http.DefaultTransport if nil.
	ReadersTransport http.RoundTripper
}

// Front is the handler for a whole site. It guards some paths, in every spelling that a server might take for them, and
// passes the rest through to everyone.
type Front struct {
	guard    guard
	prefixes prefixes
	site     *origin.Site
	readers  *readers // nil if there are none
	handler  http.Handler
}

// NewFront makes a front, without the network. Its caller leaves [Front.Run] running, and closes the gateways.
func NewFront(config FrontConfig) (*Front, error) {
	if len(config.Gateways) == 0 || config.Content == nil {
		return nil, errors.New("a front needs a gateway and content")
	}
	first := config.Gateways[0]
	served := first.service().Binding.Origin
	var services []wire.ID
	for _, gateway := range config.Gateways {
		binding := gateway.service().Binding
		if binding.Origin != served {
			return nil, fmt.Errorf("the credentials are for two origins, %s and %s; run a gateway for each",
				served, binding.Origin)
		}
		if slices.Contains(services, binding.ServiceID) {
			return nil, fmt.Errorf("two credentials are for service %q; give one for each service", binding.ServiceID)
		}
		services = append(services, binding.ServiceID)
	}
	guarded, err := parsePrefixes(served, config.Prefixes)
	if err != nil {
		return nil, err
	}
	f := &Front{guard: guard{slices.Clone(config.Gateways), config.Content}, prefixes: guarded, site: config.Site}
	if config.Readers != "" {
		f.readers, err = newReaders(config.Readers, string(served), config.ReadersTransport)
		if err != nil {
			return nil, err
		}
	}
	f.handler = api.LogRequests(http.HandlerFunc(f.route), first.log, nil)
	return f, nil
}

func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) { f.handler.ServeHTTP(w, r) }

func (f *Front) route(w http.ResponseWriter, r *http.Request) {
	guarded, unclear := f.guards(rawPath(r.URL))
	switch {
	case origin.IsSitePath(r.URL.Path) && (f.site != nil || guarded):
		f.serveSite(w, r)
	case guarded && f.readers != nil && api.Bearer(r) == "":
		f.serveReader(w, r)
	case guarded:
		f.guard.ServeHTTP(w, r)
	case unclear != nil:
		noteRoute(r, "guarded")
		refuse(w, r, errUnclearPath(unclear))
	default:
		f.servePublic(w, r)
	}
}

func errUnclearPath(why error) error {
	return api.MalformedRequest.Because("the path %v, which servers read in different ways", why)
}

// guards is [prefixes.cover], and also takes in the other names of a guarded page. A [Folder] needs no such guess,
// since it knows which file it serves.
func (f *Front) guards(path string) (bool, error) {
	guarded, err := f.prefixes.cover(path)
	if _, isFolder := f.guard.next.(Folder); guarded || isFolder {
		return guarded, err
	}
	return f.prefixes.coverPageAt(path), err
}

// The guard would ask for a token, which no one can get without these very files.
var errNoSite = api.NotFound.Because("this gateway does not host the origin's site; " +
	"run it with --site, or have the server before it answer the site's paths")

func (f *Front) serveSite(w http.ResponseWriter, r *http.Request) {
	outcome := noteRoute(r, "site")
	if f.site == nil {
		outcome.Cause = errNoSite
		refuse(w, r, errNoSite)
		return
	}
	f.site.Host(http.NotFoundHandler()).ServeHTTP(w, r)
}

func (f *Front) servePublic(w http.ResponseWriter, r *http.Request) {
	noteRoute(r, "public")
	if err := checkNoOtherPath(r); err != nil {
		refuse(w, r, err)
		return
	}
	f.passOn(w, r, audience{isPublic: true, guarded: f.prefixes})
}

// passOn gives the content a request that has no admission.
func (f *Front) passOn(w http.ResponseWriter, r *http.Request, to audience) {
	r = r.Clone(context.WithValue(r.Context(), audienceKey{}, to))
	// Only an agent sends its purposes, and its token is not for the content's server.
	if r.Header.Get(api.PurposesHeader) != "" {
		r.Header.Del("Authorization")
	}
	// A connection that became HTTP/2 would carry requests that the guard never sees.
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r.Header.Del("Upgrade")
	}
	f.guard.next.ServeHTTP(w, r)
}

// audience is whom a request is served to. The zero value is an agent with an admission.
type audience struct {
	isPublic, isReader bool
	// guarded is what must be kept from the public.
	guarded prefixes
}

type audienceKey struct{}

func audienceOf(r *http.Request) audience {
	to, _ := r.Context().Value(audienceKey{}).(audience)
	return to
}

func (a audience) isAgent() bool { return !a.isPublic && !a.isReader }

// Ready says why nothing could be delivered now: a journal, or content that is a [Folder], is not in place. It does not
// ask the origin, whose documents may come through this very Front.
func (f *Front) Ready(ctx context.Context) error {
	for _, gateway := range f.guard.gateways {
		if _, err := gateway.Waiting(ctx); err != nil {
			return err
		}
	}
	if folder, ok := f.guard.next.(Folder); ok {
		return folder.Check()
	}
	return nil
}

// Unguarded fetches the origin's policy, and returns each of its prefixes under which some path is open to everyone.
func (f *Front) Unguarded(ctx context.Context) ([]string, error) {
	if len(f.prefixes) == 0 {
		return nil, nil
	}
	service := f.guard.gateways[0].service()
	source := policy.Source{Origin: service.Binding.Origin, HTTP: service.HTTP}
	current, err := source.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	var open []string
	for _, rule := range current.Body.Rules {
		for _, resource := range rule.ResourcePrefixes {
			if !f.prefixes.begin(pathOf(resource)) {
				open = append(open, string(resource))
			}
		}
	}
	slices.Sort(open)
	return slices.Compact(open), nil
}
