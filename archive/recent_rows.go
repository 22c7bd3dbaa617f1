package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// recentRows repeats its last answer of each kind. An inquiry goes through one
// subject after another, and its steps ask the same of each. It also keeps account
// of what it gave out. It is for one goroutine.
type recentRows struct {
	storage.Reader
	*ledger
	lastDetails   lastAnswer[int64, []*storage.Detail]
	lastSummaries lastAnswer[summariesQuestion, []*storage.Summary]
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

func (r *recentRows) Details(subject int64) ([]*storage.Detail, error) {
	return r.lastDetails.to(subject, func(int64) ([]*storage.Detail, error) {
		details, err := r.Reader.Details(subject)
		r.noteDetails(subject, details)
		return details, err
	})
}

func (r *recentRows) Entries(first, last int64) ([]storage.Entry, error) {
	entries, err := r.Reader.Entries(first, last)
	r.noteEntries(first, last, entries)
	return entries, err
}

func (r *recentRows) Summaries(subject int64, around wire.Time) ([]*storage.Summary, error) {
	summaries, err := r.lastSummaries.to(summariesQuestion{subject, around}, func(summariesQuestion) ([]*storage.Summary, error) {
		return r.Reader.Summaries(subject, around)
	})
	return slices.Clone(summaries), err
}
