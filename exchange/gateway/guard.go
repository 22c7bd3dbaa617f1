package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

// withheld are the request headers that next never sees: the token; and those
// that would turn the delivery into an empty, encoded or endless answer.
var withheld = []string{"Authorization", "If-None-Match", "If-Modified-Since", "Accept-Encoding", "Upgrade"}

// Guard lets a GET reach next only under a new admission, and journals what next
// writes. The resource is the credential's origin followed by the request's path
// and query, whatever its Host header says, so leave the path as it came.
//
// A whole answer with status 200 is a delivery that was sent. Any other is
// partial, and only the bytes of a 2xx answer count as content.
//
// next must begin its answer within the admission's 30 seconds. Its request's
// context is cancelled just before they end, in time for it to answer with an error.
func (g *Gateway) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.Header().Set("Allow", http.MethodGet)
			g.refuse(w, api.MethodNotAllowed.Because("a protected resource takes GET"))
			return
		}
		asked, err := g.read(r)
		if err != nil {
			g.refuse(w, err)
			return
		}
		admitted, err := g.admit(r.Context(), *asked)
		if err != nil {
			g.refuse(w, err)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		r = r.Clone(ctx)
		for _, name := range withheld {
			r.Header.Del(name)
		}
		// What was sent must be journalled even if the client has gone.
		d := &delivery{gateway: g, ctx: context.WithoutCancel(r.Context()), admission: admitted, w: w, header: http.Header{}, hash: sha256.New()}
		d.overdue = time.AfterFunc(admitted.patience(g.service.Clock()), cancel)
		defer d.overdue.Stop()
		defer d.end()
		next.ServeHTTP(d, r)
		d.WriteHeader(http.StatusOK)
		d.returned = true
	})
}

func (g *Gateway) read(r *http.Request) (*api.Introspection, error) {
	token, err := wire.Parse[wire.ID](api.Bearer(r))
	if err != nil {
		return nil, api.InvalidToken.Because("this resource needs an agreement's token, as Authorization: Bearer TOKEN; the policy is at %s", wire.PolicyURLPath)
	}
	asked := api.Introspection{RequestID: "unset", Token: token, ResourceURL: wire.URL(string(g.service.Binding.Origin) + r.URL.RequestURI()), Actions: wire.Words{api.Retrieve}}
	for purpose := range strings.SplitSeq(strings.Join(r.Header.Values(api.PurposesHeader), ","), ",") {
		asked.Purposes = append(asked.Purposes, wire.Word(strings.TrimSpace(purpose)))
	}
	if _, err = wire.NewDoc(asked); err == nil {
		err = policy.CheckSpelling(asked.ResourceURL)
	}
	if err != nil {
		return nil, api.MalformedRequest.Because("check the path, and the list in the header %s: %v", api.PurposesHeader, err)
	}
	return &asked, nil
}

func (g *Gateway) refuse(w http.ResponseWriter, cause error) {
	if problem := api.WriteProblem(w, cause); problem.Status < http.StatusInternalServerError {
		g.log.Info("refused", "code", problem.Code)
	} else {
		g.log.Error("failed", "code", problem.Code, "cause", cause.Error())
	}
}

// delivery stands between next and the connection. It has no Unwrap, so that no
// byte can go round it.
type delivery struct {
	gateway   *Gateway
	ctx       context.Context
	admission *admission
	w         http.ResponseWriter
	header    http.Header // held back until the admission is consumed
	overdue   *time.Timer // cancels next's request, unless its answer has begun

	status   int   // 0 until the answer begins
	refusal  error // why it could not begin
	started  wire.Time
	hash     hash.Hash
	bytes    int64
	broken   bool // a write failed
	returned bool // next did not panic
}

func (d *delivery) Header() http.Header { return d.header }

func (d *delivery) WriteHeader(status int) {
	if d.status != 0 || status < http.StatusOK {
		return
	}
	d.status = status
	d.overdue.Stop()
	if d.started, d.refusal = d.gateway.begin(d.ctx, d.admission); d.refusal != nil {
		d.gateway.refuse(d.w, d.refusal)
		return
	}
	maps.Copy(d.w.Header(), d.header)
	// A body served from a cache would be a delivery with no admission.
	d.w.Header().Set("Cache-Control", "private, no-store")
	d.w.WriteHeader(status)
}

func (d *delivery) Write(data []byte) (int, error) {
	if d.WriteHeader(http.StatusOK); d.refusal != nil {
		return 0, d.refusal
	}
	n, err := d.w.Write(data)
	if d.status < http.StatusMultipleChoices {
		d.hash.Write(data[:n])
		d.bytes += int64(n)
	}
	d.broken = d.broken || err != nil
	return n, err
}

func (d *delivery) Flush() {
	d.WriteHeader(http.StatusOK)
	if err := http.NewResponseController(d.w).Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		d.broken = true
	}
}

func (d *delivery) end() {
	if d.status == 0 || d.refusal != nil {
		return
	}
	d.Flush()
	promised := d.header.Get("Content-Length")
	whole := d.returned && !d.broken && d.status == http.StatusOK && (promised == "" || promised == strconv.FormatInt(d.bytes, 10))
	sent := wire.Delivery{RequestID: d.admission.RequestID, StartedAt: d.started, Bytes: wire.Int(d.bytes), ContentDigest: wire.Digest(d.hash.Sum(nil))}
	log := d.gateway.log.With("request", string(sent.RequestID), "agreement", string(d.admission.AgreementID), "bytes", d.bytes, "whole", whole)
	if err := d.gateway.finish(d.ctx, d.admission, sent, whole); err != nil {
		log.Error("cannot journal the delivery", "cause", err.Error())
	} else {
		log.Info("delivered")
	}
}
