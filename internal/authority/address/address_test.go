package address

import (
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestAnOriginHasOneSpelling(t *testing.T) {
	for typed, want := range map[string]wire.Origin{
		"https://news.example":           "https://news.example",
		" HTTPS://News.Example:443/\r\n": "https://news.example",
		"https://news.example:8443":      "https://news.example:8443",
		"https://news.example:4443":      "https://news.example:4443",
		"https://[::1]:443":              "https://[::1]",
		"https://BÜCHER.example:443":     "https://xn--bcher-kva.example",
		"https://bu\u0308cher.example:1": "https://xn--bcher-kva.example:1",
		"https://straße.example":         "https://xn--strae-oqa.example",
		"https://xn--bcher-kva.example":  "https://xn--bcher-kva.example",
	} {
		if got, err := Origin(typed); got != want || err != nil {
			t.Errorf("%q gave %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestWhatIsNoOriginIsRefused(t *testing.T) {
	for typed, want := range map[string]string{
		"news.example":                   "must be https://",
		"http://news.example:443":        "must be https://",
		"https://news.example/a:443":     "no path",
		"https://user@bücher.example":    "must be https://",
		"https://news.example:443:443":   "must be https://",
		"https://-bücher\u200d.example/": "punycode",
	} {
		if got, err := Origin(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestAKnownOriginKeepsItsOwnSpelling(t *testing.T) {
	known := []wire.Origin{"https://port.example:443", "https://both.example:443", "https://both.example"}
	for typed, want := range map[string]string{
		"https://port.example/A":           "https://port.example:443/A",
		"https://PORT.example:443/":        "https://port.example:443/",
		"https://both.example/":            "https://both.example/",
		"https://both.example:443/":        "https://both.example:443/",
		"https://Bücher.example:443/Ü:443": "https://xn--bcher-kva.example/Ü:443",
		"https://other.example:443?Q":      "https://other.example?Q",
		"/Path?u=https://X:443/":           "/Path?u=https://X:443/",
	} {
		if got := URL(typed, known...); got != want {
			t.Errorf("%q gave %q, want %q", typed, got, want)
		}
	}
}
