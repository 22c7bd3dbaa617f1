//go:build unix

package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestAReplacedFileKeepsItsModeAndOwnerThroughALink(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("real", nil, 0o600), os.Chmod("real", 0o664), os.Symlink("real", "link"))
	owner := os.Geteuid()
	if owner == 0 {
		owner = 65534
		check(t, os.Chown("real", owner, owner))
	}
	check(t, WriteBytes("link", Mode{Replace: true}, []byte("new")))
	info, err := os.Stat("real")
	check(t, err)
	if got := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != 0o664 || got != owner || info.Size() != 3 {
		t.Errorf("mode %v, owner %d, %d bytes", info.Mode(), got, info.Size())
	}
}

func TestOnlyAPublicFileOverridesTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	t.Chdir(t.TempDir())
	check(t, MkdirPublic("a/b"), WriteBytes("a/b/public", Mode{Public: true}, nil), WriteBytes("plain", Mode{}, nil))
	for path, want := range map[string]fs.FileMode{"a": 0o755, "a/b": 0o755, "a/b/public": 0o644, "plain": 0o600} {
		info, err := os.Stat(path)
		check(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestResolveFollowsLinksToAFileThatIsNotThereYet(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	t.Chdir(dir)
	check(t, os.MkdirAll("deep/er", 0o777), os.Symlink("deep/er", "short"), os.Symlink("short/../new", "second"),
		os.Symlink("second", "first"), os.Symlink("loop", "loop"))
	if got, err := Resolve("first"); got != filepath.Join(dir, "deep/new") {
		t.Errorf("got %s, %v", got, err)
	}
	check(t, WriteBytes("first", Mode{Replace: true}, nil))
	_, err = os.Stat("deep/new")
	check(t, err)
	if _, err := Resolve("loop"); err == nil {
		t.Error("a loop was resolved")
	}
}
