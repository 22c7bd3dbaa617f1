// Package history orders an archive's snapshots. It follows the hash chain of imports,
// gathers related agreements, and finds the forks and rollbacks among their snapshots.
package history

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// window is how many entries are read at once.
const window = 1024

// EachEntry goes through the chain from one import on.
func EachEntry(rows storage.Reader, first int64, each func(storage.Entry) error) error {
	last, err := rows.Last()
	if err != nil {
		return err
	}
	for from := first; from <= last.Number; from += window {
		entries, err := rows.Entries(from, from+window-1)
		if err == nil && len(entries) == 0 { // a forged number may lie any distance away
			entries, err = rows.Entries(from, last.Number)
			from = last.Number
		}
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := each(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// Chain follows links, and notes where they are broken.
type Chain struct {
	Last   storage.Link
	Faults wire.Faults
}

// Step takes the next link.
func (c *Chain) Step(link storage.Link) {
	switch missing := link.Number - c.Last.Number - 1; {
	case missing > 0:
		const hint = "import the removed snapshot again; if several were removed, " + storage.HintRebuild
		c.Note(storage.Damage(hint, "the chain of imports lacks %d before import %d", missing, link.Number))
	case link != c.Last.Next(link.Snapshot):
		c.Note(storage.Damage(storage.HintRebuild, "import %d does not follow from the one before it", link.Number))
	}
	c.Last = link
}

// Note adds faults.
func (c *Chain) Note(faults wire.Faults) { c.Faults = storage.Capped(c.Faults, faults) }

// WalkChain follows the whole chain. Its faults make a list of snapshots unreliable.
func WalkChain(rows storage.Reader) (chain Chain, err error) {
	err = EachEntry(rows, 1, func(entry storage.Entry) error {
		chain.Step(entry.Link)
		chain.Note(entry.Faults())
		return nil
	})
	return chain, err
}

// ParseHead reads a head that a caller gave.
func ParseHead(text string) (wire.Digest, error) {
	head, err := wire.Parse[wire.Digest](text)
	if err != nil {
		return head, fmt.Errorf("the head %w", err)
	}
	return head, nil
}

// Position is where an archive stood when it had some head.
type Position struct {
	storage.Link
	// Posting is the number of the ledger's last, or 0 for a head that covers none.
	Posting int64
}

// FindHead searches from the end, where last night's head lies.
func FindHead(rows storage.Reader, postings *ledger.Ledger, head wire.Digest) (at Position, found bool, err error) {
	if at.Posting, found = postings.Find(at.Link, head); found {
		return at, true, nil
	}
	last, err := rows.Last()
	for to := last.Number; err == nil && to > 0; to -= window {
		var entries []storage.Entry
		entries, err = rows.Entries(to-window+1, to)
		if len(entries) == 0 {
			break
		}
		for _, entry := range slices.Backward(entries) {
			if posting, found := postings.Find(entry.Link, head); found {
				return Position{entry.Link, posting}, true, err
			}
		}
	}
	return at, false, err
}

// HeadNotInChain is the fault of a head that [FindHead] does not find.
func HeadNotInChain(head wire.Digest) wire.Faults {
	const hint = "check that this head is of this archive; if so, restore the newer file, " +
		"or import the missing snapshots in their first order; " +
		"to accept their loss, as after an `archive copy` that left some behind, keep the new head instead"
	const message = "the chain of imports does not pass through the head %s: " +
		"snapshots, stamps or shipments were removed, or the file is an older or another archive"
	return storage.Damage(hint, message, head)
}

var idPrefix = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

// FindSnapshot finds a snapshot by the start of its id, in whichever rows are left.
func FindSnapshot(rows storage.Reader, archiveName, prefix string) (entry storage.Entry, err error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(prefix)), "sha256:")
	if !idPrefix.MatchString(digits) {
		return entry, fmt.Errorf("%s is not a snapshot id or the start of one; `archive list` shows them",
			wire.Quote(prefix))
	}
	ids, err := rows.Snapshots(digits)
	switch {
	case err != nil:
		return entry, err
	case len(ids) == 1:
		return rows.Entry(ids[0])
	case len(ids) > 1:
		return entry, fmt.Errorf("more than one snapshot id starts with %s; give more of it, from `archive list`", digits)
	case len(rows.Damage()) > 0:
		return entry, storage.Capped(rows.Damage())
	}
	return entry, fmt.Errorf("the archive %s has no snapshot %s; `archive list` shows those that it has",
		archiveName, digits)
}
