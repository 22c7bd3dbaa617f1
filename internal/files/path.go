package files

import (
	"fmt"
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

// Resolve returns the absolute name of the file that path leads to, through every
// symbolic link. The file need not exist, but its folder must. A lock or a side
// file belongs beside this name, so that every name of the file finds it.
func Resolve(path string) (string, error) {
	const mostLinks = 40 // as in Linux
	next := path
	for range mostLinks {
		absolute, err := Abs(next)
		if err != nil {
			return "", err
		}
		target, err := os.Readlink(absolute)
		if err != nil { // it is no link, or is not there yet
			return absolute, nil
		}
		next = target
		if !filepath.IsAbs(target) {
			// Join would remove a ".." by name.
			next = filepath.Dir(absolute) + string(filepath.Separator) + target
		}
	}
	return "", fmt.Errorf("%s is a loop of symbolic links", path)
}
