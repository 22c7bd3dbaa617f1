package wire

import (
	"bytes"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const scheme = "https://"

// Origin is https://host[:port].
type Origin string

func (o *Origin) UnmarshalText(text []byte) error {
	if !isOrigin(text) {
		return errors.New("must be https://host[:port] in lower case, with no path or final slash")
	}
	*o = Origin(text)
	return nil
}

func isOrigin(text []byte) bool {
	host, ok := bytes.CutPrefix(text, []byte(scheme))
	if colon := bytes.LastIndexByte(host, ':'); colon > bytes.LastIndexByte(host, ']') {
		if _, err := strconv.ParseUint(string(host[colon+1:]), 10, 16); err != nil {
			return false
		}
		host = host[:colon]
	}
	if !ok || len(host) == 0 {
		return false
	}
	if host[0] == '[' && host[len(host)-1] == ']' {
		address, err := netip.ParseAddr(string(host[1 : len(host)-1]))
		return err == nil && address.Is6() && address.Zone() == "" && !slices.ContainsFunc(host, isUpper)
	}
	return !slices.ContainsFunc(host, func(c byte) bool { return !isHostByte(c) })
}

// URL is an origin and a path. URLs are compared as exact strings.
type URL string

func (u *URL) UnmarshalText(text []byte) error {
	candidate := URL(text)
	origin := candidate.Origin()
	switch {
	case len(text) > 2048:
		return errors.New("must be at most 2,048 bytes")
	case !isOrigin(text[:len(origin)]):
		return errors.New("must begin with https://host[:port]/ in lower case, with punycode (xn--) for a host " +
			"outside ASCII")
	case slices.ContainsFunc(text, func(c byte) bool { return isInvisible(c) || c == '#' || c == '\\' }):
		return errors.New(`may hold only characters from ! to ~, without # or \`)
	}
	path, _, _ := strings.Cut(string(candidate[len(origin):]), "?")
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) > len("%2e%2e") {
			continue
		}
		if plain := strings.ReplaceAll(strings.ToLower(segment), "%2e", "."); plain == "." || plain == ".." {
			return errors.New(`must not have a "." or ".." segment`)
		}
	}
	*u = candidate
	return nil
}

// Origin returns what comes before the path, or "" if there is no path.
func (u URL) Origin() Origin {
	rest, ok := strings.CutPrefix(string(u), scheme)
	slash := strings.IndexByte(rest, '/')
	if !ok || slash < 0 {
		return ""
	}
	return Origin(u[:len(scheme)+slash])
}

// Under reports whether prefix begins u.
func (u URL) Under(prefix URL) bool { return strings.HasPrefix(string(u), string(prefix)) }
