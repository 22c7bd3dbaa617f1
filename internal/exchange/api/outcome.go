package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
)

// Outcome is what a handler says of a request, for the request's one line in the log. A handler sets only what can hold
// no secret.
type Outcome struct {
	// Route and Result label metrics, so each must be one of a few fixed words.
	Route  string
	Result string // a problem's code, or the state of a delivery

	Path      string
	Client    string
	Service   string
	Agreement string
	Request   string
	// Cause is an error that the operator must hear of.
	Cause error
}

// Answered is a request that has ended.
type Answered struct {
	Outcome
	Status   int
	Bytes    int64
	Duration time.Duration
}

type outcomeKey struct{}

// OutcomeOf returns the outcome for a handler to fill in before it returns. Outside [LogRequests], no one reads it.
func OutcomeOf(ctx context.Context) *Outcome {
	if outcome, ok := ctx.Value(outcomeKey{}).(*Outcome); ok {
		return outcome
	}
	return new(Outcome)
}

// LogRequests logs one line for each request, and passes it to count, which may be nil. Within another LogRequests it
// does nothing, so there is never a second line.
func LogRequests(next http.Handler, log *slog.Logger, count func(Answered)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(outcomeKey{}) != nil {
			next.ServeHTTP(w, r)
			return
		}
		began := time.Now()
		recorder := &recorder{ResponseWriter: w}
		answered := &recorder.answered
		// A handler breaks off an answer by panicking.
		defer func() {
			answered.Duration = time.Since(began)
			answered.log(r, log)
			if count != nil {
				count(*answered)
			}
		}()
		next.ServeHTTP(recorder, r.WithContext(context.WithValue(r.Context(), outcomeKey{}, &answered.Outcome)))
		recorder.begin(http.StatusOK)
	})
}

func (a *Answered) log(r *http.Request, log *slog.Logger) {
	fields := []slog.Attr{slog.String("method", knownMethod(r.Method)), slog.Int("status", a.Status)}
	add := func(name, value string) {
		if value != "" {
			fields = append(fields, slog.String(name, value))
		}
	}
	add("route", a.Route)
	add("result", a.Result)
	add("path", a.Path)
	add("client", a.Client)
	add("service", a.Service)
	add("agreement", a.Agreement)
	add("request", a.Request)
	fields = append(fields, slog.Int64("bytes", a.Bytes), slog.Duration("took", a.Duration.Round(time.Microsecond)))
	level := slog.LevelInfo
	if a.Cause != nil {
		add("cause", a.Cause.Error())
		// A client that hangs up is no fault of the server's.
		if !errors.Is(a.Cause, context.Canceled) {
			level = slog.LevelError
		}
	}
	log.LogAttrs(r.Context(), level, "request", fields...)
}

// knownMethod returns a standard method's name, or "other", so that a client's own text stays out of the log.
func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		http.MethodOptions:
		return method
	}
	return "other"
}

type recorder struct {
	http.ResponseWriter
	answered Answered
}

func (r *recorder) begin(status int) {
	if r.answered.Status == 0 && status >= http.StatusOK {
		r.answered.Status = status
	}
}

func (r *recorder) WriteHeader(status int) {
	r.begin(status)
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(data []byte) (int, error) {
	r.begin(http.StatusOK)
	n, err := r.ResponseWriter.Write(data)
	r.answered.Bytes += int64(n)
	return n, err
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// WriteRefusal is [WriteProblem] after [NoteRefusal].
func WriteRefusal(w http.ResponseWriter, r *http.Request, cause error) {
	WriteProblem(w, NoteRefusal(w, r, cause))
}

// NoteRefusal returns the problem to answer with. It sets the challenge of RFC 6750, and notes the refusal in the
// request's [Outcome]. The detail of a client's mistake is not noted, since it could repeat a misplaced secret.
func NoteRefusal(w http.ResponseWriter, r *http.Request, cause error) *exchange.Problem {
	outcome, problem := OutcomeOf(r.Context()), problemOf(cause)
	if bearerErrors[problem.Code] != "" {
		w.Header().Add("WWW-Authenticate", challenge(r, problem.Code))
	}
	outcome.Result = problem.Code
	if problem.Status >= http.StatusInternalServerError && outcome.Cause == nil {
		outcome.Cause = cause
	}
	return problem
}

// bearerErrors gives the error of RFC 6750, section 3.1, for each refusal that has one.
var bearerErrors = map[string]string{
	MalformedRequest.Code: "invalid_request",
	Unauthenticated.Code:  "invalid_token",
	InvalidToken.Code:     "invalid_token",
	AgreementRevoked.Code: "invalid_token",
	AgreementExpired.Code: "invalid_token",
	PolicyChanged.Code:    "invalid_token",
	OutsideScope.Code:     "insufficient_scope",
	WrongRole.Code:        "insufficient_scope",
}

func challenge(r *http.Request, code string) string {
	const scheme = `Bearer realm="odexa"`
	// A client that sent no token is told of no error.
	if Bearer(r) == "" {
		return scheme
	}
	return scheme + `, error="` + bearerErrors[code] + `"`
}

// ServiceHeader tells a gateway the id of the service that issued a token, so that it shows the token to no other.
const ServiceHeader = "Odexa-Service"
