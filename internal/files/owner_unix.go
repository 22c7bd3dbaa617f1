//go:build unix

package files

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives file the owner and group of the one that it will replace. Only
// root can give a file away, so for anyone else the group has to do.
func keepOwner(file *os.File, replaced fs.FileInfo, perm fs.FileMode) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	want := replaced.Sys().(*syscall.Stat_t)
	have := info.Sys().(*syscall.Stat_t)
	if have.Uid != want.Uid && file.Chown(int(want.Uid), int(want.Gid)) == nil {
		return nil
	}
	if have.Gid == want.Gid || file.Chown(-1, int(want.Gid)) == nil {
		return nil
	}
	const groupRead, othersRead = 0o040, 0o004
	if perm&groupRead != 0 && perm&othersRead == 0 {
		return fmt.Errorf("its group %d could no longer read it; run this as a member of that group, or as root", want.Gid)
	}
	return nil
}
