package shipments

import (
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Load reads a whole record back, and verifies it under its own authority. If it is damaged, the error is a fault.
func (r *Recorded) Load(files *blobs.Store) (*Record, error) {
	record := &Record{Statement: r.Signed}
	var err error
	if record.Authority, _, err = files.Get(storage.FileBlob, r.Body.AuthorityDigest); err != nil {
		return nil, err
	}
	var tally shipment.Tally
	isSound := len(r.Row.Lists)%len(wire.Digest{}) == 0 && r.isSignedUnder(record.Authority)
	for digest := range slices.Chunk(r.Row.Lists, len(wire.Digest{})) {
		if !isSound {
			break
		}
		list, _, err := files.Get(storage.ListBlob, wire.Digest(digest))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(list)) {
			item, ok := parseItem(line)
			isSound = isSound && ok
			item.AtRest = r.hasNote(item, storage.IsAtRest)
			tally.Add(item.Line)
			record.Items = append(record.Items, item)
		}
	}
	if !isSound || len(tally.Check(r.Body)) > 0 {
		return nil, Lost(r.Digest)
	}
	return record, nil
}

func (r *Recorded) isSignedUnder(document []byte) bool {
	revision, err := wire.ParseDoc[wire.Authority](document)
	if err != nil {
		return false
	}
	_, faults := rules.Verify(rules.NewChain([]*wire.Revision{revision}), r.Signed, rules.Scope{Binding: r.Body.Binding})
	return len(faults) == 0
}

func (r *Recorded) hasNote(item Item, note string) bool {
	return r.notes[keyOf(item.Snapshot, string(item.Agreement), note)]
}

// Verify requires that a record is sound, and that its notes are true of the archive: they
// name only its own snapshots, and each of those that the archive lacks. If not, the error is a fault.
func (x *Index) Verify(r *Recorded, files *blobs.Store) error {
	record, err := r.Load(files)
	if err != nil {
		return err
	}
	matched := map[noteKey]bool{}
	for _, item := range record.Items {
		for _, note := range []string{storage.WasLacking, storage.IsAtRest} {
			if r.hasNote(item, note) {
				matched[keyOf(item.Snapshot, string(item.Agreement), note)] = true
			}
		}
		if r.hasNote(item, storage.WasLacking) {
			continue
		}
		entry, err := x.rows.Entry(item.Snapshot)
		if err != nil {
			return err
		}
		if !entry.Exists() {
			const message = "shipment %s brought snapshot %s, which the archive no longer has"
			return storage.Damage(HintLost, message, r.Digest, item.Snapshot)
		}
	}
	if len(matched) < len(r.notes) {
		return Lost(r.Digest)
	}
	return nil
}
