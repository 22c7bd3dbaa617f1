package custody

import (
	"io/fs"
	"os"
	"syscall"
)

// exposure says how others could reach a file, or "" if they cannot. Windows has
// no mode bits, and access lists are not examined.
func exposure(path string, info fs.FileInfo) (string, error) {
	if info.IsDir() {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var details syscall.ByHandleFileInformation
	if err := syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &details); err != nil || details.NumberOfLinks <= 1 {
		return "", err
	}
	return hardLinked, nil
}
