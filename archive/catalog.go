package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// link is one import's place in the hash chain.
type link struct {
	number             int64
	previous, snapshot wire.Digest // previous is zero for the first
}

// head commits to every snapshot so far and to their order, and to nothing else.
// So a repair can restore a link, and no release or trust file changes a head.
func (l link) head() wire.Digest {
	return wire.DigestOf([]byte(formatMarker + "\n" + l.previous.String() + "\n" + l.snapshot.String() + "\n"))
}

func (l link) next(snapshot wire.Digest) link {
	if l.number == 0 {
		return link{number: 1, snapshot: snapshot}
	}
	return link{l.number + 1, l.head(), snapshot}
}

// entry is a snapshot's two rows. Damage may have left only one.
type entry struct {
	link
	imported *importRow
	summary  *summaryRow
}

// entry returns what is left of a snapshot's rows.
func (r *reader) entry(id wire.Digest) (*entry, error) {
	const clause = "WHERE snapshot_id = ? ORDER BY id"
	e := new(entry)
	return e, errors.Join(
		find(r, func(row *summaryRow) error { e.link, e.summary = row.link, row; return nil }, clause, id.String()),
		find(r, func(row *importRow) error { e.link, e.imported = row.link, row; return nil }, clause, id.String()))
}

// faults says which of the rows is lost.
func (e *entry) faults() wire.Faults {
	switch {
	case e.imported == nil:
		return damage(hintThisSnapshot, "the row of imports for snapshot %s is missing or changed", e.snapshot)
	case e.summary == nil || e.summary.link != e.link:
		return damage(hintThisSnapshot, "the row of summaries for snapshot %s is missing or changed", e.snapshot)
	}
	return nil
}

// catalog is the archive's imports at one moment.
type catalog struct {
	*reader
	// The highest ids at that moment. Rows are only ever appended, so short reads
	// up to these see one state of the archive while imports go on.
	lastBlob, lastConflict int64

	entries   []*entry      // in the chain's order
	summaries []*summaryRow // the superseded too
}

func (a *Archive) catalog(ctx context.Context) (*catalog, error) {
	r, err := a.read(ctx)
	if err != nil {
		return nil, err
	}
	return r.catalog()
}

func (r *reader) catalog() (*catalog, error) {
	c := &catalog{reader: r}
	var lastImport, lastSummary int64
	err := r.q.QueryRowContext(r.ctx, `SELECT
		(SELECT coalesce(max(id), 0) FROM blobs), (SELECT coalesce(max(id), 0) FROM conflicts),
		(SELECT coalesce(max(id), 0) FROM imports), (SELECT coalesce(max(id), 0) FROM summaries)`,
	).Scan(&c.lastBlob, &c.lastConflict, &lastImport, &lastSummary)
	if unreadable(err) { // the scans will name the table
		c.lastBlob, c.lastConflict, lastImport, lastSummary = everyID[1], everyID[1], everyID[1], everyID[1]
	} else if err != nil {
		return nil, err
	}
	entries := map[wire.Digest]*entry{}
	entryOf := func(l link) *entry {
		e := cmp.Or(entries[l.snapshot], new(entry))
		e.link, entries[l.snapshot] = l, e
		return e
	}
	// Of a snapshot's rows the newest counts, and the link in imports wins.
	err = scan(r, upTo(lastSummary), func(row *summaryRow) error {
		entryOf(row.link).summary, c.summaries = row, append(c.summaries, row)
		return nil
	})
	if err == nil {
		err = scan(r, upTo(lastImport), func(row *importRow) error { entryOf(row.link).imported = row; return nil })
	}
	c.entries = slices.SortedFunc(maps.Values(entries), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.number, b.number), bytes.Compare(a.snapshot[:], b.snapshot[:]))
	})
	return c, err
}

func upTo(last int64) span { return span{everyID[0], last} }

// chain returns the head after each import, as far as the chain is unbroken.
func (c *catalog) chain() (heads []wire.Digest, faults wire.Faults) {
	var last link
	for _, e := range c.entries {
		switch {
		case e.number > last.number+1:
			faults = append(faults, damage("import the removed snapshot again; if several were removed, "+hintRebuild,
				"the chain of imports lacks %d before import %d", e.number-last.number-1, e.number)...)
		case e.link != last.next(e.snapshot):
			faults = append(faults, damage(hintRebuild, "import %d does not follow from the one before it", e.number)...)
		case len(faults) == 0:
			heads = append(heads, e.head())
		}
		last = e.link
	}
	return heads, faults
}

// faults lists the damage that makes a list of snapshots unreliable.
func (c *catalog) faults() wire.Faults {
	_, faults := c.chain()
	for _, e := range c.entries {
		faults = append(faults, e.faults()...)
	}
	return append(c.reader.faults(), faults...)
}

// current returns the summary that counts for each snapshot, in [inOrder].
func (c *catalog) current() (summaries []*summaryRow) {
	for _, e := range c.entries {
		if e.summary != nil {
			summaries = append(summaries, e.summary)
		}
	}
	slices.SortFunc(summaries, inOrder)
	return summaries
}

// inOrder sorts by agreement, then oldest first.
func inOrder(a, b *summaryRow) int {
	return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(a.service, b.service), cmp.Compare(a.agreement, b.agreement), byAge(a, b))
}

// byAge does not depend on the order of import. The agreements view repeats it.
func byAge(a, b *summaryRow) int {
	return cmp.Or(cmp.Compare(a.snapshotAt, b.snapshotAt), cmp.Compare(a.records, b.records), bytes.Compare(a.snapshot[:], b.snapshot[:]))
}

// newestOfEach takes summaries in [inOrder].
func newestOfEach(summaries []*summaryRow) (newest []*summaryRow) {
	for i, summary := range summaries {
		if i+1 == len(summaries) || summaries[i+1].agreementKey != summary.agreementKey {
			newest = append(newest, summary)
		}
	}
	return newest
}
