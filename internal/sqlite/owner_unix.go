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

// WouldLockOwnerOut reports whether [Open] would leave -wal and -shm files of this
// user beside a WAL database. Only a user who can write it removes them again.
func WouldLockOwnerOut(path string) bool {
	const write = 0x2
	return !createsFilesForOwner(path) && !HasLog(path) && syscall.Access(path, write) == syscall.EACCES
}
