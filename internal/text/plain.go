// Package text formats values and tables for a terminal, a spreadsheet or a CI server.
// Whatever a bundle's sender wrote stays text in each.
package text

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Plain makes text safe for one line of a terminal: control characters, line
// ends, direction overrides and invalid bytes become Go escapes.
func Plain[T ~string](text T) string {
	var safe strings.Builder
	for rest := string(text); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		character := rest[:size]
		if !strconv.IsGraphic(r) || r == utf8.RuneError {
			quoted := strconv.QuoteToASCII(character)
			character = quoted[1 : len(quoted)-1]
		}
		safe.WriteString(character)
		rest = rest[size:]
	}
	return safe.String()
}

// Clipped is [Plain], cut to about limit bytes.
func Clipped(text string, limit int) string {
	text = Plain(text[:min(len(text), limit+utf8.UTFMax)])
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// PlainLines is [Plain] for text of several lines, whose line ends and tabs it keeps.
func PlainLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i, line := range lines {
		columns := strings.Split(line, "\t")
		for j, column := range columns {
			columns[j] = Plain(column)
		}
		lines[i] = strings.Join(columns, "\t")
	}
	return strings.Join(lines, "\n")
}

// Count is a number with its noun, such as "1,024 copies".
func Count[N ~int | ~int64](n N, singular string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), singular, "")
}

// Number writes a count with commas.
func Number[N ~int | ~int64](n N) string { return humanize.Comma(int64(n)) }
