package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

// withheld are the request headers that next never sees: the token; and those that would turn the delivery into an
// encoded or endless answer.
var withheld = []string{"Authorization", "Accept-Encoding", "Upgrade"}

// Guard lets a GET or HEAD reach next only under a new admission, and journals what next writes. The resource is the
// credential's origin followed by the request's path and query, whatever its Host header says, so leave the path as it
// came.
//
// A whole answer with status 200, or a 206 of the whole body, is a delivery that was sent. Any other is partial, and
// only the bytes of a 2xx answer to a GET count as content.
//
// next must begin its answer within the admission's 30 seconds. Its request's context is cancelled just before they
// end, in time for it to answer with an error.
func (g *Gateway) Guard(next http.Handler) http.Handler {
	return api.LogRequests(guard{[]*Gateway{g}, next}, g.log, nil)
}

// guard delivers under an admission by the service of any of its gateways, which share an origin.
type guard struct {
	gateways []*Gateway
	next     http.Handler
}

func (g guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	outcome := noteRoute(r, "guarded")
	if !requireRead(w, r) {
		return
	}
	asked, err := introspectionOf(r, g.gateways[0].service().Binding.Origin)
	if err != nil {
		refuse(w, r, err)
		return
	}
	issuer, admitted, err := g.admit(r.Context(), *asked, wire.ID(r.Header.Get(api.ServiceHeader)))
	if err != nil {
		refuse(w, r, err)
		return
	}
	outcome.Service = string(admitted.Binding.ServiceID)
	outcome.Agreement = string(admitted.AgreementID)
	outcome.Request = string(admitted.RequestID)

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	d := newDelivery(issuer, admitted, w, r)
	d.overdue = time.AfterFunc(admitted.timeout(issuer.service().Clock()), cancel)
	defer d.overdue.Stop()
	defer d.end()
	inner := r.Clone(ctx)
	inner.URL.RawPath = r.URL.EscapedPath() // the spelling that was admitted
	for _, name := range withheld {
		inner.Header.Del(name)
	}
	g.next.ServeHTTP(d, inner)
	d.WriteHeader(http.StatusOK)
	d.returned = true
}

// admit asks the service that the client named, or else each in turn. A service that may not issue agreements for the
// resource is never shown the token.
func (g guard) admit(ctx context.Context, asked api.Introspection, named wire.ID) (*Gateway, *admission, error) {
	var unknown, unappointed, outage error
	for _, gateway := range g.gateways {
		if named != "" && named != gateway.service().Binding.ServiceID {
			continue
		}
		admitted, err := gateway.admit(ctx, asked)
		switch {
		case err == nil:
			return gateway, admitted, nil
		case api.InvalidToken.Matches(err):
			unknown = err
		case api.NotAppointed.Matches(err):
			unappointed = err
		case api.Final(err) || api.PaymentRequired.Matches(err):
			return nil, nil, err // this service knows the token
		default:
			outage = err
		}
	}
	// An outage comes first, since the service that gave no answer may be the token's.
	for _, err := range []error{outage, unknown, unappointed} {
		if err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, api.InvalidToken.Because("this gateway does not work with the service that the header %s names",
		api.ServiceHeader)
}

var errNoToken = api.InvalidToken.Because(
	"this resource needs an agreement's token, as Authorization: Bearer TOKEN; the policy is at %s", wire.PolicyURLPath)

func introspectionOf(r *http.Request, origin wire.Origin) (*api.Introspection, error) {
	token, err := wire.Parse[wire.ID](api.Bearer(r))
	if err != nil {
		return nil, errNoToken
	}
	if err := checkNoOtherPath(r); err != nil {
		return nil, err
	}
	asked := api.Introspection{
		RequestID: "unset", Token: token, ResourceURL: wire.URL(string(origin) + r.URL.RequestURI()),
		Actions: wire.Words{api.Retrieve},
	}
	for purpose := range strings.SplitSeq(strings.Join(r.Header.Values(api.PurposesHeader), ","), ",") {
		asked.Purposes = append(asked.Purposes, wire.Word(strings.TrimSpace(purpose)))
	}
	if _, err := wire.NewDoc(asked); err != nil {
		return nil, api.MalformedRequest.Because("check the path, the query, and the list in the header %s: %v",
			api.PurposesHeader, err)
	}
	if err := policy.CheckSpelling(asked.ResourceURL); err != nil {
		return nil, api.MalformedRequest.Because("%v", err)
	}
	return &asked, nil
}

// pathOverrides are the headers that some servers read in place of the request's path.
var pathOverrides = []string{"x-original-url", "x-rewrite-url"}

func checkNoOtherPath(r *http.Request) error {
	for name := range r.Header {
		if slices.Contains(pathOverrides, foldHeaderName(name)) {
			return api.MalformedRequest.Because(
				"the header %s could make the server behind the gateway answer for another path", name)
		}
	}
	return nil
}

// requireRead refuses any method but GET and HEAD, and then returns false.
func requireRead(w http.ResponseWriter, r *http.Request) bool {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return true
	}
	w.Header().Set("Allow", "GET, HEAD")
	refuse(w, r, api.MethodNotAllowed.Because("this resource takes GET and HEAD"))
	return false
}

// maxLoggedPath keeps a stranger from filling the log with long lines.
const maxLoggedPath = 256

// noteRoute begins a request's line in the log. The query stays out, since it may hold a secret.
func noteRoute(r *http.Request, route string) *api.Outcome {
	outcome := api.OutcomeOf(r.Context())
	path := r.URL.EscapedPath()
	outcome.Route = route
	outcome.Path = path[:min(len(path), maxLoggedPath)]
	return outcome
}
