//go:build !unix

package files

import (
	"io/fs"
	"os"
)

// ActsAsOwner is true on a system where a new file takes its access from its folder.
func ActsAsOwner(fs.FileInfo) bool { return true }

func keepOwner(*os.File, fs.FileInfo, fs.FileMode) error { return nil }
