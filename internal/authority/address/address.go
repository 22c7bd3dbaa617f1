// Package address reads origins and URLs as people type them. The format
// compares both as exact strings, so each gets one spelling on its way in.
// Nothing that was signed or pinned passes through here to be changed.
package address

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const defaultPort = ":443"

// Origin reads an origin in any case, with or without :443 and a final slash.
// A host outside ASCII becomes punycode. The error reads on from "the origin ".
func Origin(text string) (wire.Origin, error) {
	origin, err := spell(text)
	if err != nil {
		return "", err
	}
	return wire.Origin(strings.TrimSuffix(string(origin), defaultPort)), nil
}

// spell is [Origin] with the port left as it was typed.
func spell(text string) (wire.Origin, error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), "/")
	parsed, err := url.Parse(text)
	if err == nil && !isASCII(parsed.Hostname()) {
		host, err := idna.Lookup.ToASCII(parsed.Hostname())
		if err != nil {
			return "", fmt.Errorf("has a host that cannot be written in ASCII, as punycode (xn--): %w", err)
		}
		text = strings.Replace(text, parsed.Hostname(), host, 1)
	}
	return wire.Parse[wire.Origin](strings.ToLower(text))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// Same reports whether two origins differ by no more than a written :443.
func Same(a, b wire.Origin) bool {
	return strings.TrimSuffix(string(a), defaultPort) == strings.TrimSuffix(string(b), defaultPort)
}

// Among is [Origin], but gives the spelling of a known origin that the text
// means. An origin whose own documents say :443 is known by that name alone.
func Among(text string, known ...wire.Origin) (wire.Origin, error) {
	typed, err := spell(text)
	if err != nil {
		return "", err
	}
	if slices.Contains(known, typed) {
		return typed, nil
	}
	for _, origin := range known {
		if Same(origin, typed) {
			return origin, nil
		}
	}
	return Origin(text)
}

// URL spells a URL's origin as [Among] does, and leaves the rest as it is. It
// returns other text unchanged, for the caller's parser to name the fault.
func URL(text string, known ...wire.Origin) string {
	scheme, rest, _ := strings.Cut(text, "://")
	host := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		host = rest[:end]
	}
	origin, err := Among(scheme+"://"+host, known...)
	if err != nil {
		return text
	}
	return string(origin) + rest[len(host):]
}

// IsLoopback reports whether a host is this machine, so that a secret may go to it unencrypted.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
