package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
)

const (
	packTrustFile = "trust.json"
	packIndexFile = "index.html"
	packSumsFile  = "SHA256SUMS"
)

func (p *packing) exportAll() error {
	searched := map[wire.Digest]bool{}
	for _, e := range p.packed() {
		if err := p.export(e, searched); err != nil {
			return err
		}
	}
	slices.Sort(p.mentions)
	return nil
}

func (p *packing) write() error {
	if err := p.exportAll(); err != nil {
		return err
	}
	if p.roots != nil {
		if err := p.judge(); err != nil {
			return err
		}
	}
	if err := p.folder.write(packIndexFile, p.index().Write); err != nil {
		return err
	}
	return p.folder.writeBytes(packSumsFile, p.folder.sums())
}

// packed returns the entries that are not left out.
func (p *packing) packed() []*packEntry {
	return slices.DeleteFunc(slices.Clone(p.entries), func(e *packEntry) bool { return e.LeftOut != "" })
}

func (p *packing) export(e *packEntry, searched map[wire.Digest]bool) error {
	if err := p.ctx.Err(); err != nil {
		return err
	}
	// It was chosen by the key that signed it first. Another key may be revoked.
	pair, err := p.q.book.pairExcept(p.q.files, e.link, func(stamp dated) bool { return stamp.OtherKey })
	if err != nil {
		return err
	}
	p.damagedStamps += pair.DamagedStamps
	e.Bundle = "bundles/" + e.stem() + container.Extension
	if err := p.folder.write(e.Bundle, func(w io.Writer) error { return pair.Export(w, func(wire.Listed) {}) }); err != nil {
		return err
	}
	if err := p.findMentions(pair.Snapshot, searched); err != nil {
		return err
	}
	if pair.Stamp == nil {
		return nil
	}
	e.Stamp = e.Bundle + stamp.Suffix
	return p.folder.writeBytes(e.Stamp, pair.Stamp)
}

var notInFileNames = regexp.MustCompile(`[^a-z0-9]+`)

// stem is a file name that every system takes, whatever the agreement's id. The
// snapshot's id keeps it apart from the others.
func (e *packEntry) stem() string {
	const maxOfAgreement, digitsOfSnapshot = 40, 16
	words := notInFileNames.ReplaceAllString(strings.ToLower(e.AgreementID), "-")
	words = strings.Trim(words[:min(len(words), maxOfAgreement)], "-")
	digits := strings.TrimPrefix(e.SnapshotID, "sha256:")[:digitsOfSnapshot]
	return strings.TrimPrefix(words+"-"+digits, "-")
}

// findMentions searches the files that many agreements share, each once.
func (p *packing) findMentions(s *blobs.Snapshot, searched map[wire.Digest]bool) error {
	for _, listed := range s.Body.Members {
		shared := slices.Contains([]string{wire.PolicyPath, wire.TermsPath, wire.PartiesPath}, listed.Path) ||
			wire.PlaceOf(listed.Path).Section == wire.AuthoritySection
		if !shared || searched[listed.Digest] {
			continue
		}
		searched[listed.Digest] = true
		text, err := s.Member(listed)
		if err != nil {
			return err
		}
		for other := range p.others {
			if hasWord(text, other) {
				p.mentions = append(p.mentions, other)
				delete(p.others, other)
			}
		}
	}
	return nil
}

// hasWord keeps a short id from being found within a word, a key or a digest.
func hasWord(text []byte, word string) bool {
	if !bytes.Contains(text, []byte(word)) {
		return false
	}
	return regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(word) + `($|[^\w-])`).Match(text)
}

func (p *packing) index() packindex.Index {
	totals := p.result()
	index := packindex.Index{
		Tool: report.Tool(p.options.Version), Principal: p.principal, Origin: p.entries[0].Origin, TrustDigest: totals.TrustDigest,
		Selection: p.selection(), Bundles: totals.Bundles, Fallbacks: totals.Fallbacks,
	}
	for _, e := range p.entries {
		switch {
		case e.Counts && e.LeftOut == "":
			index.Agreements = append(index.Agreements, e.row())
		case e.Counts:
			index.Untrusted = append(index.Untrusted, e.row())
		case e.EarlierProof:
			index.EarlierProofs = append(index.EarlierProofs, e.row())
		}
	}
	for _, parting := range p.partings {
		index.Partings = append(index.Partings, packindex.Parting{Relation: string(parting.relation), Earlier: parting.earlier.row(), Later: parting.later.row()})
	}
	return index
}

func (e *packEntry) row() packindex.Row {
	if e.LeftOut == leftOutOtherPrincipal {
		return packindex.Row{OtherPrincipal: true}
	}
	return packindex.Row{
		AgreementID: e.AgreementID, Origin: e.Origin, ResourceURL: e.resourceURL, SnapshotAt: e.SnapshotAt,
		Bundle: e.Bundle, Stamp: e.Stamp, Report: e.Report, Refusal: string(e.refusal), Doubts: e.Doubts, Answer: e.answer,
	}
}

// summedFolder notes the digest of each file written. It is safe for concurrent use.
type summedFolder struct {
	*files.Folder
	mu      sync.Mutex
	digests map[string]wire.Digest
}

func (f *summedFolder) write(name string, fill func(io.Writer) error) error {
	hash := sha256.New()
	err := f.Write(name, func(w io.Writer) error {
		buffered := bufio.NewWriter(io.MultiWriter(w, hash))
		if err := fill(buffered); err != nil {
			return err
		}
		return buffered.Flush()
	})
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.digests[name] = wire.Digest(hash.Sum(nil))
	return nil
}

func (f *summedFolder) writeBytes(name string, data []byte) error {
	return f.write(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// digest returns nil if there is no such file.
func (f *summedFolder) digest(name string) *wire.Digest {
	f.mu.Lock()
	defer f.mu.Unlock()
	if digest, written := f.digests[name]; written {
		return &digest
	}
	return nil
}

// sums returns what `sha256sum -c` reads.
func (f *summedFolder) sums() (text []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.digests)) {
		digest := f.digests[name]
		text = fmt.Appendf(text, "%x  %s\n", digest[:], name)
	}
	return text
}
