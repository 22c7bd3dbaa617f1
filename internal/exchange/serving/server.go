package serving

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Task is work that runs beside a server, until its context ends.
type Task func(context.Context)

// Every returns a periodic task. It calls do when the server starts, and again an interval after each call.
func Every(interval time.Duration, do func(context.Context)) Task {
	return func(ctx context.Context) { api.Repeat(ctx, interval, do) }
}

// Server is a service or a gateway, with all that runs beside it.
type Server struct {
	// Handler fills in each request's [api.Outcome], which is logged and counted.
	Handler      http.Handler
	AnswerWithin time.Duration
	Log          *slog.Logger
	// Ready says why the server cannot do its work now. Its error is shown at the admin address.
	Ready  func(context.Context) error
	Gauges []Gauge
	// Tasks run side by side, so that one which waits holds up no other.
	Tasks []Task
}

// Listeners are where a server takes connections.
type Listeners struct {
	Main        net.Listener
	Certificate *Watched[*tls.Certificate] // nil for plain HTTP
	Admin       net.Listener               // nil for none
}

// Close closes the listeners, whether or not they were served.
func (l Listeners) Close() {
	l.Main.Close()
	if l.Admin != nil {
		l.Admin.Close()
	}
}

// Run serves until ctx ends, and returns once its requests and tasks have.
func (s Server) Run(ctx context.Context, on Listeners) error {
	main := api.Server{AnswerWithin: s.AnswerWithin, Log: s.Log}
	gauges := slices.Clone(s.Gauges)
	if on.Certificate != nil {
		main.Certificate = on.Certificate.Current
		gauges = append(gauges, expiryOf(on.Certificate))
	}
	probes, err := newAdmin(s.readyUntil(ctx), gauges)
	if err != nil {
		return err
	}
	main.Handler = api.LogRequests(s.Handler, s.Log, probes.count)

	var beside sync.WaitGroup
	defer beside.Wait()
	taskCtx, stopTasks := context.WithCancel(ctx)
	defer stopTasks()
	for _, task := range s.Tasks {
		beside.Go(func() { task(taskCtx) })
	}
	// The admin address outlasts ctx, to say that the server is stopping.
	adminCtx, stopAdmin := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAdmin()
	if on.Admin != nil {
		beside.Go(func() { s.serveAdmin(adminCtx, probes, on.Admin) })
	}
	return main.Serve(ctx, on.Main)
}

func (s Server) serveAdmin(ctx context.Context, handler http.Handler, listener net.Listener) {
	server := api.Server{Handler: handler, AnswerWithin: time.Minute, Log: s.Log}
	if err := server.Serve(ctx, listener); err != nil {
		s.Log.Error("the admin address has stopped", "cause", err.Error())
	}
}

func (s Server) readyUntil(running context.Context) func(context.Context) error {
	return func(ctx context.Context) error {
		if running.Err() != nil {
			return errors.New("the server is stopping")
		}
		return s.Ready(ctx)
	}
}

func expiryOf(certificate *Watched[*tls.Certificate]) Gauge {
	return Gauge{
		Name: "odexa_tls_certificate_expiry_timestamp_seconds",
		Help: "When the certificate in use ends.",
		Read: func(context.Context) (float64, error) {
			return float64(certificate.Current().Leaf.NotAfter.Unix()), nil
		},
	}
}
