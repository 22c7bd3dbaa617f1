// Package layers holds the module's imports to docs/architecture.md.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/odexaevidence/odexa-evidence"

var repository = os.DirFS("../../..")

// graph has what each package imports outside its tests. The module's packages go
// by their folders.
type graph map[string][]string

// readImports parses the files itself. Unlike `go list`, that sees the files of
// every system, and lets the test cache notice a change.
func readImports(t *testing.T) graph {
	t.Helper()
	imports := graph{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		return imports.addFile(name)
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

func (g graph) addFile(name string) error {
	source, err := fs.ReadFile(repository, name)
	if err != nil {
		return err
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
	if err != nil {
		return err
	}
	imported := g[path.Dir(name)]
	for _, spec := range file.Imports {
		target, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			return err
		}
		imported = append(imported, strings.TrimPrefix(target, module+"/"))
	}
	g[path.Dir(name)] = imported
	return nil
}

// reach returns all that start leads to, each with a way there.
func (g graph) reach(start string) map[string]string {
	ways := map[string]string{start: start}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0]] {
			if ways[next] == "" {
				ways[next] = ways[queue[0]] + " > " + next
				queue = append(queue, next)
			}
		}
	}
	return ways
}

// matches takes a pattern as the go command does.
func matches(pattern, name string) bool {
	root, isTree := strings.CutSuffix(pattern, "/...")
	return name == root || isTree && strings.HasPrefix(name, root+"/")
}
