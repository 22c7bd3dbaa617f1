package browser

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAPacksFolderIsCheckedAsItWasWritten(t *testing.T) {
	const history = "../../fixtures/format1/history/"
	dir := t.TempDir()
	roots := must(trust.Load(history + "trust.json"))
	db := must(archive.OpenOrCreate(t.Context(), filepath.Join(dir, "a.db")))
	defer db.Close()
	for _, name := range []string{"first", "second", "fork"} {
		src := must(bundle.Open(history + name + bundle.Extension))
		defer src.Close()
		must(db.ImportWith(t.Context(), src, roots, archive.ImportOptions{}))
	}
	must(db.Pack(t.Context(), roots, archive.Filter{PrincipalID: "urn:org:acme"}, filepath.Join(dir, "pack"), archive.PackOptions{}))

	var chosen []File
	err := fs.WalkDir(os.DirFS(dir), "pack", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			chosen = append(chosen, fileOf(path, 0, must(os.ReadFile(filepath.Join(dir, path)))))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	s := check(t, chosen...)
	if len(s.results) != 2 || !s.results[0].Verdict.Valid || !s.results[1].Verdict.Valid || len(s.conflicts) == 0 {
		t.Errorf("want both sides valid, and their fork; got %d results, the conflicts %+v and %+v", len(s.results), s.conflicts, s.Done)
	}
}
