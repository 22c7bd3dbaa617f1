package sqlhome

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// conversion is a file in format 1 as rows of format 2, in memory. The blobs stay
// in the file. It uses none of the file's indexes.
type conversion struct {
	header  []byte // changes with every write
	rows    *session
	old     *oldRows
	blobIDs map[blobKey][]int64
}

type blobKey struct {
	kind   record.PieceKind
	digest wire.Digest
}

// oldReader is a [record.Reader] of format 1.
type oldReader struct {
	*reader // of the conversion
	*conversion
	file *scanner
}

func (h *Home) readFormat1(ctx context.Context, options record.ReadOptions) (record.Reader, error) {
	header, err := fileHeader(ctx, h.shared)
	if err != nil {
		return nil, err
	}
	h.converting.Lock()
	defer h.converting.Unlock()
	if options.Checking || h.converted == nil || header == nil || !bytes.Equal(header, h.converted.header) {
		converted, err := h.convert(ctx)
		if err != nil {
			return nil, err
		}
		converted.header = header
		h.converted = converted
	}
	old := h.converted.old
	file := newScanner(ctx, h.shared)
	file.lastIDs, file.aside = old.lastIDs, old.aside
	file.unsound, file.failures = maps.Clone(old.unsound), maps.Clone(old.failures)
	r := &oldReader{reader: h.newReader(ctx, h.converted.rows), conversion: h.converted, file: file}
	return r, r.refuseIfUpgraded()
}

func (h *Home) convert(ctx context.Context) (*conversion, error) {
	file := newScanner(ctx, h.shared)
	if err := file.stopAtPresent(blobs, conflicts, record.Imports, record.Summaries, record.Asides); err != nil {
		return nil, err
	}
	old, err := readOldRows(file)
	if err != nil {
		return nil, err
	}
	c := &conversion{old: old, blobIDs: map[blobKey][]int64{}}
	err = file.scan(blobs, "id, kind, digest", smallRows, func(columns []any) error {
		digest, _ := wire.Parse[wire.Digest](fmt.Sprint(columns[2])) // a check names the row by its seal
		key := blobKey{pieceKinds[fmt.Sprint(columns[1])], digest}
		c.blobIDs[key] = append(c.blobIDs[key], idOf(columns))
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.rows, err = scratch()
	if err != nil {
		return nil, err
	}
	if err := c.rows.run(ctx, format2.whole()...); err != nil {
		return nil, err
	}
	err = old.convert(h.newWriter(ctx, c.rows))
	old.imports, old.summaries, old.items = nil, nil, nil
	return c, err
}

// refuseIfUpgraded keeps a table that an upgrade has dropped from passing for damage.
func (r *oldReader) refuseIfUpgraded() error {
	if len(r.file.Damage()) == 0 {
		return nil
	}
	now, err := r.home.identify(r.ctx, r.file.session)
	if now == format2 {
		return fmt.Errorf("the archive %s was upgraded while it was being read; try again", r.home.path)
	}
	return r.explain(err)
}

func (r *oldReader) Pieces(kind record.PieceKind, digest wire.Digest) (pieces []*record.Piece, err error) {
	for _, id := range r.blobIDs[blobKey{kind, digest}] {
		columns, err := r.file.byID(blobs, id)
		if err != nil {
			return nil, r.explain(err)
		}
		if columns == nil {
			return pieces, r.refuseIfUpgraded()
		}
		if piece := r.file.pieceOf(columns); piece != nil {
			pieces = append(pieces, piece)
		}
	}
	return pieces, nil
}

func (r *oldReader) Snapshots(hexPrefix string) ([]wire.Digest, error) {
	ids, err := r.reader.Snapshots(hexPrefix)
	for key := range r.blobIDs {
		if key.kind == record.ManifestPiece && len(ids) < 2 {
			ids = record.Starting(hexPrefix, append(ids, key.digest))
		}
	}
	return ids, err
}

func (r *oldReader) Each(table record.Table, each func(record.Row) error) error {
	if table != record.Pieces {
		return r.reader.Each(table, each)
	}
	err := r.file.scan(blobs, "*", largeRows, func(columns []any) error {
		piece := r.file.pieceOf(columns)
		if piece == nil {
			return nil
		}
		return each(piece)
	})
	if err != nil {
		return r.explain(err)
	}
	return r.refuseIfUpgraded()
}

func (r *oldReader) Asides() []*record.Aside { return slices.Clone(r.old.asides) }

func (r *oldReader) Damage() wire.Faults { return r.file.Damage() }

func (r *oldReader) Inspect(depth record.Depth) (record.Inspection, error) {
	faults, _, err := r.home.inspect(r.ctx, r.file.session, format1, depth)
	return record.Inspection{Faults: faults}, r.explain(err)
}
