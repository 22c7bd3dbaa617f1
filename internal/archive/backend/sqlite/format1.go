package sqlite

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The tables that only format 1 has.
const (
	oldBlobs  storage.Table = "blobs"
	conflicts storage.Table = "conflicts"
)

// fillOldRow fills in the fields of a row of format 1, which has a longer checksum,
// and digests and times as text.
func fillOldRow(table storage.Table, columns []any, fields ...any) bool {
	if len(columns) != len(fields)+1 {
		return false
	}
	checksum, _ := columns[len(fields)].([]byte)
	want := storage.HashColumns(table, columns[:len(fields)])
	if !bytes.Equal(checksum, want[:]) {
		return false
	}
	for i, field := range fields {
		text, ok := columns[i].(string)
		switch field := field.(type) {
		case *int64:
			*field, ok = columns[i].(int64)
		case *string:
			*field, ok = text, ok || columns[i] == nil
		case *[]byte:
			*field, ok = columns[i].([]byte)
		case *wire.Digest:
			ok = field.UnmarshalText([]byte(text)) == nil
		case *wire.Time:
			ok = field.UnmarshalText([]byte(text)) == nil
		}
		if !ok {
			return false
		}
	}
	return true
}

// oldSummary is a row of summaries in format 1.
type oldSummary struct {
	storage.Summary
	agreementRow storage.AgreementRow
	conflictIDs  string // runs of ids, as [[first, last], …]
}

// oldRows is all of an archive in format 1 but its blobs.
type oldRows struct {
	*scanner
	tombstones []*storage.Tombstone
	imports    []*storage.Import
	summaries  []*oldSummary
	items      map[int64]*storage.Item
	itemIDs    []int64 // sorted
}

func readOldRows(s *scanner) (*oldRows, error) {
	old := &oldRows{scanner: s, items: map[int64]*storage.Item{}}
	var err error
	old.tombstones, err = s.readTombstones(func(a *storage.Tombstone, columns []any) bool {
		a.Reason = storage.WasDamaged
		return fillOldRow(storage.Tombstones, columns, &a.ID, (*string)(&a.Place.Table), &a.Place.ID, &a.Fingerprint, &a.At)
	})
	if err != nil {
		return nil, err
	}
	if err := s.scan(storage.Imports, "*", smallRows, old.addImport); err != nil {
		return nil, err
	}
	if err := s.scan(storage.Summaries, "*", smallRows, old.addSummary); err != nil {
		return nil, err
	}
	if err := s.scan(conflicts, "*", smallRows, old.addConflict); err != nil {
		return nil, err
	}
	old.itemIDs = slices.Sorted(maps.Keys(old.items))
	return old, old.noteOrphans()
}

// fill reports whether a row counts, and if so fills in its fields.
func (s *scanner) fill(table storage.Table, columns []any, fields ...any) bool {
	return s.isSound(table, columns, func() bool { return fillOldRow(table, columns, fields...) })
}

func (o *oldRows) addImport(columns []any) error {
	row := new(storage.Import)
	if o.fill(storage.Imports, columns, &row.ID, &row.Number, &row.Previous, &row.Snapshot, &row.ImportedAt) {
		o.imports = append(o.imports, row)
	}
	return nil
}

func (o *oldRows) addSummary(columns []any) error {
	row := new(oldSummary)
	agreementRow := &row.agreementRow
	isSound := o.fill(storage.Summaries, columns, &row.ID, &row.Number, &row.Previous, &row.Snapshot,
		&agreementRow.Origin, &agreementRow.ServiceID, &agreementRow.AgreementID, &agreementRow.Offer, &row.SnapshotAt,
		&agreementRow.Profile,
		&agreementRow.ClientID, &agreementRow.PrincipalID, &agreementRow.ResourceURL, &agreementRow.UseExpiresAt,
		&row.Records, &row.Reports,
		&row.Derivation, &row.State, &row.Retention, &row.Copies, &row.NotEnded, &row.ByteSeconds, &row.Unresolved,
		&row.Findings, &row.conflictIDs)
	if isSound {
		o.summaries = append(o.summaries, row)
	}
	return nil
}

