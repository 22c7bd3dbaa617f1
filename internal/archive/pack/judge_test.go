package pack

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func TestACutThatChangesAResultIsRefused(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const frozen = "../../../fixtures/archive/format2/"
	text, err := os.ReadFile(frozen + "trust.json")
	ok(err)
	roots, err := trust.Parse(text)
	ok(err)
	archive, err := backend.Open(t.Context(), frozen+"archive.db")
	ok(err)
	defer archive.Close()
	p := &packing{ctx: t.Context(), byID: map[string]*entry{}}
	p.options = Options{Roots: roots, Filter: types.Filter{PrincipalID: "urn:example:search"}}
	p.query = query.Start(t.Context(), archive, roots)
	ok(p.choose())
	err = files.WriteFolder(filepath.Join(t.TempDir(), "pack"), func(folder *files.Folder) error {
		p.folder = folder
		ok(p.exportAll())
		_, err := p.needs()
		ok(err)
		authorities := regexp.MustCompile(`(?s)"timestamp_authorities": ?\[.*?\]`)
		return p.reportUnder(authorities.ReplaceAll(text, []byte(`"timestamp_authorities": []`)))
	})
	if err == nil || !strings.Contains(err.Error(), "another result") {
		t.Errorf("got %v", err)
	}
}
