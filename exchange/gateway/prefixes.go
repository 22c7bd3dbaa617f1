package gateway

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

// prefixes begin the guarded paths. If there are none, every path is guarded.
type prefixes []prefix

type prefix struct {
	spelt   string    // as a policy spells it
	plain   string    // not percent-encoded
	folders []segment // those that a slash ends
	rest    segment   // what follows the last slash, which a longer name may continue
}

func parsePrefixes(origin wire.Origin, typed []string) (prefixes, error) {
	var parsed prefixes
	for _, text := range typed {
		p, err := parsePrefix(origin, text)
		if err != nil {
			return nil, fmt.Errorf("cannot guard %s: %w", wire.Quote(text), err)
		}
		parsed = append(parsed, p)
	}
	return parsed, nil
}

func parsePrefix(origin wire.Origin, text string) (prefix, error) {
	path := strings.TrimPrefix(address.URL(text, origin), string(origin))
	if !strings.HasPrefix(path, "/") {
		return prefix{}, fmt.Errorf("give a path such as /articles/, or a URL that begins with %s/", origin)
	}
	// Each of these would guard less than it seems to.
	if strings.ContainsAny(path, "?#*") || strings.TrimSpace(path) != path {
		return prefix{}, errors.New("a prefix is the plain start of a path, with no query, fragment, * or final space")
	}
	resource, err := policy.Spell(origin, path)
	if err != nil {
		return prefix{}, err
	}
	p := prefix{spelt: pathOf(resource)}
	p.plain, err = url.PathUnescape(p.spelt)
	if err != nil {
		return prefix{}, err
	}
	segments, err := segmentsOf(p.spelt)
	if err != nil {
		return prefix{}, fmt.Errorf("it %w", err)
	}
	last := len(segments) - 1
	p.folders = named(segments[:last])
	p.rest = segments[last]
	return p, nil
}

func pathOf(resource wire.URL) string { return string(resource[len(resource.Origin()):]) }

// begin reports whether a path begins with a prefix, letter for letter.
func (all prefixes) begin(path string) bool {
	return slices.ContainsFunc(all, func(p prefix) bool { return strings.HasPrefix(path, p.spelt) })
}

// cover reports whether a server might take a percent-encoded path for a guarded one. An error says why there is no
// telling.
func (all prefixes) cover(path string) (bool, error) {
	if len(all) == 0 || all.begin(path) {
		return true, nil
	}
	segments, err := segmentsOf(path)
	if err != nil {
		return false, err
	}
	segments = named(segments)
	return slices.ContainsFunc(all, func(p prefix) bool { return p.covers(segments) }), nil
}

// leaveOpen reports whether a path that is not percent-encoded is surely public.
func (all prefixes) leaveOpen(path string) bool {
	guarded, err := all.cover((&url.URL{Path: path}).EscapedPath())
	return err == nil && !guarded
}

// covers reports whether a path may be under the prefix. /articles counts as under /articles/, since many servers give
// both the same page.
func (p prefix) covers(path []segment) bool {
	rest, inFolders := p.cutFolders(path)
	return inFolders && (p.rest == "" || len(rest) > 0 && rest[0].mayBeginWith(p.rest))
}

// cutFolders returns a path without the prefix's folders, and reports whether it may begin with them.
func (p prefix) cutFolders(path []segment) (rest []segment, found bool) {
	depth := min(len(p.folders), len(path))
	return path[depth:], slices.EqualFunc(path[:depth], p.folders, segment.mayBe)
}
