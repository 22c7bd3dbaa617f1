package gateway

import (
	"slices"
	"strings"
)

// pageExtensions are those that servers are commonly set to add to a path.
var pageExtensions = []segment{
	".html", ".htm", ".xhtml", ".shtml", ".php", ".asp", ".aspx", ".jsp", ".cgi", ".pl", ".txt",
}

// coverPageAt reports whether a server might answer a percent-encoded path with a guarded file of a longer name:
// /report with /report.html, or /docs/ with /docs/index.html.
func (all prefixes) coverPageAt(path string) bool {
	segments, err := segmentsOf(path)
	if err != nil {
		return false // cover refuses such a path
	}
	segments = named(segments)
	return slices.ContainsFunc(all, func(p prefix) bool { return p.coversPageAt(segments) })
}

func (p prefix) coversPageAt(path []segment) bool {
	rest, inFolders := p.cutFolders(path)
	if inFolders && len(rest) == 0 {
		// A prefix such as /de is not meant for IIS's default.htm.
		return p.coversPage("index") || strings.HasPrefix(string(p.rest), "default") && p.coversPage("default")
	}
	return inFolders && len(rest) == 1 && p.coversPage(segment(rest[0].name()))
}

// coversPage reports whether the prefix covers a page in its last folder, given the page's name without an extension.
func (p prefix) coversPage(name segment) bool {
	return slices.ContainsFunc(pageExtensions, func(extension segment) bool {
		return (name + extension).mayBeginWith(p.rest)
	})
}
