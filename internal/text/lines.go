package text

import "fmt"

// Lines collects the lines or phrases that apply to a result.
type Lines []string

// AddIf adds one if it applies.
func (l *Lines) AddIf(applies bool, format string, args ...any) {
	if applies {
		*l = append(*l, fmt.Sprintf(format, args...))
	}
}
