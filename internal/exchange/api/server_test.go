package api_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// pipes is a listener with no socket, so that the server's limits run on synctest's clock.
type pipes struct {
	net.Listener
	conns chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p.conns); return nil }

// served is one connection to a server that answers within a minute.
type served struct {
	*testing.T
	conn     *tls.Conn
	start    time.Time
	shutDown func() error
}

func serve(t *testing.T, handler http.HandlerFunc, use func(served)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		files := loopback.TLSFiles{
			CA: filepath.Join(dir, "ca"), Cert: filepath.Join(dir, "cert"), Key: filepath.Join(dir, "key"),
		}
		if err := files.Create(); err != nil {
			t.Fatal(err)
		}
		certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			t.Fatal(err)
		}
		client, err := authority.NewClient(files.CA)
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		// The bubble's clock stops when this returns, and a shutdown needs it.
		defer time.Sleep(time.Minute)
		defer stop()
		listener, stopped := pipes{conns: make(chan net.Conn)}, make(chan error, 1)
		server := api.Server{
			Handler: handler, Certificate: func() *tls.Certificate { return &certificate }, AnswerWithin: time.Minute,
			Log: slog.New(slog.DiscardHandler),
		}
		go func() { stopped <- server.Serve(ctx, listener) }()
		near, far := net.Pipe()
		defer near.Close()
		listener.conns <- far
		conn := tls.Client(near, &tls.Config{
			RootCAs: client.Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "127.0.0.1",
		})
		if err := conn.Handshake(); err != nil {
			t.Fatal(err)
		}
		use(served{t, conn, time.Now(), func() error { stop(); return <-stopped }})
	})
}

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func (s served) send(request string) {
	go io.WriteString(s.conn, request)
	synctest.Wait()
}

// expect takes the status of the next answer, or 0 if the connection is to end without one.
func (s served) expect(status int, after time.Duration) {
	s.Helper()
	got := 0
	if response, err := http.ReadResponse(bufio.NewReader(s.conn), nil); err == nil {
		got = response.StatusCode
	}
	if waited := time.Since(s.start); got != status || waited != after {
		s.Errorf("got %d after %s, want %d after %s", got, waited, status, after)
	}
}

func TestAServerBoundsWhatAClientSends(t *testing.T) {
	read := func(w http.ResponseWriter, r *http.Request) {
		if _, err := api.ReadBody(w, r); err != nil && !api.Final(err) {
			api.WriteProblem(w, err)
		}
	}
	padded := func(n int) string {
		return fmt.Sprintf("GET / HTTP/1.1\r\nHost: a\r\nX: %s\r\n\r\n", strings.Repeat("x", n))
	}
	serve(t, read, func(s served) { s.send(padded(31 << 10)); s.expect(200, 0); s.expect(0, 2*time.Minute) })
	serve(t, read, func(s served) { s.send(padded(40 << 10)); s.expect(431, 0) })
	serve(t, read, func(s served) { s.send("GET / HTTP/1.1\r\n"); s.expect(0, 10*time.Second) })
	serve(t, read, func(s served) {
		s.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nx")
		s.expect(408, 30*time.Second)
	})
}

func TestAServerBoundsItsAnswer(t *testing.T) {
	waits := func(w http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		api.WriteProblem(w, r.Context().Err())
	}
	serve(t, waits, func(s served) { s.send(get); s.expect(503, time.Minute) })

	cut := make(chan time.Time, 1)
	serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 1<<20)); cut <- time.Now() },
		func(s served) {
			s.send(get)
			time.Sleep(time.Hour)
			// The write returns only once TLS has also given up on its closing alert.
			if after := (<-cut).Sub(s.start); after < time.Minute || after > 70*time.Second {
				s.Errorf("a client that reads nothing was cut off after %s", after)
			}
		})
}

func TestAShutdownGivesRequestsFifteenSeconds(t *testing.T) {
	serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(14 * time.Second) }, func(s served) {
		s.send(get)
		stopped := make(chan error)
		go func() { stopped <- s.shutDown() }()
		s.expect(200, 14*time.Second)
		io.Copy(io.Discard, s.conn)
		if err := <-stopped; err != nil {
			s.Error(err)
		}
	})
	serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(s served) {
		s.send(get)
		go io.Copy(io.Discard, s.conn)
		if err := s.shutDown(); err == nil || time.Since(s.start) != 15*time.Second {
			s.Errorf("after %s the shutdown gave %v", time.Since(s.start), err)
		}
	})
}
