package sqlite

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// conversion is a file in format 1 as rows of format 3, in memory. The blobs stay
// in the file. It uses none of the file's indexes.
type conversion struct {
	header     []byte // changes with every write
	rows       *session
	old        *oldRows
	oldBlobIDs map[storage.BlobKey][]int64
}

// oldReader is a [storage.Reader] of format 1.
type oldReader struct {
	*reader // of the conversion
	*conversion
	file *scanner
}

func (h *Backend) readFormat1(ctx context.Context, options storage.ReadOptions) (storage.Reader, error) {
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
	file.lastIDs, file.tombstone = old.lastIDs, old.tombstone
	file.unsound, file.failures = maps.Clone(old.unsound), maps.Clone(old.failures)
	r := &oldReader{reader: newReader(ctx, h.converted.rows), conversion: h.converted, file: file}
	r.refusal = h.refusal
	return r, r.refuseIfUpgraded()
}

func (h *Backend) convert(ctx context.Context) (*conversion, error) {
	file := newScanner(ctx, h.shared)
	if err := file.stopAtPresent(oldBlobs, conflicts, storage.Imports, storage.Summaries, storage.Tombstones); err != nil {
		return nil, err
	}
	old, err := readOldRows(file)
	if err != nil {
		return nil, err
	}
	c := &conversion{old: old, oldBlobIDs: map[storage.BlobKey][]int64{}}
	err = file.scan(oldBlobs, "id, kind, digest", smallRows, func(columns []any) error {
		digest, _ := wire.Parse[wire.Digest](fmt.Sprint(columns[2])) // a check names the row by its checksum
		key := blobKinds[fmt.Sprint(columns[1])].Key(digest)
		c.oldBlobIDs[key] = append(c.oldBlobIDs[key], idOf(columns))
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.rows, err = scratch()
	if err != nil {
		return nil, err
	}
	if err := c.rows.run(ctx, format3.whole()...); err != nil {
		return nil, err
	}
	err = old.convert(newWriter(ctx, c.rows))
	old.imports, old.summaries, old.items = nil, nil, nil
	return c, err
}

// refuseIfUpgraded keeps a table that an upgrade has dropped from passing for damage.
func (r *oldReader) refuseIfUpgraded() error {
	if len(r.file.Damage()) == 0 {
		return nil
	}
	now, err := identify(r.ctx, r.file.session)
	if now == format2 || now == format3 {
		return fmt.Errorf("the archive %s was upgraded while it was being read; try again", r.file.session.name)
	}
	return r.explain(err)
}

func (r *oldReader) Blobs(kind storage.BlobKind, digest wire.Digest) (blobs []*storage.Blob, err error) {
	for _, id := range r.oldBlobIDs[kind.Key(digest)] {
		columns, err := r.file.byID(oldBlobs, id)
		if err != nil {
			return nil, r.explain(err)
		}
		if columns == nil {
			return blobs, r.refuseIfUpgraded()
		}
		if blob := r.file.blobOf(columns); blob != nil {
			blobs = append(blobs, blob)
		}
	}
	return blobs, nil
}

func (r *oldReader) Snapshots(hexPrefix string) ([]wire.Digest, error) {
	ids, err := r.reader.Snapshots(hexPrefix)
	for key := range r.oldBlobIDs {
		if key.Kind == storage.ManifestBlob && len(ids) < 2 {
			ids = storage.Starting(hexPrefix, append(ids, key.Digest))
		}
	}
	return ids, err
}

func (r *oldReader) Each(table storage.Table, each func(storage.Row) error) error {
	if table != storage.Blobs {
		return r.reader.Each(table, each)
	}
	err := r.file.scan(oldBlobs, "*", largeRows, func(columns []any) error {
		blob := r.file.blobOf(columns)
		if blob == nil {
			return nil
		}
		return each(blob)
	})
	if err != nil {
		return r.explain(err)
	}
	return r.refuseIfUpgraded()
}

func (r *oldReader) Tombstones() []*storage.Tombstone { return slices.Clone(r.old.tombstones) }

func (r *oldReader) Damage() wire.Faults { return r.file.Damage() }

func (r *oldReader) Inspect(depth storage.Depth) (storage.Inspection, error) {
	faults, _, err := inspect(r.ctx, r.file.session, r.refusal, format1, depth)
	return storage.Inspection{Faults: faults}, r.explain(err)
}
