//go:build unix

package custody

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// transientErrors are shortages of the process or machine, and say nothing of a file.
var transientErrors = []error{
	syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EAGAIN, syscall.EINTR,
}

// exposure says how other users could reach a file or folder, or "" if they cannot.
func exposure(info fs.FileInfo) string {
	switch owner := info.Sys().(*syscall.Stat_t).Uid; {
	case int(owner) != os.Geteuid():
		return fmt.Sprintf("it belongs to user %d; run as that user", owner)
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Sprintf("its mode is %04o; run `chmod go-rwx` on it", info.Mode().Perm())
	}
	return ""
}

func countNames(_ string, info fs.FileInfo) (int, error) {
	return int(info.Sys().(*syscall.Stat_t).Nlink), nil
}

func othersCanWrite(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0
}
