package files

import (
	"os"
	"slices"
	"strings"
)

// HoldsOthers reports whether a folder holds anything but the names given, and
// what a killed [Write] has left.
func HoldsOthers(dir string, names ...string) bool {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read fails at its first use
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		name := entry.Name()
		leftover := strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".partial")
		return !leftover && !slices.Contains(names, name)
	})
}
