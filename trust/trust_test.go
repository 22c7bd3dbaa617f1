package trust

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/filestest"
)

func contentsOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "trust.json")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

const sample = "../fixtures/format1/cases/pinned-parties.trust.json"

func revoke(path string, key byte) error {
	return Edit(path, func(e *Editor) error {
		_, err := e.Revoke(wire.Bytes32{key}.String())
		return err
	})
}

func TestAResavedFileTrustsTheSameAndCanBeEdited(t *testing.T) {
	clean := saved(t, contentsOf(t, sample))
	want, err := Load(clean)
	if err = errors.Join(err, revoke(clean, 1)); err != nil {
		t.Fatal(err)
	}
	for way, text := range filestest.Resaved(contentsOf(t, sample)) {
		path := saved(t, text)
		if got, err := Load(path); err != nil || !reflect.DeepEqual(sealed.Open(got), sealed.Open(want)) {
			t.Errorf("%s: other roots, or %v", way, err)
		}
		if err := revoke(path, 1); err != nil || contentsOf(t, path) != contentsOf(t, clean) {
			t.Errorf("%s: another file after an edit, or %v", way, err)
		}
	}
}

func TestASlipNamesItsLineAndIsNeverOverwritten(t *testing.T) {
	text := contentsOf(t, sample)
	for _, slip := range [][2]string{
		{`"odexa-trust-1"`, `"odexa-trust-4"`},
		{`"parties"`, `"partys"`},
		{`"party_id"`, `party_id`},
		{`"party_id"`, `“party_id”`},
		{`"party_id"`, `"party_id": "twice", "party_id"`},
		{`"https://`, `"HTTPS://`},
		{`"sha256:`, `"sha256:0`},
		{`"document": "`, `"document": "=`},
		{`"x": "`, `"x": "A`},
		{`"origins"`, `// a comment` + "\n" + `"origins"`},
	} {
		before, _, found := strings.Cut(text, slip[0])
		if !found {
			t.Fatalf("the sample has no %s", slip[0])
		}
		want := fmt.Sprintf(", line %d: ", strings.Count(before, "\n")+1)
		for _, way := range []string{"as it is", "PowerShell UTF-16"} {
			damaged := filestest.Resaved(strings.Replace(text, slip[0], slip[1], 1))[way]
			path := saved(t, damaged)
			if _, err := Load(path); err == nil || !strings.Contains(err.Error(), path+want) {
				t.Errorf("%s, %s: got %v, want%s", slip[1], way, err, want)
			}
			if revoke(path, 1) == nil || contentsOf(t, path) != damaged {
				t.Errorf("%s, %s: the file was edited", slip[1], way)
			}
		}
	}
}

func TestAResavedRevisionIsNeverTakenForTheOriginal(t *testing.T) {
	document := contentsOf(t, "../fixtures/format1/stores/odexa-service.json")
	pinned := contentsOf(t, "../fixtures/format1/stores/trust.json")
	for way, text := range filestest.Resaved(document) {
		path := saved(t, pinned)
		err := Edit(path, func(e *Editor) error {
			_, err := e.AddAuthority([]byte(text))
			return err
		})
		if (err == nil) != (text == document) || err != nil && !strings.Contains(err.Error(), "re-sav") || contentsOf(t, path) != pinned {
			t.Errorf("%s: got %v, or the file changed", way, err)
		}
	}
}

func TestEditsAtOnceLoseNothing(t *testing.T) {
	const edits = 8
	path := filepath.Join(t.TempDir(), "trust.json")
	var group sync.WaitGroup
	for key := range byte(edits) {
		group.Go(func() {
			if err := revoke(path, key); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if roots, err := Load(path); err != nil || len(sealed.Open(roots).Revoked) != edits {
		t.Errorf("%v in %s", err, contentsOf(t, path))
	}
}
