package browser

import "github.com/odexaevidence/odexa-evidence/internal/report"

// Message is one thing for the page to show. Its kind names a handler in verify.js.
type Message interface{ isMessage() }

// Plan comes first.
type Plan struct {
	Kind       string     `json:"kind"`
	PassedOver []string   `json:"passed_over"`
	Trust      *TrustFile `json:"trust"` // nil unless one could be read
}

// TrustFile is what every verdict rests on.
type TrustFile struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Advice string `json:"advice"`
}

// Progress says how far the whole check has come.
type Progress struct {
	Kind  string  `json:"kind"`
	Text  string  `json:"text"`
	Share float64 `json:"share"`
}

// Result is the verdict and the report of one bundle.
type Result struct {
	Kind     string         `json:"kind"`
	Position int            `json:"position"`
	Name     string         `json:"name"`
	Tone     report.Tone    `json:"tone"`
	Outcome  string         `json:"outcome"`
	Reply    string         `json:"reply"`
	Lines    []string       `json:"lines"`
	Verdict  report.Verdict `json:"verdict"`
	Page     string         `json:"page"` // empty if the bundle was not checked
	PageName string         `json:"page_name"`
}

// Conflict adds a fork or a rollback to a result that is already shown.
type Conflict struct {
	Kind     string         `json:"kind"`
	Position int            `json:"position"`
	Outcome  string         `json:"outcome"`
	Line     string         `json:"line"`
	Verdict  report.Verdict `json:"verdict"`
}

// Done comes last.
type Done struct {
	Kind     string      `json:"kind"`
	Tone     report.Tone `json:"tone"`
	Headline string      `json:"headline"`
	Detail   string      `json:"detail"`
}

func (Plan) isMessage()     {}
func (Progress) isMessage() {}
func (Result) isMessage()   {}
func (Conflict) isMessage() {}
func (Done) isMessage()     {}
