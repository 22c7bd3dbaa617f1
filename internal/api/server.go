package api

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// shutdownGrace is how long the requests under way have to finish.
const shutdownGrace = 15 * time.Second

// Server serves HTTPS within limits of time and size.
type Server struct {
	Handler     http.Handler
	Certificate tls.Certificate
	// AnswerWithin bounds one request, from its headers to its answer's last byte.
	AnswerWithin time.Duration
	Log          *slog.Logger
}

// Serve serves until ctx ends, and then lets the requests under way finish.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s.Handler,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{s.Certificate}, MinVersion: tls.VersionTLS12},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      s.AnswerWithin,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		// An idle HTTP/2 connection would hold up each shutdown, and gains these short calls nothing.
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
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
