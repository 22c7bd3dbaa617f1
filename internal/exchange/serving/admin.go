package serving

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// probeTimeout bounds a readiness check, and the reading of a gauge.
const probeTimeout = 5 * time.Second

// Gauge is a figure that is read at each scrape. One that cannot be read shows as NaN.
type Gauge struct {
	Name   string
	Help   string
	Labels map[string]string
	Read   func(context.Context) (float64, error)
}

func (g Gauge) value() float64 {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	value, err := g.Read(ctx)
	if err != nil {
		return math.NaN()
	}
	return value
}

// admin answers /healthz, /readyz and /metrics.
type admin struct {
	http.Handler
	requests  *prometheus.CounterVec
	bytes     *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

// newAdmin takes ready, which says why the server cannot do its work now.
func newAdmin(ready func(context.Context) error, gauges []Gauge) (*admin, error) {
	a := &admin{
		requests: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: "odexa_requests_total", Help: "Requests that have ended."},
			[]string{"route", "status", "result"}),
		bytes: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: "odexa_response_bytes_total", Help: "Bytes written in the bodies of answers."},
			[]string{"route"}),
		durations: prometheus.NewHistogramVec(
			prometheus.HistogramOpts{
				Name: "odexa_request_duration_seconds", Help: "Time from a request's headers to its answer's end.",
			}, []string{"route"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.requests, a.bytes, a.durations)
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, gauge := range gauges {
		options := prometheus.GaugeOpts{Name: gauge.Name, Help: gauge.Help, ConstLabels: gauge.Labels}
		if err := registry.Register(prometheus.NewGaugeFunc(options, gauge.value)); err != nil {
			return nil, fmt.Errorf("cannot offer the metric %s: %w", gauge.Name, err)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(func(context.Context) error { return nil }))
	mux.Handle("GET /readyz", probe(ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	a.Handler = mux
	return a, nil
}

func probe(check func(context.Context) error) http.HandlerFunc {
	const plainText = "text/plain; charset=utf-8"
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		if err := check(ctx); err != nil {
			api.Write(w, http.StatusServiceUnavailable, plainText, []byte(err.Error()+"\n"))
			return
		}
		api.Write(w, http.StatusOK, plainText, []byte("ok\n"))
	}
}

// count adds a request to the metrics.
func (a *admin) count(answered api.Answered) {
	a.requests.WithLabelValues(answered.Route, strconv.Itoa(answered.Status), answered.Result).Inc()
	a.bytes.WithLabelValues(answered.Route).Add(float64(answered.Bytes))
	a.durations.WithLabelValues(answered.Route).Observe(answered.Duration.Seconds())
}
