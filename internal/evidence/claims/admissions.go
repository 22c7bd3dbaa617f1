package claims

import (
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Admissions is the admissions log.
type Admissions struct {
	lines  []admission
	byID   table
	scopes map[string]*admissionScope
}

type admission struct {
	id     wire.ID
	scope  *admissionScope // shared, since few differ
	at     wire.Time
	report int32 // the position of its delivery report, or None
}

type admissionScope struct {
	gateway           wire.ID
	actions, purposes wire.Words
}

// NewAdmissions makes room for at most capacity lines.
func NewAdmissions(capacity int) *Admissions {
	return &Admissions{make([]admission, 0, capacity), newTable(capacity), map[string]*admissionScope{}}
}

// Len is the number of lines.
func (a *Admissions) Len() int { return len(a.lines) }

// Add appends a line.
func (a *Admissions) Add(line *wire.Admission) {
	scope := a.scopeOf(line)
	a.byID.add(line.RequestID, len(a.lines))
	a.lines = append(a.lines, admission{line.RequestID, scope, line.AdmittedAt, None})
}

func (a *Admissions) scopeOf(line *wire.Admission) *admissionScope {
	if len(a.lines) > 0 {
		last := a.lines[len(a.lines)-1].scope
		if last.gateway == line.GatewayID && slices.Equal(last.actions, line.Actions) &&
			slices.Equal(last.purposes, line.Purposes) {
			return last
		}
	}
	key := fmt.Sprint(line.GatewayID, line.Actions, line.Purposes)
	if a.scopes[key] == nil {
		a.scopes[key] = &admissionScope{line.GatewayID, line.Actions, line.Purposes}
	}
	return a.scopes[key]
}

// Find returns the position of the admission with that request id, or None.
func (a *Admissions) Find(id wire.ID) int {
	for position := range a.byID.candidates(id) {
		if a.lines[position].id == id {
			return position
		}
	}
	return None
}

// At returns one line, and the position of its delivery report or None.
func (a *Admissions) At(position int) (line wire.Admission, report int) {
	l := &a.lines[position]
	return wire.Admission{
		RequestID: l.id, GatewayID: l.scope.gateway, Actions: l.scope.actions, Purposes: l.scope.purposes, AdmittedAt: l.at,
	}, int(l.report)
}

// SetReport notes the delivery report of an admission.
func (a *Admissions) SetReport(position, report int) { a.lines[position].report = int32(report) }
