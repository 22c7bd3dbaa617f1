package browser

import "github.com/odexaevidence/odexa-evidence/internal/report"

// Message is one thing for the page to show. Its kind names a handler in verify.js.
type Message interface{ isMessage() }

// Plan comes before any verdict.
type Plan struct {
	Kind        string      `json:"kind"`
	Skipped     []string    `json:"passed_over"`
	Trust       []TrustFile `json:"trust"`
	TrustAdvice string      `json:"trust_advice"`
}

// TrustFile is what some verdict rests on.
type TrustFile struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Pack says how a pack compares with its SHA256SUMS.
type Pack struct {
	Kind    string      `json:"kind"`
	Name    string      `json:"name"`
	Tone    report.Tone `json:"tone"`
	Outcome string      `json:"outcome"`
	Lines   []string    `json:"lines"`
	Digest  string      `json:"digest"` // empty without a list
	Advice  string      `json:"advice"`
}

// Progress says how far the whole check has come.
type Progress struct {
	Kind  string  `json:"kind"`
	Text  string  `json:"text"`
	Share float64 `json:"share"`
}

// Result is the verdict and the report of one bundle. It replaces an earlier one of
// its position, since a later bundle can contradict it.
type Result struct {
	Kind     string         `json:"kind"`
	Position int            `json:"position"`
	Name     string         `json:"name"`
	About    string         `json:"about"` // empty unless it is valid
	Tone     report.Tone    `json:"tone"`
	Outcome  string         `json:"outcome"`
	Reply    string         `json:"reply"`
	Lines    []string       `json:"lines"`
	Verdict  report.Verdict `json:"verdict"`
	Page     string         `json:"page"` // empty if the bundle was not checked
	PageName string         `json:"page_name"`
}

// Done comes last.
type Done struct {
	Kind     string      `json:"kind"`
	Tone     report.Tone `json:"tone"`
	Question string      `json:"question"` // empty if the headline is no answer
	Headline string      `json:"headline"`
	Detail   string      `json:"detail"`
	Lines    []string    `json:"lines"`
}

func (Plan) isMessage()     {}
func (Pack) isMessage()     {}
func (Progress) isMessage() {}
func (Result) isMessage()   {}
func (Done) isMessage()     {}
