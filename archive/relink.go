package archive

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// nextLink returns the place in the chain for a snapshot that has none. That is
// the end, unless the chain has lost links: no snapshot may take another's place,
// or a head that was kept could never pass again.
func (t *transaction) nextLink(id wire.Digest, search bool) (own storage.Link, relinked bool, err error) {
	if t.end == nil && !search {
		last, whole, err := t.Last()
		if err != nil {
			return own, false, err
		}
		if whole && len(t.Damage()) == 0 {
			t.end = &last
		}
	}
	if t.end != nil && !search {
		*t.end = t.end.Next(id)
		return *t.end, false, nil
	}
	t.end = nil
	return t.relink(id)
}

func (t *transaction) relink(id wire.Digest) (own storage.Link, relinked bool, err error) {
	entries, err := allEntries(t)
	if err != nil {
		return own, false, err
	}
	linked := map[wire.Digest]bool{}
	for _, entry := range entries {
		linked[entry.Snapshot] = true
	}
	unlinked, err := unlinkedManifests(t, linked)
	if err != nil {
		return own, false, err
	}
	var last storage.Link
	if len(entries) > 0 {
		last = entries[len(entries)-1].Link
	}
	own = last.Next(id)
	for _, link := range linksFor(entries, unlinked, id) {
		if link.Snapshot == id {
			own = link
			continue
		}
		relinked = true
		if err := t.appendImport(link); err != nil {
			return own, false, err
		}
	}
	return own, relinked || own != last.Next(id), nil
}

func (t *transaction) appendImport(link storage.Link) error {
	return t.Append(&storage.Import{Link: link, ImportedAt: wire.TimeOf(time.Now())})
}

// allEntries holds every snapshot's rows in memory, so it is for repairs only.
func allEntries(rows storage.Reader) (entries []storage.Entry, err error) {
	err = eachEntry(rows, 1, func(entry storage.Entry) error {
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// unlinkedManifests returns the snapshots that have a manifest and neither row,
// in the order in which they were stored. It adds them to those seen in the chain.
func unlinkedManifests(rows storage.Reader, seen map[wire.Digest]bool) (ids []wire.Digest, err error) {
	err = storage.Each(rows, func(blob *storage.Blob) error {
		if blob.Kind == storage.ManifestBlob && !seen[blob.Digest] {
			seen[blob.Digest] = true
			ids = append(ids, blob.Digest)
		}
		return nil
	})
	return ids, err
}

// linksFor puts each run of snapshots in the gap whose hashes it fits, and the
// others at the end. While a gap stays open they may belong in it, so then only
// the incoming snapshot goes to the end.
func linksFor(entries []storage.Entry, unlinked []wire.Digest, incoming wire.Digest) (links []storage.Link) {
	var last storage.Link
	var gapLeft bool
	for _, entry := range entries {
		gap := int(entry.Number - last.Number - 1)
		for from := 0; gap > 0 && gap <= len(unlinked)-from; from++ {
			run := linksThrough(last, unlinked[from:from+gap])
			if run[gap-1].Next(entry.Snapshot) == entry.Link {
				links = append(links, run...)
				unlinked = slices.Delete(unlinked, from, from+gap)
				gap = 0
			}
		}
		last = entry.Link
		gapLeft = gapLeft || gap > 0
	}
	unlinked = slices.DeleteFunc(unlinked, func(id wire.Digest) bool { return gapLeft && id != incoming })
	return append(links, linksThrough(last, unlinked)...)
}

// linksThrough returns the links that follow one for those snapshots.
func linksThrough(link storage.Link, snapshots []wire.Digest) (links []storage.Link) {
	for _, id := range snapshots {
		link = link.Next(id)
		links = append(links, link)
	}
	return links
}
