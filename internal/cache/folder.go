// Package cache keeps work between runs. Whatever it holds may be lost, stale or
// damaged: that costs time, and changes no result.
package cache

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Variable names the cache folder, in place of one in the user's.
const Variable = "ODEXA_CACHE"

// CheckVariable refuses a value that is plainly no folder's name.
func CheckVariable() error {
	if files.IsURL(os.Getenv(Variable)) {
		return fmt.Errorf("$%s cannot be a URL; give a local path", Variable)
	}
	if err := files.CheckName(os.Getenv(Variable)); err != nil {
		return fmt.Errorf("$%s %w", Variable, err)
	}
	return nil
}

// Folder creates the cache folder if need be. It returns "" if there is none to be had.
func Folder() string {
	folder := folderName()
	if folder == "" || os.MkdirAll(folder, 0o700) != nil {
		return ""
	}
	return folder
}

func folderName() string {
	if folder := os.Getenv(Variable); folder != "" {
		return folder
	}
	users, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(users, "odexa-evidence")
}
