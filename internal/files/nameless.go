package files

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"runtime"
)

// CreateNameless returns a file that vanishes with the process, however it ends.
func CreateNameless(folder string) (*os.File, error) {
	const deleteOnClose = 0x04000000 // FILE_FLAG_DELETE_ON_CLOSE
	name := filepath.Join(folder, "."+rand.Text()+".spool")
	flags := os.O_RDWR | os.O_CREATE | os.O_EXCL
	if runtime.GOOS == "windows" {
		return os.OpenFile(name, flags|deleteOnClose, 0o600)
	}
	defer os.Remove(name)
	return os.OpenFile(name, flags, 0o600)
}
