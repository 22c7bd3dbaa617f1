package custody

import (
	"io/fs"
	"os"
	"syscall"
)

// transientErrors are shortages, and the locks that a virus scanner takes.
var transientErrors = []error{
	syscall.Errno(4),    // ERROR_TOO_MANY_OPEN_FILES
	syscall.Errno(8),    // ERROR_NOT_ENOUGH_MEMORY
	syscall.Errno(32),   // ERROR_SHARING_VIOLATION
	syscall.Errno(33),   // ERROR_LOCK_VIOLATION
	syscall.Errno(1450), // ERROR_NO_SYSTEM_RESOURCES
}

// exposure always returns "": Windows has no mode bits, and access lists are not examined.
func exposure(fs.FileInfo) string { return "" }

func countNames(path string, _ fs.FileInfo) (int, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var details syscall.ByHandleFileInformation
	err = syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &details)
	return int(details.NumberOfLinks), err
}

func othersCanWrite(fs.FileInfo) bool { return false }
