package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAFileAppearsWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	holds := func(want string) {
		t.Helper()
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); string(got) != want || len(entries) != 1 {
			t.Errorf("the file holds %q among %v, want %q alone", got, entries, want)
		}
	}

	err := Write(path, Mode{}, func(w io.Writer) error {
		io.WriteString(w, "ours")
		return os.WriteFile(path, []byte("theirs"), 0o666)
	})
	holds("theirs")
	if !errors.Is(err, fs.ErrExist) {
		t.Errorf("a name taken meanwhile gave %v", err)
	}

	failed := errors.New("failed")
	err = Write(path, Mode{Replace: true}, func(w io.Writer) error {
		io.WriteString(w, "half")
		return failed
	})
	holds("theirs")
	if err != failed {
		t.Errorf("got %v", err)
	}

	err = WriteBytes(path, Mode{Replace: true}, []byte("new"))
	holds("new")
	if err != nil {
		t.Error(err)
	}
}

// Only Windows has to wait for the reader.
func TestAFileThatIsBeingReadIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy")
	reader, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(50*time.Millisecond, func() { reader.Close() })
	err = WriteBytes(path, Mode{Replace: true}, []byte("new"))
	if got, _ := os.ReadFile(path); err != nil || string(got) != "new" {
		t.Errorf("got %q and %v", got, err)
	}
}
