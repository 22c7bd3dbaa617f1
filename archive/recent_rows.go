package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// recentRows repeats its last answer of each kind. An inquiry goes through one
// subject after another, and its steps ask the same of each. It is for one goroutine.
type recentRows struct {
	record.Reader
	tally     lastAnswer[int64, record.Tally]
	details   lastAnswer[int64, []*record.Detail]
	summaries lastAnswer[summariesQuestion, []*record.Summary]
}

type summariesQuestion struct {
	subject int64
	around  wire.Time
}

type lastAnswer[Question comparable, Value any] struct {
	question Question
	value    Value
	known    bool
}

func (l *lastAnswer[Question, Value]) to(question Question, ask func(Question) (Value, error)) (_ Value, err error) {
	if !l.known || l.question != question {
		l.value, err = ask(question)
		l.question, l.known = question, err == nil
	}
	return l.value, err
}

func (r *recentRows) Tally(subject int64) (record.Tally, error) {
	return r.tally.to(subject, r.Reader.Tally)
}

func (r *recentRows) Details(subject int64) ([]*record.Detail, error) {
	return r.details.to(subject, r.Reader.Details)
}

func (r *recentRows) Summaries(subject int64, around wire.Time) ([]*record.Summary, error) {
	summaries, err := r.summaries.to(summariesQuestion{subject, around}, func(summariesQuestion) ([]*record.Summary, error) {
		return r.Reader.Summaries(subject, around)
	})
	return slices.Clone(summaries), err
}
