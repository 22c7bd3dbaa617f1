package service

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// call is one request.
type call struct {
	ctx       context.Context
	who       *caller          // nil on the public route
	id        string           // the {id} in the path
	agreement *rules.Agreement // the caller's own with that id, on an agreement's route
	body      []byte
	withToken bool        // the request has api.TokenHeader
	header    http.Header // of the answer
}

type route struct {
	method string
	roles  []exchange.Role // none: public
	answer func(*Service, *call) ([]byte, error)
	// grants says that the route leads to an agreement or to access, so that no barred party may use it.
	grants bool
}

var (
	agents    = []exchange.Role{exchange.Agent}
	gateways  = []exchange.Role{exchange.Gateway}
	reporters = []exchange.Role{exchange.Agent, exchange.Gateway}
	revokers  = []exchange.Role{exchange.Agent, exchange.Admin}
	payers    = []exchange.Role{exchange.Payer, exchange.Admin}
	everyRole = []exchange.Role{exchange.Agent, exchange.Gateway, exchange.Payer, exchange.Admin}
)

var routes = map[string]route{
	"offers":                   {http.MethodPost, agents, (*Service).offer, true},
	"agreements":               {http.MethodPost, agents, (*Service).accept, true},
	"tokens":                   {http.MethodPost, agents, (*Service).token, true},
	"introspect":               {http.MethodPost, gateways, (*Service).introspect, true},
	"events":                   {http.MethodPost, reporters, (*Service).collect, false},
	"agreements/{id}/receipt":  {http.MethodGet, everyRole, (*Service).receipt, false},
	"agreements/{id}/status":   {http.MethodGet, everyRole, (*Service).status, false},
	"agreements/{id}/revoke":   {http.MethodPost, revokers, (*Service).revoke, false},
	"agreements/{id}/payments": {http.MethodPost, payers, (*Service).payment, false},
	"contexts/{id}":            {http.MethodGet, nil, (*Service).context, false},
}

// noRoute is logged for a path that is no route. The path itself could repeat a misplaced secret.
const noRoute = "none"

// match returns the name of a request's route, and the id in its path.
func (s *Service) match(r *http.Request) (name, id string) {
	path, beneath := strings.CutPrefix(r.URL.EscapedPath(), s.basePath)
	segments := strings.Split(path, "/")
	if len(segments) > 1 {
		id, _ = url.PathUnescape(segments[1])
		segments[1] = "{id}"
	}
	name = strings.Join(segments, "/")
	if _, known := routes[name]; !beneath || !known {
		return noRoute, ""
	}
	return name, id
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api.LogRequests(http.HandlerFunc(s.respond), s.config.Log, nil).ServeHTTP(w, r)
}

func (s *Service) respond(w http.ResponseWriter, r *http.Request) {
	name, id := s.match(r)
	api.OutcomeOf(r.Context()).Route = name
	c := &call{ctx: r.Context(), id: id, withToken: r.Header.Get(api.TokenHeader) == "true", header: w.Header()}
	reply, err := s.answer(w, r, name, c)
	switch {
	case database.IsUnavailable(err):
		// The cause names the server, which is no client's affair.
		api.OutcomeOf(r.Context()).Cause = err
		api.WriteRefusal(w, r, api.ServiceUnavailable.Because("the service cannot use its store now; try again"))
	case err != nil:
		api.WriteRefusal(w, r, err)
	case routes[name].roles == nil:
		// A context is exact bytes of any kind, which no browser may take for a page.
		api.Write(w, http.StatusOK, "application/octet-stream", reply)
	default:
		api.Write(w, http.StatusOK, "application/json", reply)
	}
}

func (s *Service) answer(w http.ResponseWriter, r *http.Request, name string, c *call) (reply []byte, err error) {
	route, known := routes[name]
	if !known {
		return nil, api.NotFound.Because("there is no such route beneath %s", s.db.Tenant.BaseURL)
	}
	if r.Method != route.method {
		w.Header().Set("Allow", route.method)
		return nil, api.MethodNotAllowed.Because("%s takes %s", name, route.method)
	}
	if route.roles != nil {
		c.who, err = authenticate(s.db.Reader(c.ctx), hashOf(api.Bearer(r)), route.grants)
		if err != nil {
			return nil, err
		}
		api.OutcomeOf(c.ctx).Client = string(c.who.id)
		if !slices.Contains(route.roles, c.who.role) {
			return nil, api.WrongRole.Because("%s is for the roles %v, and this credential's is %s",
				name, route.roles, c.who.role)
		}
	}
	c.body, err = api.ReadBody(w, r)
	if err == nil && strings.HasPrefix(name, "agreements/") {
		c.agreement, err = s.callersAgreement(c, wire.ID(c.id))
	}
	if err != nil {
		return nil, err
	}
	return route.answer(s, c)
}

func bodyOf[T any](c *call) (*T, error) {
	body, err := wire.Decode[T](c.body)
	if err != nil {
		return nil, api.MalformedRequest.Because("%v", err)
	}
	return body, nil
}

func recordOf[T wire.Record](token string) (*wire.Signed[T], error) {
	record, err := wire.ParseSigned[T](token)
	if err != nil {
		var zero T
		return nil, api.Refuse(wire.Malformed(zero.Kind(), err))
	}
	return record, nil
}

func (s *Service) context(c *call) ([]byte, error) {
	body, err := s.db.Reader(c.ctx).Document("sha256:" + c.id)
	known, err := storage.Found(err)
	if err == nil && !known {
		err = api.NotFound.Because("no authority, policy or terms has that digest")
	}
	return body, err
}
