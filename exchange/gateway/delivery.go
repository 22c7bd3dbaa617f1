package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// delivery is the ResponseWriter of guarded content, which counts and hashes what is sent. It has no Unwrap, so that no
// byte can go round it.
type delivery struct {
	gateway   *Gateway
	admission *admission
	w         http.ResponseWriter
	r         *http.Request
	ctx       context.Context // outlasts the client, since what was sent must be journalled
	header    http.Header     // held back until the admission is consumed
	overdue   *time.Timer     // cancels the content's request, unless its answer has begun

	status   int   // 0 until the answer begins
	refusal  error // why it could not begin
	started  wire.Time
	hash     hash.Hash
	bytes    int64
	broken   bool // a write failed
	returned bool // the content did not panic
}

func newDelivery(g *Gateway, admitted *admission, w http.ResponseWriter, r *http.Request) *delivery {
	return &delivery{
		gateway: g, admission: admitted, w: w, r: r, ctx: context.WithoutCancel(r.Context()), header: http.Header{},
		hash: sha256.New(),
	}
}

func (d *delivery) Header() http.Header { return d.header }

func (d *delivery) WriteHeader(status int) {
	if d.status != 0 || status < http.StatusOK {
		return
	}
	d.status = status
	d.overdue.Stop()
	d.started, d.refusal = d.gateway.begin(d.ctx, d.admission)
	if d.refusal != nil {
		refuse(d.w, d.r, d.refusal)
		return
	}
	maps.Copy(d.w.Header(), d.header)
	d.header = d.w.Header() // for trailers
	instructProxies(d.header)
	d.w.WriteHeader(status)
}

// cacheHeaders are those that some cache obeys before Cache-Control, beside all whose names end like it, such as
// CDN-Cache-Control (RFC 9213).
var cacheHeaders = []string{"surrogate-control", "edge-control", "x-accel-expires", "expires"}

// instructProxies forbids a proxy in front to cache, change or buffer an answer. A cached body would be a delivery with
// no admission. A changed one would have another digest. A buffered one counts as sent though the client hangs up.
func instructProxies(header http.Header) {
	forbidCaching(header, "private, no-store, no-transform")
	header.Set("X-Accel-Buffering", "no")
}

// forbidCaching leaves cacheControl as an answer's only word to caches.
func forbidCaching(header http.Header, cacheControl string) {
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		name = strings.ToLower(name)
		return strings.HasSuffix(name, "cache-control") || slices.Contains(cacheHeaders, name)
	})
	header.Set("Cache-Control", cacheControl)
}

func (d *delivery) Write(data []byte) (int, error) {
	d.WriteHeader(http.StatusOK)
	if d.refusal != nil {
		return 0, d.refusal
	}
	n, err := d.w.Write(data)
	if d.carriesContent() {
		d.hash.Write(data[:n])
		d.bytes += int64(n)
	}
	d.broken = d.broken || err != nil
	return n, err
}

// carriesContent reports whether the answer's body is the resource. It is false for HEAD, whose body net/http accepts
// and drops.
func (d *delivery) carriesContent() bool {
	return d.r.Method == http.MethodGet && d.status < http.StatusMultipleChoices
}

func (d *delivery) Flush() {
	d.WriteHeader(http.StatusOK)
	if err := http.NewResponseController(d.w).Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		d.broken = true
	}
}

// whole reports whether all of the resource was written.
func (d *delivery) whole() bool {
	if !d.returned || d.broken || !d.carriesContent() {
		return false
	}
	if promised := d.header.Get("Content-Length"); promised != "" && promised != strconv.FormatInt(d.bytes, 10) {
		return false
	}
	if d.status == http.StatusPartialContent {
		return strings.EqualFold(d.header.Get("Content-Range"), fmt.Sprintf("bytes 0-%d/%d", d.bytes-1, d.bytes))
	}
	return d.status == http.StatusOK
}

func (d *delivery) end() {
	if d.status == 0 || d.refusal != nil {
		d.gateway.closeUnused(d.ctx, &d.admission.Admitted)
		return
	}
	d.Flush()
	whole := d.whole()
	outcome := api.OutcomeOf(d.ctx)
	outcome.Result = endState(whole)
	sent := wire.Delivery{
		RequestID: d.admission.RequestID, StartedAt: d.started, Bytes: wire.Int(d.bytes),
		ContentDigest: wire.Digest(d.hash.Sum(nil)),
	}
	ended := d.gateway.service().Clock()
	finish := func(ctx context.Context) error {
		return d.gateway.finish(ctx, &d.admission.Admitted, sent, ended, whole)
	}
	if err := d.gateway.owed.try(d.ctx, finish); err != nil {
		outcome.Cause = fmt.Errorf("cannot journal the delivery: %w", err)
	}
}
