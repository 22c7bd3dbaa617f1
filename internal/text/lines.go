package text

import (
	"fmt"
	"io"
)

// Lines collects the lines or phrases that apply to a result.
type Lines []string

// AddIf adds one if it applies.
func (l *Lines) AddIf(applies bool, format string, args ...any) {
	if applies {
		*l = append(*l, fmt.Sprintf(format, args...))
	}
}

// WriteLines writes each line after a prefix, made safe for a terminal.
func WriteLines(w io.Writer, prefix string, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(w, "%s%s\n", prefix, Plain(line))
	}
}
