package browser

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// maxTrustBytes is less than the command line's limit, since a browser has less memory.
const maxTrustBytes = 64 << 20

// trustMark begins the format of every trust file.
const trustMark = "odexa-trust-"

// trustFile has either roots or the reason why it cannot be used.
type trustFile struct {
	*file
	roots *trust.Roots
	err   error
}

// readTrust returns nil for a stray file. A damaged trust file is not stray: to pass it
// over would let a pack's own take its place.
func readTrust(f *file) *trustFile {
	text, err := readText(f)
	if err != nil {
		return &trustFile{file: f, err: fmt.Errorf("cannot read %s: %w", f.Path, err)}
	}
	name := "." + strings.ToLower(path.Base(f.Path))
	if !strings.HasSuffix(name, "."+packsums.TrustFile) && !bytes.Contains(text, []byte(trustMark)) {
		return nil
	}
	t := &trustFile{file: f}
	if len(text) > maxTrustBytes {
		t.err = fmt.Errorf("the trust file %s is over this page's limit of 64 MiB; check that it is the right one",
			f.Path)
	} else if f.digest() == nil {
		t.err = fmt.Errorf("cannot read %s a second time; choose it again", f.Path)
	} else if t.roots, err = trust.Parse(text); err != nil {
		t.err = fmt.Errorf("cannot use %s as the %w", f.Path, err)
	}
	return t
}

// readText stops one byte past the limit.
func readText(f *file) ([]byte, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(files.Text(r), maxTrustBytes+1))
}

// trustFiles is all that could be a bundle's.
type trustFiles struct {
	// own has those that the reader chose by themselves, and lent those in a folder
	// that is no pack. Each has only the latest choice.
	own, lent []*trustFile
	byFolder  map[string]*trustFile
}

func (t *trustFiles) add(next *trustFile) {
	if !next.inFolder() {
		t.own = keepLatest(t.own, next)
		return
	}
	t.byFolder[path.Dir(next.Path)] = next
	// A pack's is cut down to its own bundles. It lacks the origins of others, and
	// the revocations of their keys.
	if next.pack == nil {
		t.lent = keepLatest(t.lent, next)
	}
}

func keepLatest(latest []*trustFile, next *trustFile) []*trustFile {
	switch {
	case len(latest) == 0 || next.choice > latest[0].choice:
		return []*trustFile{next}
	case next.choice == latest[0].choice && !next.sameAs(latest[0].file):
		return append(latest, next)
	}
	return latest
}

// of prefers the reader's own file, and then the nearest in the folders around the bundle.
func (t *trustFiles) of(b *file) (*trustFile, error) {
	if len(t.own) > 0 {
		return only(t.own)
	}
	for folder := range packsums.Folders(b.Path) {
		if near := t.byFolder[folder]; near != nil && (near.pack == nil || near.pack == b.pack) {
			return only([]*trustFile{near})
		}
	}
	if len(t.lent) == 0 && len(t.byFolder) > 0 {
		return nil, errors.New("a pack's trust file is for that pack alone; choose a trust file by itself")
	}
	return only(t.lent)
}

func only(found []*trustFile) (*trustFile, error) {
	switch {
	case len(found) == 0:
		return nil, errors.New("there is no trust file yet; choose one, such as trust.json")
	case len(found) > 1:
		return nil, fmt.Errorf("both %s and %s could be the trust file; choose the right one by itself",
			found[0].Path, found[1].Path)
	case found[0].err != nil:
		return nil, found[0].err
	}
	return found[0], nil
}

// handOutTrust gives each bundle its trust file, and returns all that were read.
func (p *plan) handOutTrust() (read []*trustFile) {
	all := trustFiles{byFolder: map[string]*trustFile{}}
	for _, f := range p.trustFiles {
		if next := readTrust(f); next == nil {
			p.skip(f.Path, "it is not a trust file")
		} else {
			all.add(next)
			read = append(read, next)
		}
	}
	for _, b := range p.bundles {
		b.trust, b.noTrust = all.of(b.file)
	}
	return read
}

// describeTrust returns the trust files that a verdict rests on, and skips the others.
func (p *plan) describeTrust(read []*trustFile) (used []TrustFile) {
	for _, t := range read {
		if slices.ContainsFunc(p.bundles, func(b *stampedBundle) bool { return b.trust == t }) {
			used = append(used, TrustFile{text.Plain(t.Path), t.digest().String()})
		} else {
			p.skip(t.Path, "no bundle was checked under it")
		}
	}
	return used
}
