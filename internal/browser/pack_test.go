package browser

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend"
	packing "github.com/odexaevidence/odexa-evidence/internal/archive/pack"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// packOf packs some of the frozen bundles.
func packOf(t *testing.T, trustFile string, bundles ...string) fs.FS {
	const fixtures = "../../fixtures/"
	dir := t.TempDir()
	roots := must(trust.Load(fixtures + trustFile))
	db := must(archive.OpenOrCreate(t.Context(), filepath.Join(dir, "a.db")))
	defer db.Close()
	var all []types.Incoming
	for _, name := range bundles {
		src := must(bundle.Open(fixtures + name + bundle.Extension))
		all = append(all, types.Incoming{Open: func() (verify.Source, *verify.Stamps, error) { return src, nil, nil }})
	}
	refuse := func(_ int, _ *types.Imported, err error) error { return err }
	must(0, db.Import(t.Context(), all, roots, types.ImportOptions{}, refuse))
	stored := must(backend.Open(t.Context(), filepath.Join(dir, "a.db")))
	defer stored.Close()
	out := filepath.Join(dir, "pack")
	must(packing.Write(t.Context(), stored, out, packing.Options{Roots: roots, Filter: types.Filter{PrincipalID: "urn:org:acme"}}))
	return os.DirFS(out)
}

func cleanPack(t *testing.T) fs.FS { return packOf(t, "dated/stamped.trust.json", "dated/stamped") }

func breachPack(t *testing.T) fs.FS {
	return packOf(t, "format1/cases/kept-too-long.trust.json", "format1/cases/kept-too-long")
}

func frozenPack(name string) fs.FS { return os.DirFS("../../fixtures/pack/" + name) }

func folderOf(name string, choice int, folder fs.FS) (chosen []File) {
	for _, f := range must(packsums.List(folder)) {
		chosen = append(chosen, fileOf(path.Join(name, f.Path), choice, must(fs.ReadFile(folder, f.Path))))
	}
	return chosen
}

func zipOf(name string, choice int, folder fs.FS) []File {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	must(0, w.AddFS(folder))
	must(0, w.Close())
	return []File{fileOf(name, choice, data.Bytes())}
}

func TestAPacksForkIsInItsCardsAndReports(t *testing.T) {
	const history = "format1/history/"
	s := check(t, folderOf("pack", 0, packOf(t, history+"trust.json", history+"first", history+"second", history+"fork"))...)
	s.want(t, report.Bad, "Cannot tell.", "2 bundles: 2 valid.", "2 contradicted", "1 agreement with urn:org:acme")
	for _, result := range s.results {
		if !strings.Contains(result.Page, "history has 1 fork:") || !strings.Contains(result.Page, "Contradicted by") {
			t.Errorf("the report of %s lacks the fork", result.Name)
		}
	}
}

func TestAPackIsGreenOnlyWithEveryFileOfItsList(t *testing.T) {
	whole := folderOf("pack", 0, cleanPack(t))
	check(t, whole...).want(t, report.Good, "No.")
	for i, f := range whole {
		name := strings.TrimPrefix(f.Path, "pack/")
		for how, chosen := range map[string][]File{
			"missing": slices.Delete(slices.Clone(whole), i, i+1),
			"changed": slices.Replace(slices.Clone(whole), i, i+1, fileOf(f.Path, 0, []byte("other"))),
		} {
			s := check(t, chosen...)
			named := slices.ContainsFunc(s.packs[0].Lines, func(line string) bool { return strings.Contains(line, name) })
			if s.Tone == report.Good || s.Headline == "No." || !named {
				t.Errorf("%s %s: got %+v and %+v", how, name, s.Done, s.packs)
			}
		}
	}
}

func TestAFrozenPackKeepsTheAnswerOfItsIndex(t *testing.T) {
	for name, doubt := range map[string]string{"left-out": "untrusted agreements", "fallback": "newer snapshots refused"} {
		check(t, folderOf(name, 0, frozenPack(name))...).want(t, report.Warning, "Cannot tell.", doubt, "1 bundle: 1 valid.")
	}
}

func TestChoicesAddUpAndNothingCountsTwice(t *testing.T) {
	breach, other := breachPack(t), frozenPack("left-out")
	bundles := must(fs.Sub(breach, "bundles"))
	for _, c := range []struct {
		first, second []File
		packs, want   string
	}{
		{folderOf("a", 0, breach), folderOf("b", 1, other), "a b", "2 bundles: 2 valid."},
		{folderOf("pack", 0, breach), folderOf("pack", 1, other), "pack pack (2)", "2 bundles: 2 valid."},
		{zipOf("p.zip", 0, breach), zipOf("p.zip", 1, other), "p.zip p.zip (2)", "2 bundles: 2 valid."},
		{folderOf("all/a", 0, breach), zipOf("all/b.ZIP", 0, other), "all/a all/b.ZIP", "2 bundles: 2 valid."},
		{folderOf("pack", 0, breach), folderOf("pack", 1, breach), "pack", "1 bundle: 1 valid."},
		{folderOf(".", 0, breach), zipOf("p.zip", 1, breach), "pack p.zip", "1 bundle: 1 valid."},
		{folderOf("bundles", 0, bundles), folderOf("pack", 1, breach), "pack", "1 bundle: 1 valid."},
		{[]File{fileOf("p.zip", 0, nil)}, zipOf("p.zip", 1, breach), "p.zip", "1 bundle: 1 valid."},
		{folderOf("bundles", 0, must(fs.Sub(other, "bundles"))), folderOf("pack", 1, breach), "pack", "1 valid, 1 not checked."},
	} {
		s := check(t, slices.Concat(c.first, c.second)...)
		s.want(t, report.Bad, "Yes.", c.want, "reports, 1 of ")
		var names []string
		for _, p := range s.packs {
			names = append(names, p.Name)
		}
		if got := strings.Join(names, " "); got != c.packs || len(s.Lines) != 2 {
			t.Errorf("got the packs %q and %q, want %q", got, s.Lines, c.packs)
		}
	}
}

func TestAZipThatCannotBeOpenedIsADoubt(t *testing.T) {
	chosen := append(folderOf("pack", 0, cleanPack(t)), fileOf("more.zip", 1, []byte("PK")))
	check(t, chosen...).want(t, report.Warning, "Cannot tell.", "Cannot open more.zip: it is not a zip")
}

func TestAStrayFileIsPassedOverAndADamagedTrustFileIsNot(t *testing.T) {
	whole := folderOf("pack", 0, cleanPack(t))
	s := check(t, append(whole, fileOf("antitrust.json", 1, []byte(`{"notes": []}`)))...)
	s.want(t, report.Good, "No.")
	if !slices.Equal(s.plan.Skipped, []string{"antitrust.json: it is not a trust file"}) {
		t.Errorf("got %q", s.plan.Skipped)
	}
	for name, text := range map[string][]byte{"mine.json": fixture(t, "dated/stamped.trust.json")[:200], "trust.json": nil} {
		s := check(t, append(whole, fileOf(name, 1, text))...)
		s.want(t, report.Warning, "No bundle was checked.", "Cannot use "+name+" as the trust file, ")
	}
}
