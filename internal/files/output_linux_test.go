package files

import "testing"

// procfs answers EINVAL, as some network mounts do.
func TestAFolderThatCannotBeSyncedIsNoError(t *testing.T) {
	if err := SyncDir("/proc"); err != nil {
		t.Error(err)
	}
	if SyncDir(t.TempDir()+"/absent") == nil {
		t.Error("a folder that is not there was synced")
	}
}
