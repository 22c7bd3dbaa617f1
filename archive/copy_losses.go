package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// lostLinks finds the snapshots that have a manifest and neither row. It returns
// the links that can be worked out for them, in order, and the ids of the rest.
func (c *copying) lostLinks() (restored []storage.Link, rest []wire.Digest, err error) {
	linked := map[wire.Digest]bool{}
	err = eachEntry(c.rows, 1, func(entry storage.Entry) error {
		linked[entry.Snapshot] = true
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	unlinked, err := unlinkedManifests(c.rows, linked)
	if err != nil || len(unlinked) == 0 {
		return nil, nil, err
	}
	c.Damage = append(c.Damage, storage.Entry{Link: storage.Link{Snapshot: unlinked[0]}}.Faults()...)
	entries, err := allEntries(c.rows)
	if err != nil {
		return nil, nil, err
	}
	restored = linksFor(entries, slices.Clone(unlinked), wire.Digest{})
	rest = slices.DeleteFunc(unlinked, func(id wire.Digest) bool {
		return slices.ContainsFunc(restored, func(link storage.Link) bool { return link.Snapshot == id })
	})
	return restored, rest, nil
}

// noteLostStamps comes before other rows are read, so that any damage met is of stamps.
func (c *copying) noteLostStamps() error {
	damageBefore := len(c.rows.Damage())
	gaps, err := stampGaps(c.rows)
	c.Vanished = c.Vanished || len(gaps) > 0 || len(c.rows.Damage()) > damageBefore
	c.Damage = append(c.Damage, stampGapFaults(gaps)...)
	return err
}

// noteUnlisted can tell only after a copy that read every snapshot.
func (c *copying) noteUnlisted() error {
	if c.Already > 0 || !c.Complete() {
		return nil
	}
	unreached, err := c.unreached()
	faults := unlistedFaults(c.unlisted(unreached))
	c.Vanished = len(faults) > 0
	c.Damage = append(c.Damage, faults...)
	return err
}
