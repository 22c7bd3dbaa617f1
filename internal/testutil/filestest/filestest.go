// Package filestest gives tests a text as people's editors and shells save it.
package filestest

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Resaved returns, by name, forms of text that must all read as text does.
func Resaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf) // it can encode any text
		return encoded
	}
	return map[string]string{
		"as it is":           text,
		"CRLF":               crlf,
		"BOM":                "\uFEFF" + crlf,
		"blank lines":        "\n" + strings.ReplaceAll(text, "\n", "\n\n"),
		"trailing spaces":    strings.ReplaceAll(text, "\n", " \t\n"),
		"no final line end":  strings.TrimSuffix(text, "\n"),
		"PowerShell UTF-16":  utf16(unicode.LittleEndian),
		"UTF-16, big-endian": utf16(unicode.BigEndian),
	}
}
