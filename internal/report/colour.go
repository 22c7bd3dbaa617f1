package report

import (
	"io"

	"github.com/fatih/color"
)

// Screen marks a writer as the process's standard output. Only text for a
// Screen is coloured, and only if that is a terminal and NO_COLOR is not set.
type Screen struct{ io.Writer }

// Tone is how a result should strike the reader. The words always say it too.
type Tone string

// The tones, which are also class names in the HTML report.
const (
	Good    Tone = "good"
	Warning Tone = "warning"
	Bad     Tone = "bad"
	Neutral Tone = "neutral"
)

var colours = map[Tone]color.Attribute{
	Good: color.FgGreen, Warning: color.FgYellow, Bad: color.FgRed, Neutral: color.Bold,
}

// Paint returns text in a tone, if w can show one.
func Paint(w io.Writer, tone Tone, text string) string {
	if _, ok := w.(Screen); !ok {
		return text
	}
	return color.New(color.Bold, colours[tone]).Sprint(text)
}
