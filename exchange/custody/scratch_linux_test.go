package custody

import (
	"os"
	"slices"
	"strings"
	"syscall"
)

// The tests spend most of their time waiting for syncs, which only a power cut
// could tell from none, so their files go in memory. Benchmarks need the disk.
func init() {
	const memory = "/dev/shm"
	measuring := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.bench") })
	var space syscall.Statfs_t
	if !measuring && os.Getenv("TMPDIR") == "" && syscall.Statfs(memory, &space) == nil && space.Bavail*uint64(space.Bsize) > 1<<30 {
		os.Setenv("TMPDIR", memory)
	}
}
