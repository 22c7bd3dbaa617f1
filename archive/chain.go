package archive

import (
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// eachEntry goes through the chain from one import on, a window at a time.
func eachEntry(rows storage.Reader, first int64, each func(storage.Entry) error) error {
	const window = 1024
	last, _, err := rows.Last()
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

// chainWalk follows the chain, and notes where it is broken.
type chainWalk struct {
	last   storage.Link
	faults wire.Faults
}

func (c *chainWalk) step(link storage.Link) {
	switch {
	case link.Number > c.last.Number+1:
		const hint = "import the removed snapshot again; if several were removed, " + storage.HintRebuild
		c.note(storage.Damage(hint, "the chain of imports lacks %d before import %d", link.Number-c.last.Number-1, link.Number))
	case link != c.last.Next(link.Snapshot):
		c.note(storage.Damage(storage.HintRebuild, "import %d does not follow from the one before it", link.Number))
	}
	c.last = link
}

func (c *chainWalk) note(faults wire.Faults) { c.faults = capped(append(c.faults, faults...)) }

// findHead returns the link that has a head. It searches from the end, where a
// head that was kept last night lies.
func findHead(rows storage.Reader, head wire.Digest) (link storage.Link, found bool, err error) {
	const window = 1024
	if head == link.Head() {
		return link, true, nil
	}
	last, _, err := rows.Last()
	for to := last.Number; err == nil && to > 0; to -= window {
		var entries []storage.Entry
		entries, err = rows.Entries(to-window+1, to)
		if len(entries) == 0 {
			break
		}
		for _, entry := range slices.Backward(entries) {
			if entry.Head() == head {
				return entry.Link, true, err
			}
		}
	}
	return link, false, err
}

func headNotInChain(head wire.Digest) wire.Faults {
	const hint = "check that this head is of this archive; if so, restore the newer file, or import the missing snapshots in their first order; " +
		"to accept their loss, as after an `archive copy` that left some behind, keep the new head instead"
	return storage.Damage(hint, "the chain of imports does not pass through the head %s: snapshots were removed, or the file is an older or another archive", head)
}

// walkChain returns the end of the chain, and the damage that makes a list of
// snapshots unreliable.
func walkChain(rows storage.Reader) (storage.Link, wire.Faults, error) {
	var walk chainWalk
	err := eachEntry(rows, 1, func(entry storage.Entry) error {
		walk.step(entry.Link)
		walk.note(entry.Faults())
		return nil
	})
	return walk.last, walk.faults, err
}

// Head returns the digest that commits to every import so far, and their number.
// Keep it elsewhere, for [CheckOptions]. An empty archive's is all zeros.
func (a *Archive) Head(ctx context.Context) (head string, imports int, err error) {
	rows, err := a.read(ctx, storage.ReadOptions{})
	if err != nil {
		return "", 0, err
	}
	last, faults, err := walkChain(rows)
	if err != nil {
		return "", 0, err
	}
	if err := asError(append(rows.Damage(), faults...)); err != nil {
		return "", 0, err
	}
	return last.Head().String(), int(last.Number), nil
}
