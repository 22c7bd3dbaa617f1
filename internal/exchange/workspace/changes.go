package workspace

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
)

// Announce names an agreement's folder in its workspace's list of changes. Outside a workspace, it does nothing.
//
// The list is a hint, which spares its reader a look at every folder. So it is not synced, and a failure to write it is
// no error.
func Announce(folder string) {
	w, inside := Of(folder)
	if !inside {
		return
	}
	// Only a reader makes the list, so it does not grow for no one.
	if file, err := os.OpenFile(w.path(changesFile), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		file.WriteString(filepath.Base(filepath.Clean(folder)) + "\n")
		file.Close()
	}
}

// Changes follows the list that [Announce] writes.
type Changes struct {
	workspace Workspace
	read      int64
}

// Changes returns a reader of the list, from its present end.
func (w Workspace) Changes() *Changes {
	c := &Changes{workspace: w}
	if info, err := os.Stat(w.path(changesFile)); err == nil {
		c.read = info.Size()
	}
	return c
}

// Next returns the folders announced since the last call.
func (c *Changes) Next() (folders []string) {
	file, err := os.OpenFile(c.workspace.path(changesFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	if info.Size() < c.read {
		c.read = 0
	}
	fresh, _ := io.ReadAll(io.NewSectionReader(file, c.read, info.Size()-c.read))
	for line := range bytes.Lines(fresh) {
		if name, whole := bytes.CutSuffix(line, []byte("\n")); whole {
			c.read += int64(len(line))
			folders = append(folders, c.workspace.folder(filepath.Base(string(name))))
		}
	}
	return folders
}