func (o *oldRows) addConflict(columns []any) error {
	var id int64
	item := &storage.Item{Class: storage.FindingItem}
	if !o.fill(conflicts, columns, &id, &item.Kind, &item.About, &item.CopyID, &item.Reasons, &item.Seconds, &item.Count) {
		return nil
	}
	if item.Kind == storage.UnresolvedItem {
		item.Class, item.Kind = storage.UnresolvedItem, ""
	}
	o.items[id] = item
	return nil
}

// conflictsOf returns the ids of a summary's sound rows of conflicts.
func (o *oldRows) conflictsOf(summary *oldSummary) (ids []int64) {
	var runs [][2]int64
	if json.Unmarshal([]byte(summary.conflictIDs), &runs) != nil {
		return nil // they then count as lost
	}
	for _, run := range runs {
		i, _ := slices.BinarySearch(o.itemIDs, run[0])
		for ; i < len(o.itemIDs) && o.itemIDs[i] <= run[1]; i++ {
			ids = append(ids, o.itemIDs[i])
		}
	}
	return ids
}

// noteOrphans counts as damaged the conflicts that no summary names.
func (o *oldRows) noteOrphans() error {
	orphans := maps.Clone(o.items)
	for _, summary := range o.summaries {
		for _, id := range o.conflictsOf(summary) {
			delete(orphans, id)
		}
	}
	for id := range orphans {
		columns, err := o.byID(conflicts, id)
		if err != nil {
			return err
		}
		o.unsound[storage.Place{Table: conflicts, ID: id}] = storage.HashColumns(conflicts, columns)
	}
	return nil
}

// convert appends the same imports and summaries as rows of format 2.
func (o *oldRows) convert(w *writer) error {
	for _, imported := range o.imports {
		if err := w.Append(imported); err != nil {
			return err
		}
	}
	latest := map[wire.Digest]*oldSummary{}
	for _, summary := range o.summaries {
		latest[summary.Snapshot] = summary
	}
	logs := map[int64]storage.Log{}
	for _, summary := range o.summaries {
		if latest[summary.Snapshot] != summary {
			continue
		}
		if err := o.convertSummary(w, summary, logs); err != nil {
			return err
		}
	}
	return nil
}

func (o *oldRows) convertSummary(w *writer, summary *oldSummary, logs map[int64]storage.Log) error {
	agreementRow := summary.agreementRow.Keyed()
	log, seen := logs[agreementRow.ID]
	if !seen {
		if err := w.Append(agreementRow); err != nil {
			return err
		}
	}
	var items []*storage.Item
	for _, id := range o.conflictsOf(summary) {
		items = append(items, o.items[id])
	}
	log, err := log.Extend(agreementRow.ID, slices.Values(items), w.Append)
	if err != nil {
		return err
	}
	logs[agreementRow.ID] = log
	summary.AgreementRow = agreementRow.ID
	summary.LastDetail = log.End()
	return w.Append(&summary.Summary)
}

var blobKinds = map[string]storage.BlobKind{"member": storage.FileBlob, "manifest": storage.ManifestBlob}

// blobOf returns nil for a blob that does not count.
func (s *scanner) blobOf(columns []any) *storage.Blob {
	blob := new(storage.Blob)
	fillRow := func() bool {
		var kind string
		if !fillOldRow(oldBlobs, columns, &blob.ID, &kind, &blob.Digest, &blob.Frame) {
			return false
		}
		blob.Kind = blobKinds[kind]
		return blob.Kind == storage.FileBlob || blob.Kind == storage.ManifestBlob && detach(blob)
	}
	if !s.isSound(oldBlobs, columns, fillRow) {
		return nil
	}
	return blob
}

// These options are valid, and no other can make the constructors fail.
var (
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(wire.MaxSegmentBytes), zstd.WithDecoderConcurrency(1))
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
)

// detach rewrites a manifest, which format 1 stored whole.
func detach(blob *storage.Blob) bool {
	token, err := decoder.DecodeAll(blob.Frame, nil)
	payload, envelope, ok := storage.Detach(string(token))
	blob.Frame = encoder.EncodeAll(payload, nil)
	blob.Envelope = envelope
	return err == nil && ok
}
