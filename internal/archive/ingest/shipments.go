package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// queued is a shipment whose first entry has been read.
type queued struct {
	place     int
	incoming  types.Incoming
	statement *wire.Signed[wire.Shipment]
	// src and reader are nil while it is closed.
	src    verify.Source
	reader *shipment.Reader
}

func (q *queued) open() (err error) {
	if q.reader != nil {
		return nil
	}
	if q.src, _, err = q.incoming.Open(); err != nil {
		q.src = nil
		return err
	}
	if q.reader, err = shipment.Open(q.src); err != nil {
		q.close()
		return err
	}
	q.statement = q.reader.Statement
	return nil
}

func (q *queued) close() {
	closeSource(q.src)
	q.src, q.reader = nil, nil
}

func bySequence(a, b *queued) int {
	return cmp.Or(cmp.Compare(a.statement.Body.Sequence, b.statement.Body.Sequence),
		cmp.Compare(a.statement.Body.ShippedAt, b.statement.Body.ShippedAt))
}

// Shipments imports shipments, by sequence.
func (m *Import) Shipments(ctx context.Context, incoming []types.Incoming, results types.ShipmentResults) error {
	if err := m.start(ctx); err != nil {
		return err
	}
	m.Options.Verify.Stamps = nil
	m.Options.Verify.Batch = cmp.Or(m.Options.Verify.Batch, verify.NewBatch())
	defer m.discard()
	var queue []*queued
	for place, one := range incoming {
		q := &queued{place: place, incoming: one}
		defer q.close()
		if err := q.open(); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			if err := results.Shipment(place, nil, err); err != nil {
				return err
			}
			continue
		}
		if one.Size > 0 { // a file can be opened again, and there may be thousands
			q.close()
		}
		queue = append(queue, q)
	}
	slices.SortStableFunc(queue, bySequence)
	held := &holdings{backend: m.Writer.Backend, known: m.known}
	for _, q := range queue {
		run := &unpacking{Import: m, held: held, queued: q, results: results}
		failure, err := run.run(ctx)
		q.close()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := results.Shipment(q.place, run.result, failure); err != nil {
			return err
		}
	}
	return nil
}

// holdings is what the archive held when it was last read. Both are nil while there is no archive.
type holdings struct {
	backend storage.Backend
	known   *cases.Book
	rows    storage.Reader
	index   *shipments.Index
	isFresh bool
}

// refresh reads the archive again, if it has been written to.
func (h *holdings) refresh(ctx context.Context) error {
	if h.isFresh {
		return nil
	}
	rows, err := h.backend.Read(ctx, storage.ReadOptions{})
	if errors.Is(err, storage.ErrAbsent) {
		return nil
	}
	if err != nil {
		return err
	}
	h.rows = rows
	h.index, err = shipments.Read(rows, h.known)
	h.isFresh = err == nil
	return err
}

// recorded returns nil if the archive has no record of a shipment.
func (h *holdings) recorded(id wire.Digest) *shipments.Recorded {
	if h.index == nil {
		return nil
	}
	return h.index.Find(id)
}

// stillUnexported returns those that a statement left unexported, and of which nothing has come since.
func (h *holdings) stillUnexported(statement *wire.Shipment) ([]string, error) {
	outstanding := []string{}
	for _, id := range statement.Unexported {
		newest, err := history.NewestOf(h.rows, storage.AgreementOf(statement.Binding, id))
		if err != nil {
			return nil, err
		}
		if newest == nil || newest.SnapshotAt < statement.ShippedAt {
			outstanding = append(outstanding, string(id))
		}
	}
	return outstanding, nil
}
