//go:build !unix

package sqlite

// createsFilesForOwner holds where a new file takes its rights from its folder.
func createsFilesForOwner(string) bool { return true }

// WouldLockOwnerOut never holds there.
func WouldLockOwnerOut(string) bool { return false }
