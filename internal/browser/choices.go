package browser

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// File is one file that the reader chose or dropped.
type File struct {
	// Path is the file's name. For a file of a chosen folder it starts with the
	// folder's name, and has slashes.
	Path string
	// Choice counts the times that the reader had chosen files before.
	Choice  int
	Content io.ReaderAt
	Size    int64
}

func (f File) open() (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(f.Content, 0, f.Size)), nil
}

// file is a chosen file, or one in a chosen zip. No two have the same path.
type file struct {
	packsums.File
	choice int
	pack   *pack // nil outside a pack
	// digest is nil if the file cannot be read.
	digest func() *wire.Digest
}

func newFile(source packsums.File, choice int, in *pack) *file {
	return &file{source, choice, in, sync.OnceValue(func() *wire.Digest { return digestOf(source) })}
}

func digestOf(f packsums.File) *wire.Digest {
	digest, err := f.Digest()
	if err != nil {
		return nil
	}
	return &digest
}

func (f *file) inFolder() bool { return strings.Contains(f.Path, "/") }

func (f *file) as(role string) report.Input {
	return report.Input{Role: role, Name: f.Path, Digest: f.digest()}
}

// gathering takes in the reader's choices, from the first to the latest.
type gathering struct {
	*plan
	choice int
	// A file outside any pack replaces an earlier one of its path, and so does a zip's failure.
	loose    map[string]*file
	failures map[string]error
}

// gather opens the zips and finds the packs. It returns every file, by path.
func (p *plan) gather(chosen []File) []*file {
	byChoice := map[int][]File{}
	for _, f := range chosen {
		byChoice[f.Choice] = append(byChoice[f.Choice], f)
	}
	g := gathering{plan: p, loose: map[string]*file{}, failures: map[string]error{}}
	for _, g.choice = range slices.Sorted(maps.Keys(byChoice)) {
		g.addChoice(byChoice[g.choice])
	}
	for _, name := range slices.Sorted(maps.Keys(g.failures)) {
		p.unopened = append(p.unopened, sentence(fmt.Sprintf("cannot open %s: %v", name, g.failures[name])))
	}
	all := slices.Collect(maps.Values(g.loose))
	g.namePacksApart()
	for _, in := range p.packs {
		for _, f := range in.Files {
			f.Path = path.Join(in.Dir, f.Path)
			all = append(all, newFile(f, in.choice, in))
		}
	}
	slices.SortFunc(all, func(a, b *file) int { return cmp.Compare(a.Path, b.Path) })
	return all
}

func (g *gathering) addChoice(chosen []File) {
	var list []packsums.File
	zips := map[string]File{}
	for _, f := range chosen {
		if packsums.IsLitter(f.Path) {
			continue
		}
		list = append(list, packsums.File{Path: f.Path, Open: f.open})
		if packsums.IsZip(f.Path) {
			zips[f.Path] = f
		}
	}
	for _, f := range g.takePacks(list) {
		if zip, isZip := zips[f.Path]; isZip {
			g.addZip(zip)
		} else {
			g.loose[f.Path] = newFile(f, g.choice, nil)
		}
	}
}

// addZip takes a zip for a folder of its name.
func (g *gathering) addZip(zip File) {
	delete(g.failures, zip.Path)
	list, err := packsums.Unzip(zip.Content, zip.Size)
	if err != nil {
		g.failures[zip.Path] = err
	}
	for i := range list {
		list[i].Path = path.Join(zip.Path, list[i].Path)
	}
	for _, f := range g.takePacks(list) {
		g.loose[f.Path] = newFile(f, g.choice, nil)
	}
}

// takePacks returns the files that are in no pack.
func (g *gathering) takePacks(list []packsums.File) []packsums.File {
	taken := map[string]bool{}
	for _, found := range packsums.Find(list) {
		for _, f := range found.Files {
			taken[path.Join(found.Dir, f.Path)] = true
		}
		next := newPack(found, g.choice)
		g.packs = append(slices.DeleteFunc(g.packs, next.replaces), next)
	}
	return slices.DeleteFunc(list, func(f packsums.File) bool { return taken[f.Path] })
}

// namePacksApart numbers a pack whose name is taken. A browser gives only a folder's
// own name, and many a pack is called "pack".
func (g *gathering) namePacksApart() {
	taken := map[string]bool{}
	for name := range g.loose {
		for folder := range packsums.Folders(name) {
			taken[folder] = true
		}
	}
	for _, p := range g.packs {
		name := p.Dir
		for number := 2; taken[p.Dir]; number++ {
			p.Dir = fmt.Sprintf("%s (%d)", name, number)
		}
		taken[p.Dir] = true
	}
}

// dropRepeats skips each bundle that adds nothing to another, such as one that
// was chosen by itself and then in its pack.
func (p *plan) dropRepeats() {
	seen := map[wire.Digest][]*stampedBundle{}
	repeats := map[*stampedBundle]bool{}
	for _, inPack := range []bool{true, false} {
		for _, b := range p.bundles {
			if (b.pack != nil) != inPack || b.digest() == nil {
				continue
			}
			twins := seen[*b.digest()]
			if i := slices.IndexFunc(twins, b.repeats); i >= 0 {
				repeats[b] = true
				p.skip(b.Path, "it is the same as "+twins[i].Path)
			} else {
				seen[*b.digest()] = append(twins, b)
			}
		}
	}
	p.bundles = slices.DeleteFunc(p.bundles, func(b *stampedBundle) bool { return repeats[b] })
}

// repeats says that b brings no other trust file, and no other stamp, than a bundle
// of the same bytes.
func (b *stampedBundle) repeats(twin *stampedBundle) bool {
	isNew := func(stamp *file) bool { return !slices.ContainsFunc(twin.stamps, stamp.sameAs) }
	sameTrust := b.trust == nil || twin.trust != nil && b.trust.sameAs(twin.trust.file)
	return sameTrust && !slices.ContainsFunc(b.stamps, isNew)
}

func (f *file) sameAs(other *file) bool { return sameDigest(f.digest(), other.digest()) }

func sameDigest(a, b *wire.Digest) bool { return a != nil && b != nil && *a == *b }
