//go:build unix

package custody

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// exposure says how others could reach a file or folder, or "" if they cannot.
func exposure(_ string, info fs.FileInfo) (string, error) {
	stat := info.Sys().(*syscall.Stat_t)
	switch {
	case int(stat.Uid) != os.Geteuid():
		return fmt.Sprintf("it belongs to user %d; run as that user", stat.Uid), nil
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Sprintf("its mode is %04o; run `chmod go-rwx` on it", info.Mode().Perm()), nil
	case !info.IsDir() && stat.Nlink > 1:
		return hardLinked, nil
	}
	return "", nil
}
