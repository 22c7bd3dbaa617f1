package pack

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
)

func (p *packing) write() error {
	if err := p.exportAll(); err != nil {
		return err
	}
	if p.options.Roots != nil {
		if err := p.judge(); err != nil {
			return err
		}
	}
	if err := p.folder.Write(packsums.IndexFile, p.index().Write); err != nil {
		return err
	}
	sums, err := packsums.Sums(p.folder.FS())
	if err != nil {
		return err
	}
	p.sumsDigest = wire.DigestOf(sums).String()
	return p.folder.WriteBytes(packsums.SumsFile, sums)
}

// packed returns the entries that are not left out.
func (p *packing) packed() []*entry {
	return slices.DeleteFunc(slices.Clone(p.entries), func(e *entry) bool { return e.LeftOut != "" })
}

func (p *packing) exportAll() error {
	search := mentionSearch{others: map[string]bool{}, searched: map[wire.Digest]bool{}}
	err := storage.Each(p.query.Rows, func(row *storage.AgreementRow) error {
		search.others[row.PrincipalID] = true
		return nil
	})
	if err != nil {
		return err
	}
	delete(search.others, p.options.Filter.PrincipalID)
	for _, e := range p.packed() {
		s, err := p.export(e)
		if err != nil {
			return err
		}
		if err := search.add(s); err != nil {
			return err
		}
	}
	p.mentions = slices.Sorted(slices.Values(search.found))
	return nil
}

// export writes a bundle and its stamp.
func (p *packing) export(e *entry) (*blobs.Snapshot, error) {
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	// It was chosen by the key that signed it first. Another key may be revoked.
	pair, err := p.query.Stamps.Pair(p.query.Files, e.link, true)
	if err != nil {
		return nil, err
	}
	e.Bundle = "bundles/" + e.stem() + container.Extension
	err = p.folder.Write(e.Bundle, func(w io.Writer) error { return pair.Snapshot.Export(w, func(wire.Listed) {}) })
	if err != nil || pair.Result.Stamp == nil {
		return pair.Snapshot, err
	}
	e.Stamp, e.stampDigest = e.Bundle+stamp.Suffix, new(wire.DigestOf(pair.Result.Stamp))
	return pair.Snapshot, p.folder.WriteBytes(e.Stamp, pair.Result.Stamp)
}

var notInFileNames = regexp.MustCompile(`[^a-z0-9]+`)

// stem returns a file name that every system takes, whatever the agreement's id. The
// snapshot's id keeps it apart from the others.
func (e *entry) stem() string {
	const maxOfAgreement, digitsOfSnapshot = 40, 16
	words := notInFileNames.ReplaceAllString(strings.ToLower(e.AgreementID), "-")
	words = strings.Trim(words[:min(len(words), maxOfAgreement)], "-")
	digits := strings.TrimPrefix(e.SnapshotID, "sha256:")[:digitsOfSnapshot]
	return strings.TrimPrefix(words+"-"+digits, "-")
}

// mentionSearch looks for other principals' ids in the files that many agreements share.
type mentionSearch struct {
	others   map[string]bool // not found yet
	searched map[wire.Digest]bool
	found    []string
}

func (m *mentionSearch) add(s *blobs.Snapshot) error {
	for _, listed := range s.Body.Members {
		shared := slices.Contains([]string{wire.PolicyPath, wire.TermsPath, wire.PartiesPath}, listed.Path) ||
			wire.PlaceOf(listed.Path).Section == wire.AuthoritySection
		if !shared || m.searched[listed.Digest] {
			continue
		}
		m.searched[listed.Digest] = true
		text, err := s.Member(listed)
		if err != nil {
			return err
		}
		for other := range m.others {
			if hasWord(text, other) {
				m.found = append(m.found, other)
				delete(m.others, other)
			}
		}
	}
	return nil
}

// hasWord reports whether text has an id by itself, and not within a word, a key or a digest.
func hasWord(text []byte, word string) bool {
	if !bytes.Contains(text, []byte(word)) {
		return false
	}
	return regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(word) + `($|[^\w-])`).Match(text)
}
