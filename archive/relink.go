package archive

import (
	"errors"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// nextLink returns the place in the chain for a snapshot that has none. That is
// the end, unless the chain has lost links: no snapshot may take another's place,
// or a head that was kept could never pass again.
func (w *writer) nextLink(id wire.Digest, search bool) (link, error) {
	last, err := w.lastLink()
	if err != nil {
		return link{}, err
	}
	if !search && !w.suspicious() && w.hasEveryLinkUpTo(last) {
		return last.next(id), nil
	}
	c, err := w.catalog()
	if err != nil {
		return link{}, err
	}
	unlinked, err := c.unlinked()
	if err != nil {
		return link{}, err
	}
	own := last.next(id)
	for _, l := range c.linksFor(unlinked, id) {
		if l.snapshot == id {
			own = l
			continue
		}
		if err := w.appendImport(l); err != nil {
			return link{}, err
		}
		w.repaired = true
	}
	w.repaired = w.repaired || own != last.next(id)
	return own, nil
}

func (w *writer) appendImport(l link) error {
	return w.append(&importRow{link: l, importedAt: wire.TimeOf(time.Now())})
}

func (r *reader) lastLink() (link, error) {
	const clause = "ORDER BY number DESC"
	var imported, summarised link
	err := errors.Join(
		find(r, func(row *importRow) error { imported = row.link; return errEnough }, clause),
		find(r, func(row *summaryRow) error { summarised = row.link; return errEnough }, clause))
	if summarised.number > imported.number {
		return summarised, err
	}
	return imported, err
}

// hasEveryLinkUpTo only counts, which SQLite does from the headers of an index's pages.
func (r *reader) hasEveryLinkUpTo(last link) bool {
	var rows int64
	err := r.q.QueryRowContext(r.ctx, "SELECT count(*) FROM imports").Scan(&rows)
	for at := range r.aside {
		if at.tableName == new(importRow).table() {
			rows--
		}
	}
	return err == nil && rows == last.number
}

// unlinked returns the snapshots that have a manifest and neither row, in the
// order in which they were stored.
func (c *catalog) unlinked() (ids []wire.Digest, err error) {
	seen := map[wire.Digest]bool{}
	for _, e := range c.entries {
		seen[e.snapshot] = true
	}
	err = find(c.reader, func(row *blobRow) error {
		if !seen[row.digest] {
			seen[row.digest], ids = true, append(ids, row.digest)
		}
		return nil
	}, "WHERE kind = ? ORDER BY id", manifestBlob)
	return ids, err
}

// linksFor puts each run of snapshots in the gap whose hashes it fits, and the
// others at the end. While a gap stays open they may belong in it, so then only
// the incoming snapshot goes to the end.
func (c *catalog) linksFor(unlinked []wire.Digest, incoming wire.Digest) (links []link) {
	var last link
	var gapLeft bool
	for _, e := range c.entries {
		gap := int(e.number - last.number - 1)
		for from := 0; gap > 0 && gap <= len(unlinked)-from; from++ {
			if run := last.through(unlinked[from : from+gap]); run[gap-1].next(e.snapshot) == e.link {
				links, unlinked, gap = append(links, run...), slices.Delete(unlinked, from, from+gap), 0
			}
		}
		last, gapLeft = e.link, gapLeft || gap > 0
	}
	unlinked = slices.DeleteFunc(unlinked, func(id wire.Digest) bool { return gapLeft && id != incoming })
	return append(links, last.through(unlinked)...)
}

// through returns the links that follow l for those snapshots.
func (l link) through(snapshots []wire.Digest) (links []link) {
	for _, id := range snapshots {
		l = l.next(id)
		links = append(links, l)
	}
	return links
}
