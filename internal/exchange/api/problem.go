package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Refusal is one kind of problem.
type Refusal struct {
	Code      string
	Status    int
	Retryable bool
}

// The refusals that are not faults of the evidence format.
var (
	MalformedRequest     = Refusal{"malformed_request", 400, false}
	Unauthenticated      = Refusal{"unauthenticated", 401, false}
	InvalidToken         = Refusal{"invalid_token", 401, false}
	PaymentRequired      = Refusal{"payment_required", 402, true}
	WrongRole            = Refusal{"wrong_role", 403, false}
	WrongClient          = Refusal{"wrong_client", 403, false}
	PolicyDenied         = Refusal{"policy_denied", 403, false}
	PolicyChanged        = Refusal{"policy_changed", 403, false}
	OutsideScope         = Refusal{"outside_scope", 403, false}
	AgreementRevoked     = Refusal{"agreement_revoked", 403, false}
	AgreementExpired     = Refusal{"agreement_expired", 403, false}
	NotFound             = Refusal{"not_found", 404, false}
	MethodNotAllowed     = Refusal{"method_not_allowed", 405, false}
	requestTimeout       = Refusal{"request_timeout", 408, true}
	OfferExpired         = Refusal{"offer_expired", 409, false}
	OfferStale           = Refusal{"offer_stale", 409, false}
	OfferTaken           = Refusal{"offer_taken", 409, false}
	IdempotencyConflict  = Refusal{"idempotency_conflict", 409, false}
	RequestReplayed      = Refusal{"request_replayed", 409, false}
	tooLarge             = Refusal{"too_large", 413, false}
	RateLimited          = Refusal{"rate_limited", 429, true}
	internalError        = Refusal{"internal_error", 500, true}
	AuthorityUnavailable = Refusal{"authority_unavailable", 503, true}
	AuthorityConflict    = Refusal{"authority_conflict", 503, true}
	NotAppointed         = Refusal{"not_appointed", 503, true}
	PolicyUnavailable    = Refusal{"policy_unavailable", 503, true}
	ServiceUnavailable   = Refusal{"service_unavailable", 503, true}
	ClockSkewed          = Refusal{"clock_skewed", 503, true}
)

// problemType, followed by the code, is the type of every problem document.
const problemType = "urn:odexa-evidence:problem:"

// Because returns the refusal as an error.
func (r Refusal) Because(format string, args ...any) error {
	return r.problem(fmt.Sprintf(format, args...))
}

func (r Refusal) problem(detail string) *exchange.Problem {
	return &exchange.Problem{
		Type: problemType + r.Code, Title: strings.ReplaceAll(r.Code, "_", " "),
		Status: r.Status, Code: r.Code, Detail: detail, Retryable: r.Retryable,
	}
}

// Matches reports whether err is this refusal.
func (r Refusal) Matches(err error) bool {
	problem, ok := errors.AsType[*exchange.Problem](err)
	return ok && problem.Code == r.Code
}

// IsRefusal reports whether err is a refusal, and not a failure.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*exchange.Problem](err)
	return refused
}

// Final reports whether err is a refusal that no retry can change.
func Final(err error) bool {
	problem, ok := errors.AsType[*exchange.Problem](err)
	return ok && !problem.Retryable
}

// AboutRecord reports whether err refuses one record, and says nothing of the next.
func AboutRecord(err error) bool {
	problem, ok := errors.AsType[*exchange.Problem](err)
	return ok && wire.Code(problem.Code).IsFault()
}

// unknownToService is a service's not_found. A gateway gives that code for a missing file.
type unknownToService struct{ error }

func (u unknownToService) Unwrap() error { return u.error }

// Replayed is the refusal of a repeated introspection that was admitted the first time.
type Replayed struct {
	Refusal  error
	Original *Admitted
}

func (r *Replayed) Error() string { return r.Refusal.Error() }
func (r *Replayed) Unwrap() error { return r.Refusal }

// AboutAgreement reports whether err refuses one agreement or a record of it, and says nothing of another. A restored
// service does so for those that it has lost.
func AboutAgreement(err error) bool {
	return UnknownAgreement(err) || AboutRecord(err)
}

// UnknownAgreement reports whether err says that the service has no such agreement.
func UnknownAgreement(err error) bool {
	_, isUnknown := errors.AsType[unknownToService](err)
	return isUnknown
}

// IsPermanent reports whether err refuses a record for good. The refusal of an unknown key is not permanent, since the
// provider can still add it.
func IsPermanent(err error) bool {
	return AboutRecord(err) && Final(err) && !Refusal{Code: string(wire.UntrustedParty)}.Matches(err)
}

// Refuse turns the first of some faults into a refusal under the fault's own code. It returns nil if there are none.
func Refuse(faults ...wire.Faults) error {
	return refuse(http.StatusUnprocessableEntity, false, faults)
}

// Postpone is Refuse for a fault that time, or another report, can cure.
func Postpone(faults ...wire.Faults) error { return refuse(http.StatusConflict, true, faults) }

func refuse(status int, retryable bool, lists []wire.Faults) error {
	if faults := slices.Concat(lists...); len(faults) > 0 {
		return Refusal{string(faults[0].Code), status, retryable}.problem(faults[0].Message)
	}
	return nil
}

// Distrust is a client's error for a reply with faults, or nil if there are none. It is no Problem: the service did not
// refuse, and may have acted.
func Distrust(what string, lists ...wire.Faults) error {
	for _, faults := range lists {
		if len(faults) > 0 {
			return fmt.Errorf("the %s does not verify: %w", what, faults)
		}
	}
	return nil
}

// problemOf returns the problem in err. Any other error is the server's own affair, and only its occurrence is told.
func problemOf(err error) *exchange.Problem {
	problem, ok := errors.AsType[*exchange.Problem](err)
	if _, unsigned := errors.AsType[*es256.SignerError](err); unsigned {
		problem = ServiceUnavailable.problem("the service's key did not sign, so nothing was recorded; try again")
	} else if !ok && errors.Is(err, context.DeadlineExceeded) {
		problem = ServiceUnavailable.problem("the request ran out of time, and may be retried")
	} else if !ok {
		problem = internalError.problem("the request failed, and may be retried; the server's log has the cause")
	}
	return problem
}

// WriteProblem answers with the problem in err, or else says only that the server failed.
func WriteProblem(w http.ResponseWriter, err error) *exchange.Problem {
	problem := problemOf(err)
	if problem.Status == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	Write(w, problem.Status, "application/problem+json", wire.Encode(problem))
	return problem
}

// Write answers with a body that no cache may keep.
func Write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	w.Write(body)
}

// Bearer returns a request's credential or token, or "".
func Bearer(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}
