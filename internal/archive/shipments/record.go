// Package shipments keeps an archive's records of shipments, and says what follows from them:
// which chains are unbroken, which agreements are outstanding, and what is vouched for.
package shipments

import (
	"bytes"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// listItems is how many snapshots one blob lists.
const listItems = 4096

// Record is a shipment that had no fault of its own.
type Record struct {
	Statement *wire.Signed[wire.Shipment]
	Authority []byte // the revision that it cites
	Items     []Item
}

// Item is one of a shipment's snapshots.
type Item struct {
	shipment.Line
	// Agreement is empty for a snapshot of another service, and a mask for a discarded one.
	Agreement wire.ID
	// Held says that the archive is known to have it. AtRest says that it was seen to be at rest.
	Held, AtRest bool
}

// Mask takes out what the item tells of a discarded agreement. The statement signs only its line.
func (i *Item) Mask() {
	i.Agreement, i.AtRest = wire.ID(storage.Mask(string(i.Agreement))), false
}

// appendLine appends the item as a list has it. A base that is no digest may hold any bytes.
func (i Item) appendLine(list []byte) []byte {
	return fmt.Appendf(list, "%s %s %s\n", i.Snapshot, url.PathEscape(i.Base), i.Agreement)
}

func parseItem(line string) (item Item, ok bool) {
	fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
	if len(fields) != 3 || item.Snapshot.UnmarshalText([]byte(fields[0])) != nil {
		return item, false
	}
	var err error
	item.Base, err = url.PathUnescape(fields[1])
	item.Agreement = wire.ID(fields[2])
	return item, err == nil
}

// Store appends what the archive lacks of a record. It reports whether the shipment is new to the
// archive, and whether anything of one that is not had to be put back.
func (r *Record) Store(rows storage.Writer, files *blobs.Writer) (isNew, repaired bool, err error) {
	old, err := find(rows, r.Statement.Digest)
	if err != nil {
		return false, false, err
	}
	if old != nil {
		if r, err = r.namedAs(old, files.Store); err != nil {
			return false, false, err
		}
	}
	blobsBefore := files.Added
	row := &storage.Shipment{Digest: r.Statement.Digest, Statement: r.Statement.Token, RecordedAt: wire.TimeOf(time.Now())}
	if row.Lists, err = r.storeBlobs(files); err != nil {
		return false, false, err
	}
	notes, err := notesOf(rows, row.Digest)
	if err != nil {
		return false, false, err
	}
	notesBefore := int64(len(notes))
	if err := r.storeNotes(rows, notes); err != nil {
		return false, false, err
	}
	row.Notes = int64(len(notes))
	if old == nil {
		return true, false, rows.Append(row)
	}
	if notesBefore >= old.Notes && bytes.Equal(old.Lists, row.Lists) {
		return false, files.Added > blobsBefore, nil
	}
	if err := rows.Replace(old); err != nil {
		return false, false, err
	}
	return false, true, rows.Append(row)
}

// namedAs returns the record with the ids and masks that its stored lists have, where those can be read.
// A decision that was made or taken back since must not leave the archive with two sets of lists.
func (r *Record) namedAs(old *storage.Shipment, files *blobs.Store) (*Record, error) {
	named := *r
	named.Items = slices.Clone(r.Items)
	digests := old.Lists
	for items := range slices.Chunk(named.Items, listItems) {
		if len(digests) < len(wire.Digest{}) {
			break
		}
		list, _, err := files.Get(storage.ListBlob, wire.Digest(digests))
		if err != nil {
			return nil, err
		}
		digests = digests[len(wire.Digest{}):]
		lines := slices.Collect(strings.Lines(string(list)))
		for i := range min(len(items), len(lines)) {
			stored, _ := parseItem(lines[i])
			if storage.Mask(string(stored.Agreement)) == storage.Mask(string(items[i].Agreement)) {
				items[i].Agreement = stored.Agreement
			}
		}
	}
	return &named, nil
}

// find returns nil if the archive has no sound row of a shipment.
func find(rows storage.Reader, id wire.Digest) (found *storage.Shipment, err error) {
	err = storage.Each(rows, func(row *storage.Shipment) error {
		if row.Digest == id {
			found = row
		}
		return nil
	})
	return found, err
}

// notesOf returns the rows that note a shipment's snapshots.
func notesOf(rows storage.Reader, id wire.Digest) (map[noteKey]bool, error) {
	notes := map[noteKey]bool{}
	return notes, storage.Each(rows, func(row *storage.Shipped) error {
		if row.Shipment == id {
			notes[keyOf(row.Snapshot, row.AgreementID, row.Note)] = true
		}
		return nil
	})
}

// storeBlobs stores the authority and the lists, and returns the digests of those.
func (r *Record) storeBlobs(files *blobs.Writer) (digests []byte, err error) {
	if err := files.Put(storage.FileBlob, r.Statement.Body.AuthorityDigest, r.Authority, wire.Digest{}); err != nil {
		return nil, err
	}
	for items := range slices.Chunk(r.Items, listItems) {
		var list []byte
		for _, item := range items {
			list = item.appendLine(list)
		}
		digest := wire.DigestOf(list)
		if err := files.Put(storage.ListBlob, digest, list, wire.Digest{}); err != nil {
			return nil, err
		}
		digests = append(digests, digest[:]...)
	}
	return digests, nil
}

// storeNotes appends those that are not among notes, and adds them to it.
func (r *Record) storeNotes(rows storage.Writer, notes map[noteKey]bool) error {
	for _, item := range r.Items {
		note := storage.Shipped{Shipment: r.Statement.Digest, Snapshot: item.Snapshot, AgreementID: string(item.Agreement)}
		held := item.Held
		if !held {
			entry, err := rows.Entry(item.Snapshot)
			if err != nil {
				return err
			}
			held = entry.Exists()
		}
		switch {
		case !held:
			note.Note = storage.WasLacking
		case item.AtRest:
			note.Note = storage.IsAtRest
		}
		key := keyOf(note.Snapshot, note.AgreementID, note.Note)
		if note.Note == "" || notes[key] {
			continue
		}
		notes[key] = true
		if err := rows.Append(&note); err != nil {
			return err
		}
	}
	return nil
}

// NoteAtRest takes a snapshot that has just been stored, and is at rest. Any shipment
// that was recorded without it can now vouch for it.
func NoteAtRest(rows storage.Writer, snapshot wire.Digest) error {
	notes, err := rows.Shipped(snapshot)
	if err != nil {
		return err
	}
	for _, note := range notes {
		isNoted := slices.ContainsFunc(notes, func(other *storage.Shipped) bool {
			return other.Shipment == note.Shipment && other.Note == storage.IsAtRest
		})
		if isNoted {
			continue
		}
		note.Note = storage.IsAtRest
		if err := rows.Append(note); err != nil {
			return err
		}
	}
	return nil
}
