package repair

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Relink returns the place in the chain for a snapshot that has a manifest and no rows,
// and appends the other lost links that can be worked out. No snapshot may take
// another's place, or a head that was kept could never pass again.
func Relink(rows storage.Writer, id wire.Digest) (own storage.Link, relinked bool, err error) {
	links, unlinked, err := readLinks(rows)
	if err != nil {
		return own, false, err
	}
	var last storage.Link
	if len(links) > 0 {
		last = links[len(links)-1]
	}
	own = last.Next(id)
	for _, link := range linksFor(links, unlinked, id) {
		if link.Snapshot == id {
			own = link
			continue
		}
		relinked = true
		if err := rows.Append(storage.NewImport(link)); err != nil {
			return own, false, err
		}
	}
	return own, relinked || own != last.Next(id), nil
}

// LostLinks finds the snapshots that have a manifest and no rows. It returns the links
// that can be worked out for them, in order, and the ids of the rest.
func LostLinks(rows storage.Reader) (restored []storage.Link, rest []wire.Digest, damage wire.Faults, err error) {
	links, unlinked, err := readLinks(rows)
	if err != nil || len(unlinked) == 0 {
		return nil, nil, nil, err
	}
	damage = storage.Entry{Link: storage.Link{Snapshot: unlinked[0]}}.Faults()
	restored = linksFor(links, slices.Clone(unlinked), wire.Digest{})
	rest = slices.DeleteFunc(unlinked, func(id wire.Digest) bool {
		return slices.ContainsFunc(restored, func(link storage.Link) bool { return link.Snapshot == id })
	})
	return restored, rest, damage, nil
}

// readLinks returns the chain, and the snapshots outside it in the order in which they were stored.
func readLinks(rows storage.Reader) (links []storage.Link, unlinked []wire.Digest, err error) {
	seen := map[wire.Digest]bool{}
	err = history.EachEntry(rows, 1, func(entry storage.Entry) error {
		links = append(links, entry.Link)
		seen[entry.Snapshot] = true
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	err = storage.Each(rows, func(blob *storage.Blob) error {
		if blob.Kind == storage.ManifestBlob && !seen[blob.Digest] {
			seen[blob.Digest] = true
			unlinked = append(unlinked, blob.Digest)
		}
		return nil
	})
	return links, unlinked, err
}

// linksFor puts each run of snapshots in the gap whose hashes it fits, and the
// others at the end. While a gap stays open they may belong in it, so then only
// the incoming snapshot goes to the end.
func linksFor(chain []storage.Link, unlinked []wire.Digest, incoming wire.Digest) (links []storage.Link) {
	var last storage.Link
	var gapLeft bool
	for _, link := range chain {
		gap := int(link.Number - last.Number - 1)
		for from := 0; gap > 0 && gap <= len(unlinked)-from; from++ {
			run := linksThrough(last, unlinked[from:from+gap])
			if run[gap-1].Next(link.Snapshot) == link {
				links = append(links, run...)
				unlinked = slices.Delete(unlinked, from, from+gap)
				gap = 0
			}
		}
		last = link
		gapLeft = gapLeft || gap > 0
	}
	unlinked = slices.DeleteFunc(unlinked, func(id wire.Digest) bool { return gapLeft && id != incoming })
	return append(links, linksThrough(last, unlinked)...)
}

// linksThrough returns the links that follow one for some snapshots.
func linksThrough(link storage.Link, snapshots []wire.Digest) (links []storage.Link) {
	for _, id := range snapshots {
		link = link.Next(id)
		links = append(links, link)
	}
	return links
}
