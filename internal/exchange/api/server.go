package api

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// shutdownGrace is how long the requests under way have to finish.
const shutdownGrace = 15 * time.Second

// refusalGrace is how long a handler that has run out of time has to say so.
const refusalGrace = 2 * time.Second

// Server serves HTTP within limits of time and size.
type Server struct {
	Handler http.Handler
	// Certificate is asked at each handshake. Without it, the server speaks plain HTTP.
	Certificate func() *tls.Certificate
	// AnswerWithin bounds one request, from its headers to its answer's last byte. The request's context ends then, and
	// the connection soon after.
	AnswerWithin time.Duration
	Log          *slog.Logger
}

func (s Server) answer(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), s.AnswerWithin)
	defer cancel()
	s.Handler.ServeHTTP(w, r.WithContext(ctx))
}

// Serve serves until ctx ends, and then lets the requests under way finish.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           http.HandlerFunc(s.answer),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      s.AnswerWithin + refusalGrace,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		// An idle HTTP/2 connection would hold up each shutdown, and gains these short calls nothing.
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	failed := make(chan error, 1)
	go func() { failed <- s.accept(server, listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return errors.Join(errors.New("some requests were cut off by the shutdown"), server.Close())
	}
	return nil
}

func (s Server) accept(server *http.Server, listener net.Listener) error {
	if s.Certificate == nil {
		return server.Serve(listener)
	}
	server.TLSConfig = &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.Certificate(), nil },
	}
	return server.ServeTLS(listener, "", "")
}

// ReadBody returns a request's whole body, or the refusal to answer with.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, tooLarge.Because("a request may have at most 128 KiB")
	}
	if err != nil {
		// It was never judged, so it may be sent again.
		return nil, requestTimeout.Because("the request's body stalled or was cut short; send it again")
	}
	return body, nil
}
