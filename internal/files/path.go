package files

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Abs is [filepath.Abs] for a path whose folder exists. That one removes ".." by
// name, which gives another file after a symbolic link, even one in the name of
// the working directory.
func Abs(path string) (string, error) {
	if runtime.GOOS == "windows" { // which itself goes by name
		return filepath.Abs(path)
	}
	if !filepath.IsAbs(path) {
		working, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = working + "/" + path
	}
	dir, name := filepath.Split("/" + strings.Trim(path, "/"))
	dir, err := filepath.EvalSymlinks(dir)
	return filepath.Join(dir, name), err
}
