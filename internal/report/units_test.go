package report

import (
	"strings"
	"testing"
)

func TestHumanUnits(t *testing.T) {
	for _, c := range [][2]string{
		{size(exact("48000")), "48 kB"},
		{size(exact("36893488147419103232")), "37 EB"},
		{sizeOverTime(exact("0")), "none"},
		{sizeOverTime(exact("500")), "as much as 500 B held for one second"},
		{sizeOverTime(exact("7200000")), "as much as 2.0 kB held for one hour"},
		{sizeOverTime(exact("4147200000")), "as much as 48 kB held for one day"},
		{price(250, "EUR"), "EUR 2.50 (250 minor units)"},
		{price(1, "KWD"), "KWD 0.001 (1 minor unit)"},
		{price(250, "JPY"), "250 minor units of JPY"},
		{price(250, "QQQ"), "250 minor units of QQQ"},
		{series(strings.Fields("a b c d e f g h i j")), "a, b, c, d, e, f, g, h and 2 more"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
