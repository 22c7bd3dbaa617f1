package policy

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Spell returns the URL under which a gateway serves a path, as typed or as copied from a browser. A query keeps its
// spelling, but for the bytes that no request can hold. A fragment is dropped.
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
		return "", fmt.Errorf("the path %s has an encoded slash, which servers read in different ways",
			wire.Quote(typedPath))
	}
	spelt := string(origin) + spellPath(typedPath)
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

// encodedReserved matches the encodings of $&+,:;=@, which a path may also hold as they are.
var encodedReserved = regexp.MustCompile(`(?i)%(24|26|2B|2C|3A|3B|3D|40)`)

// spellPath normalises the percent-encoding of a path that has no stray %. A reserved character keeps its encoding,
// since a server may tell %2B from + (RFC 3986, section 2.2).
func spellPath(path string) string {
	var spelt strings.Builder
	from := 0
	for _, match := range encodedReserved.FindAllStringIndex(path, -1) {
		spelt.WriteString(foldPath(path[from:match[0]]))
		spelt.WriteString(strings.ToUpper(path[match[0]:match[1]]))
		from = match[1]
	}
	return spelt.String() + foldPath(path[from:])
}

// foldPath is spellPath with the reserved characters decoded too.
func foldPath(path string) string {
	decoded, _ := url.PathUnescape(path) // every caller has refused a stray %
	// The slash keeps a lone * from being taken for the target of OPTIONS.
	return (&url.URL{Path: "/" + decoded}).EscapedPath()[1:]
}

// fold returns the form in which a resource is compared with a rule's prefix. Most servers give the same page for %2B
// and +, so a rule on either covers both.
func fold(resource wire.URL) wire.URL {
	origin := string(resource.Origin())
	path, _, _ := strings.Cut(string(resource[len(origin):]), "?")
	return wire.URL(origin+foldPath(path)) + resource[len(origin)+len(path):]
}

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

// CheckSpelling allows only the spelling that [Spell] gives. Prefixes are compared as strings, so /%70rivate/ or
// //private/ would otherwise slip past a rule on /private/.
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
	if plain := spellPath(spelt); plain != spelt {
		return fmt.Errorf("the path of %s must be spelt %s", wire.Quote(resource), wire.Quote(plain))
	}
	return nil
}

// hasMisleadingParameters reports whether a server that drops a segment's parameters would read another path: /a/..;/b
// as /b, or /a;x/b as /a/b.
func hasMisleadingParameters(path string) bool {
	before, after, found := strings.Cut(path, ";")
	if !found {
		return false
	}
	return strings.Contains(after, "/") || strings.HasSuffix(before, "/.") || strings.HasSuffix(before, "/..")
}
