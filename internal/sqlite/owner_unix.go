//go:build unix

package sqlite

import (
	"os"
	"syscall"
)

// createsFilesForOwner reports whether files that SQLite makes beside a database
// will belong to its owner. As root, SQLite hands them over.
func createsFilesForOwner(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	user := os.Geteuid()
	return user == 0 || user == int(info.Sys().(*syscall.Stat_t).Uid)
}
