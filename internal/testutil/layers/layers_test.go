package layers

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const page = "docs/architecture.md"

var (
	arrow    = regexp.MustCompile(`(?m)^ *(\w+) --> (\w+(?: & \w+)*)$`)
	tableRow = regexp.MustCompile(`(?m)^\| (\w*) *\| ([^|]+) \|`)
	codeSpan = regexp.MustCompile("`([^`]+)`")
)

// drawing is the section "Layers" of the page.
type drawing struct {
	arrows  graph
	layerOf map[string]string // by pattern
}

func readDrawing(t *testing.T) drawing {
	t.Helper()
	text, err := fs.ReadFile(repository, page)
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n## Layers\n")
	section, _, _ = strings.Cut(section, "\n## ")
	d := drawing{arrows: graph{}, layerOf: map[string]string{}}
	for _, match := range arrow.FindAllStringSubmatch(section, -1) {
		d.arrows[match[1]] = append(d.arrows[match[1]], strings.Split(match[2], " & ")...)
	}
	var layer string
	for _, row := range tableRow.FindAllStringSubmatch(section, -1) {
		if row[1] != "" { // an empty cell carries on the layer above
			layer = row[1]
		}
		for _, pattern := range codeSpan.FindAllStringSubmatch(row[2], -1) {
			d.layerOf[pattern[1]] = layer
		}
	}
	return d
}

// layer goes by the longest pattern that matches, and returns "" if none does.
func (d drawing) layer(name string) string {
	var longest string
	for pattern := range d.layerOf {
		if matches(pattern, name) && len(pattern) > len(longest) {
			longest = pattern
		}
	}
	return d.layerOf[longest]
}

func TestImportsFollowTheArrows(t *testing.T) {
	d, imports := readDrawing(t), readImports(t)
	for name, imported := range imports {
		layer := d.layer(name)
		if layer == "" {
			t.Errorf("%s gives %s no layer", page, name)
			continue
		}
		allowed := d.arrows.reach(layer)
		for _, target := range imported {
			if _, ours := imports[target]; ours && allowed[d.layer(target)] == "" {
				t.Errorf("%s imports %s, but in %s no arrows lead from %s to %s", name, target, page, layer, d.layer(target))
			}
		}
	}
}

func TestTheDrawingHasNoLoopAndNothingThatIsGone(t *testing.T) {
	d := readDrawing(t)
	packages := slices.Collect(maps.Keys(readImports(t)))
	for pattern := range d.layerOf {
		if !slices.ContainsFunc(packages, func(name string) bool { return matches(pattern, name) }) {
			t.Errorf("%s names %s, which is no package", page, pattern)
		}
	}
	for layer, below := range d.arrows {
		for _, next := range below {
			if way := d.arrows.reach(next)[layer]; way != "" {
				t.Errorf("the arrows go round: %s > %s", layer, way)
			}
		}
	}
}

func isDatabase(name string) bool {
	return strings.Contains(name, "sqlite") || strings.Contains(name, "/pgx") || matches("database/sql/...", name)
}

func TestAnAgentLinksNoDatabase(t *testing.T) {
	imports := readImports(t)
	for _, start := range []string{"exchange/agent", "exchange/custody", "exchange/collect"} {
		if len(imports[start]) == 0 {
			t.Errorf("%s is gone", start)
		}
		for name, way := range imports.reach(start) {
			if isDatabase(name) {
				t.Error(way)
			}
		}
	}
}

func TestTheArchiveLinksNoRenderer(t *testing.T) {
	for name, way := range readImports(t).reach("archive") {
		if matches("internal/report/...", name) {
			t.Error(way)
		}
	}
}

func TestNoPackageHasMoreThan22SourceFiles(t *testing.T) {
	for name := range readImports(t) {
		sources, err := fs.Glob(repository, path.Join(name, "*.go"))
		sources = slices.DeleteFunc(sources, func(file string) bool { return strings.HasSuffix(file, "_test.go") })
		if err != nil || len(sources) > 22 {
			t.Errorf("%s has %d source files, so it has more than one job; %v", name, len(sources), err)
		}
	}
}

func TestPackagesKeepFromWhatIsNotTheirs(t *testing.T) {
	isSealed := func(name string) bool { return name == "internal/evidence/sealed" }
	isInputOrOutput := func(name string) bool { return name == "os" || name == "net/http" || name == "internal/files" }
	imports := readImports(t)
	for _, rule := range []struct {
		pattern string
		barred  func(string) bool
	}{
		{"internal/cli/...", isSealed},
		{"internal/browser/...", isSealed},
		{"archive", isDatabase},
		{"internal/archive/query", isDatabase},
		{"internal/archive/storage", isDatabase},
		{"internal/archive/blobs", isDatabase},
		{"internal/evidence/wire", isInputOrOutput},
		{"internal/evidence/rules", isInputOrOutput},
	} {
		held := 0
		for name, imported := range imports {
			if !matches(rule.pattern, name) {
				continue
			}
			held++
			if i := slices.IndexFunc(imported, rule.barred); i >= 0 {
				t.Errorf("%s imports %s", name, imported[i])
			}
		}
		if held == 0 {
			t.Errorf("%s is gone", rule.pattern)
		}
	}
}
