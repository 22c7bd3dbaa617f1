package sqlite

import (
	"path/filepath"
	"testing"
)

func TestCommitsReachTheDriveOnEverySystem(t *testing.T) {
	db, err := Open(filepath.Join(t.TempDir(), "a.db"), Options{Access: Create, WAL: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	const full = 2
	for pragma, want := range map[string]int{"fullfsync": 1, "synchronous": full} {
		var got int
		if err := db.QueryRow("PRAGMA " + pragma).Scan(&got); err != nil || got != want {
			t.Errorf("%s is %d (%v), want %d", pragma, got, err, want)
		}
	}
}
