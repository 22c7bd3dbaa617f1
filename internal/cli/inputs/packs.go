package inputs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// maxZippedTrustBytes is far more than a pack's cut-down trust file takes.
const maxZippedTrustBytes = 64 << 20

// Pack is a pack, or the reason why its files cannot be listed.
type Pack struct {
	packsums.Pack
	Name string
	Err  error
}

// FindBundlesAndPacks is [BundleOperands] for a command that also checks packs, and
// reads zips. A file in a zip is named as if the zip were a folder. Close the result.
func FindBundlesAndPacks(c *cmdutil.Call) (*Found, error) {
	if err := checkStdinOnce(c); err != nil {
		return nil, err
	}
	f := newFound(c)
	f.IsPack = f.notePack
	f.addArgs(c.Args().Slice())
	return f, nil
}

// Zips returns the paths of the zips.
func (f *Found) Zips() (paths []string) {
	for _, zip := range f.zips {
		paths = append(paths, zip.Name())
	}
	return paths
}

// Close closes the zips and the buckets.
func (f *Found) Close() {
	f.Finder.Close()
	for _, zip := range f.zips {
		zip.Close()
	}
}

// NewChecker is [NewChecker] for these bundles. A pack's own trust file counts only
// if --trust names it, since a forger's pack would vouch for itself.
func (f *Found) NewChecker(c *cmdutil.Call) (*Checker, error) {
	return newChecker(c, f.Files, f.zipped, func() (*trust.Roots, error) {
		if f.zippedTrust != nil {
			return parseTrust(*f.zippedTrust)
		}
		roots, err := c.Roots()
		if err != nil && len(f.Packs) > 0 && !isFile(c.TrustPath()) {
			own := filepath.Join(f.Packs[0].Name, packsums.TrustFile)
			err = fmt.Errorf("%w; to rely on the pack's own, give --trust %s, and confirm it with the publisher",
				err, own)
		}
		return roots, err
	})
}

func parseTrust(file packsums.File) (*trust.Roots, error) {
	data, err := file.Read(maxZippedTrustBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the trust file: %w", err)
	}
	text, err := io.ReadAll(files.Text(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	return trust.Parse(text)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// isZip is false of a zip of an extracted bundle. That is a repacked bundle, which the verifier refuses.
func isZip(name string) bool { return packsums.IsZip(name) && isFile(name) && !isRepacked(name) }

func isRepacked(name string) bool {
	var f Found
	defer f.Close()
	list, _ := f.unzip(name) // whoever reads the zip reports the error
	isManifest := func(file packsums.File) bool { return filepath.Base(file.Path) == wire.ManifestPath }
	isBundle := func(file packsums.File) bool { return inbox.IsEvidenceName(file.Path) }
	return slices.ContainsFunc(list, isManifest) && !slices.ContainsFunc(list, isBundle)
}

// notePack adds a folder to the packs, if it is one.
func (f *Found) notePack(folder string, names []string) (isPack bool) {
	if !packsums.IsPack(names) {
		return false
	}
	list, err := packsums.List(os.DirFS(folder))
	f.Packs = append(f.Packs, Pack{packsums.Pack{Files: list}, filepath.Clean(folder), err})
	return true
}

func (f *Found) addZip(path string) {
	list, err := f.unzip(path)
	if err != nil {
		f.fail(path, err)
		return
	}
	packs := packsums.Find(list)
	for _, pack := range packs {
		f.Packs = append(f.Packs, Pack{Pack: pack, Name: filepath.Join(path, pack.Dir)})
	}
	byPath := map[string]*packsums.File{}
	for i, file := range list {
		byPath[file.Path] = &list[i]
	}
	before := len(f.Files)
	trustPath := filepath.Clean(f.call.TrustPath())
	for _, file := range list {
		name := filepath.Join(path, file.Path)
		owner := strings.TrimSuffix(file.Path, stamp.Suffix)
		switch {
		case name == trustPath:
			f.zippedTrust = &file
		case inbox.IsEvidenceName(file.Path):
			f.add(Operand{Name: name})
			f.zipped[name] = &zippedBundle{file, byPath[file.Path+stamp.Suffix]}
		case inbox.IsEvidenceName(owner) && byPath[owner] != nil:
		case !inAny(packs, file.Path):
			f.PassedOver(name, "its name does not end in "+bundle.Extension)
		}
	}
	if len(f.Files) == before {
		f.fail(path, fmt.Errorf("the zip has no *%s file, so %w", bundle.Extension, inbox.ErrEmpty))
	}
}

func inAny(packs []packsums.Pack, path string) bool {
	return slices.ContainsFunc(packs, func(p packsums.Pack) bool {
		return p.Dir == "." || strings.HasPrefix(path, p.Dir+"/")
	})
}

func (f *Found) unzip(path string) ([]packsums.File, error) {
	zip, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f.zips = append(f.zips, zip)
	info, err := zip.Stat()
	if err != nil {
		return nil, err
	}
	return packsums.Unzip(zip, info.Size())
}

// zippedBundle is a bundle in a zip.
type zippedBundle struct {
	packsums.File
	stamp *packsums.File // nil if it has none
}

// readStamp returns nil if there is no stamp to read.
func (z *zippedBundle) readStamp(roots *trust.Roots) (*verify.Stamps, error) {
	if z.stamp == nil || !roots.HasTimestampAuthority() {
		return nil, nil
	}
	data, err := z.stamp.Read(stamp.MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the stamp: %w", err)
	}
	return verify.StampsOf(data), nil
}
