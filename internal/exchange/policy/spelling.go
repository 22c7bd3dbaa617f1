package policy

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Spell returns the URL under which a gateway serves a path, as typed or as
// copied from a browser. A query keeps its spelling, but for the bytes that no
// request can hold. A fragment is dropped.
func Spell(origin wire.Origin, target string) (wire.URL, error) {
	target, _, _ = strings.Cut(target, "#")
	typedPath, query, hasQuery := strings.Cut(target, "?")
	if typedPath == "" {
		typedPath = "/"
	}
	path, err := url.PathUnescape(typedPath)
	switch {
	case err != nil:
		return "", fmt.Errorf("the path %s has a stray %%; write it as %%25", wire.Quote(typedPath))
	case !strings.HasPrefix(typedPath, "/"):
		return "", fmt.Errorf("the path %s must begin with /", wire.Quote(typedPath))
	case strings.Count(path, "/") != strings.Count(typedPath, "/"):
		return "", fmt.Errorf("the path %s has an encoded slash, which servers read in different ways", wire.Quote(typedPath))
	}
	spelt := string(origin) + escapePath(path)
	if hasQuery {
		spelt += "?" + escapeQuery(query)
	}
	resource, err := wire.Parse[wire.URL](spelt)
	if err != nil {
		return "", fmt.Errorf("the URL %w", err)
	}
	if err := CheckSpelling(resource); err != nil {
		return "", err
	}
	return resource, nil
}

func escapePath(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func escapeQuery(query string) string {
	var escaped strings.Builder
	for _, c := range []byte(query) {
		if c <= ' ' || c > '~' || c == '\\' {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// CheckSpelling allows one spelling of each path. Prefixes are compared as
// strings, so /%70rivate/ or //private/ would otherwise slip past a rule on /private/.
func CheckSpelling(resource wire.URL) error {
	target := strings.TrimPrefix(string(resource), string(resource.Origin()))
	spelt, _, _ := strings.Cut(target, "?")
	path, err := url.PathUnescape(spelt)
	if err != nil || strings.Contains(path, "//") || strings.Contains(path, `\`) {
		return fmt.Errorf("the path of %s has an empty segment, a backslash or a stray %%", wire.Quote(resource))
	}
	if hasMisleadingParameters(path) {
		return fmt.Errorf("the path of %s has a semicolon before a slash or in a dot segment", wire.Quote(resource))
	}
	if plain := escapePath(path); plain != spelt {
		return fmt.Errorf("the path of %s must be spelt %s", wire.Quote(resource), wire.Quote(plain))
	}
	return nil
}

// hasMisleadingParameters is for the servers that drop a segment's parameters,
// and so read /a/..;/b as /b, or /a;x/b as /a/b.
func hasMisleadingParameters(path string) bool {
	before, after, found := strings.Cut(path, ";")
	if !found {
		return false
	}
	return strings.Contains(after, "/") || strings.HasSuffix(before, "/.") || strings.HasSuffix(before, "/..")
}
