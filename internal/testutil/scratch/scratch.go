// Package scratch keeps the files of tests in memory. Tests that sync often spend most of their time waiting for the
// disk, and only a power cut could tell a sync from none.
package scratch

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// UseMemory puts every temporary folder of this process and its children in memory, where the system allows it. It
// is for an init function. The folder may forbid running programs.
func UseMemory() {
	if dir := memoryDir(); dir != "" {
		os.Setenv("TMPDIR", dir)
	}
}

// Dir is t.TempDir, but in memory where the system allows it.
func Dir(t testing.TB) string {
	dir, err := os.MkdirTemp(memoryDir(), "odexa-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// memoryDir returns "" if the user has chosen a folder, or runs benchmarks, which need the disk.
func memoryDir() string {
	measuring := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.bench") })
	if measuring || os.Getenv("TMPDIR") != "" {
		return ""
	}
	return sharedMemory()
}
