// Package siblings lets each custody folder of an agreement find and read the others, since what blocks new copies is
// the agreement's.
package siblings

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// registryDir, in an agreement's folder, has a file with the path of each of its custody folders but the usual one.
const registryDir = "custody-folders"

// Register lists a custody folder in its agreement's, unless it is the usual one or is listed. Both paths are absolute.
func Register(agreementDir, dir string) error {
	if dir == workspace.CustodyDir(agreementDir) {
		return nil
	}
	// A relative path still holds when both folders are moved together.
	path, err := filepath.Rel(agreementDir, dir)
	if err != nil {
		path = dir
	}
	entry := filepath.Join(agreementDir, registryDir, wire.DigestOf([]byte(path)).Hex()[:32])
	if _, err := os.Lstat(entry); err == nil {
		return nil
	}
	err = os.MkdirAll(filepath.Dir(entry), 0o700)
	if err == nil {
		err = files.WriteBytes(entry, files.Mode{Replace: true, Private: true}, []byte(path))
	}
	if err != nil {
		return fmt.Errorf("cannot list the custody folder in its agreement's: %w", err)
	}
	return files.SyncDir(agreementDir)
}

// Of lists the custody folders of an agreement that exist, but for own.
func Of(agreementDir, own string) (dirs []string) {
	ownInfo, _ := os.Stat(own)
	add := func(dir string) {
		if info, err := os.Stat(dir); err == nil && !os.SameFile(ownInfo, info) {
			dirs = append(dirs, dir)
		}
	}
	add(workspace.CustodyDir(agreementDir))
	entries, _ := os.ReadDir(filepath.Join(agreementDir, registryDir)) // most have none
	for _, entry := range entries {
		listed, err := files.Read(filepath.Join(agreementDir, registryDir, entry.Name()), 64<<10)
		if path := string(listed); err == nil && filepath.IsAbs(path) {
			add(path)
		} else if err == nil {
			add(filepath.Join(agreementDir, path))
		}
	}
	return dirs
}
