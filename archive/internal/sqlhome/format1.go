package sqlhome

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The tables that only format 1 has.
const (
	blobs     record.Table = "blobs"
	conflicts record.Table = "conflicts"
)

// unsealOld fills in the fields of a row of format 1, which has a longer seal,
// and digests and times as text.
func unsealOld(table record.Table, columns []any, fields ...any) bool {
	if len(columns) != len(fields)+1 {
		return false
	}
	seal, _ := columns[len(fields)].([]byte)
	want := record.HashColumns(table, columns[:len(fields)])
	if !bytes.Equal(seal, want[:]) {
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
	record.Summary
	subject     record.Subject
	conflictIDs string // runs of ids, as [[first, last], …]
}

// oldRows is all of an archive in format 1 but its blobs.
type oldRows struct {
	*scanner
	asides    []*record.Aside
	imports   []*record.Import
	summaries []*oldSummary
	items     map[int64]*record.Item
	itemIDs   []int64 // sorted
}

func readOldRows(s *scanner) (*oldRows, error) {
	old := &oldRows{scanner: s, items: map[int64]*record.Item{}}
	var err error
	old.asides, err = s.readAsides(func(a *record.Aside, columns []any) bool {
		a.Reason = record.WasDamaged
		return unsealOld(record.Asides, columns, &a.ID, (*string)(&a.Place.Table), &a.Place.ID, &a.Fingerprint, &a.At)
	})
	if err != nil {
		return nil, err
	}
	if err := s.scan(record.Imports, "*", smallRows, old.addImport); err != nil {
		return nil, err
	}
	if err := s.scan(record.Summaries, "*", smallRows, old.addSummary); err != nil {
		return nil, err
	}
	if err := s.scan(conflicts, "*", smallRows, old.addConflict); err != nil {
		return nil, err
	}
	old.itemIDs = slices.Sorted(maps.Keys(old.items))
	return old, old.noteOrphans()
}

// fill reports whether a row counts, and if so fills in its fields.
func (s *scanner) fill(table record.Table, columns []any, fields ...any) bool {
	return s.counts(table, columns, func() bool { return unsealOld(table, columns, fields...) })
}

func (o *oldRows) addImport(columns []any) error {
	row := new(record.Import)
	if o.fill(record.Imports, columns, &row.ID, &row.Number, &row.Previous, &row.Snapshot, &row.ImportedAt) {
		o.imports = append(o.imports, row)
	}
	return nil
}

func (o *oldRows) addSummary(columns []any) error {
	row := new(oldSummary)
	subject := &row.subject
	counts := o.fill(record.Summaries, columns, &row.ID, &row.Number, &row.Previous, &row.Snapshot,
		&subject.Origin, &subject.ServiceID, &subject.AgreementID, &subject.Offer, &row.SnapshotAt, &subject.Profile,
		&subject.ClientID, &subject.PrincipalID, &subject.ResourceURL, &subject.UseExpiresAt, &row.Records, &row.Reports,
		&row.Derivation, &row.State, &row.Retention, &row.Copies, &row.NotEnded, &row.ByteSeconds, &row.Unresolved, &row.Findings, &row.conflictIDs)
	if counts {
		o.summaries = append(o.summaries, row)
	}
	return nil
}

func (o *oldRows) addConflict(columns []any) error {
	var id int64
	item := &record.Item{Class: record.FindingItem}
	if !o.fill(conflicts, columns, &id, &item.Kind, &item.About, &item.CopyID, &item.Reasons, &item.Seconds, &item.Count) {
		return nil
	}
	if item.Kind == record.UnresolvedItem {
		item.Class, item.Kind = record.UnresolvedItem, ""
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
		o.unsound[record.Place{Table: conflicts, ID: id}] = record.HashColumns(conflicts, columns)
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
	logs := map[int64]record.Log{}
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

func (o *oldRows) convertSummary(w *writer, summary *oldSummary, logs map[int64]record.Log) error {
	subject := summary.subject.Keyed()
	log, seen := logs[subject.ID]
	if !seen {
		if err := w.Append(subject); err != nil {
			return err
		}
	}
	var items []*record.Item
	for _, id := range o.conflictsOf(summary) {
		items = append(items, o.items[id])
	}
	log, err := log.Extend(subject.ID, slices.Values(items), w.Append)
	if err != nil {
		return err
	}
	logs[subject.ID] = log
	summary.Subject = subject.ID
	summary.LastDetail = log.End()
	return w.Append(&summary.Summary)
}

var pieceKinds = map[string]record.PieceKind{"member": record.FilePiece, "manifest": record.ManifestPiece}

// pieceOf returns nil for a blob that does not count.
func (s *scanner) pieceOf(columns []any) *record.Piece {
	piece := new(record.Piece)
	unseal := func() bool {
		var kind string
		if !unsealOld(blobs, columns, &piece.ID, &kind, &piece.Digest, &piece.Frame) {
			return false
		}
		piece.Kind = pieceKinds[kind]
		return piece.Kind == record.FilePiece || piece.Kind == record.ManifestPiece && detach(piece)
	}
	if !s.counts(blobs, columns, unseal) {
		return nil
	}
	return piece
}

// These options are valid, and no other can make the constructors fail.
var (
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(wire.MaxSegmentBytes), zstd.WithDecoderConcurrency(1))
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
)

// detach rewrites a manifest, which format 1 stored whole.
func detach(piece *record.Piece) bool {
	token, err := decoder.DecodeAll(piece.Frame, nil)
	payload, envelope, ok := record.Detach(string(token))
	piece.Frame = encoder.EncodeAll(payload, nil)
	piece.Envelope = envelope
	return err == nil && ok
}
