package backend_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// rig is a backend under test.
type rig struct {
	storage.Backend
	t    *testing.T
	ctx  context.Context
	name string
}

func eachBackend(t *testing.T, test func(*rig)) {
	t.Parallel()
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) { test(open(t, place(t))) })
}

func open(t *testing.T, name string) *rig {
	r := &rig{Backend: must(backend.OpenOrCreate(t.Context(), name)), t: t, ctx: t.Context(), name: name}
	t.Cleanup(func() { check(r.Close()) })
	return r
}

// another opens the same archive a second time.
func (r *rig) another() *rig { return open(r.t, r.name) }

func (r *rig) read() storage.Reader { return must(r.Read(r.ctx, storage.ReadOptions{})) }

func (r *rig) write(change func(storage.Writer)) {
	check(r.Write(r.ctx, storage.WriteOptions{}, func(w storage.Writer) error {
		change(w)
		return nil
	}))
}

// eachReader looks at the archive in each way that there is to read it, and requires it to be undamaged.
func (r *rig) eachReader(look func(storage.Reader)) {
	inspect := func(how string, rows storage.Reader) {
		r.t.Log("read", how)
		look(rows)
		inspection := must(rows.Inspect(storage.Thorough))
		r.equal("the inspection", []any{len(inspection.Faults), inspection.WritesLost}, []any{0, false})
		r.equal("the damage", rows.Damage(), nil)
	}
	inspect("by the backend that wrote", r.read())
	check(r.Close())
	reopened := must(backend.Open(r.ctx, r.name))
	inspect("after reopening", must(reopened.Read(r.ctx, storage.ReadOptions{})))
	inspect("for a check", must(reopened.Read(r.ctx, storage.ReadOptions{Checking: true})))
	check(reopened.Close())
	r.Backend = must(backend.OpenOrCreate(r.ctx, r.name))
}

// writeAndRead looks at a change from within its transaction, and then with each reader.
func (r *rig) writeAndRead(change func(storage.Writer), look func(storage.Reader)) {
	r.write(func(w storage.Writer) {
		change(w)
		r.t.Log("read within the write")
		look(w)
	})
	r.eachReader(look)
}

// equal takes a want of nil for any nil value or empty slice.
func (r *rig) equal(what string, got, want any) {
	r.t.Helper()
	value := reflect.ValueOf(got)
	isNone := !value.IsValid() || value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0
	if !reflect.DeepEqual(got, want) && !(want == nil && isNone) {
		r.t.Errorf("%s:\n got %.900s\nwant %.900s", what, must(json.Marshal(got)), must(json.Marshal(want)))
	}
}

// wantChain requires exactly these entries, as one chain with ids from 1, and a manifest for each.
func (r *rig) wantChain(rows storage.Reader, entries []storage.Entry) {
	r.t.Helper()
	r.equal("the entries", append([]storage.Entry(nil), must(rows.Entries(1, 1000))...), entries)
	var end storage.Link
	manifests := every[storage.Blob](rows)
	r.equal("the number of manifests", len(manifests), len(entries))
	for i, entry := range entries[:min(len(entries), len(manifests))] {
		end = end.Next(entry.Snapshot)
		r.equal("a link", entry.Link, end)
		r.equal("its ids", []int64{entry.Import.ID, entry.Summary.ID}, []int64{end.Number, end.Number})
		r.equal("its manifest", manifests[i], manifestOf(end))
	}
	last, whole, err := storage.End(rows)
	r.equal("the end", []any{last, whole, err}, []any{end, true, nil})
	for _, table := range []storage.Table{storage.Imports, storage.Summaries} {
		r.equal("the last id of "+string(table), must(rows.LastID(table)), end.Number)
	}
	if isCommitted(rows) {
		r.equal("the last id of the blobs", must(rows.LastID(storage.Blobs)), end.Number)
	}
}

// isCommitted is false within a write. A bucket indexes new blobs only as it commits, so until then
// LastID and LastStampBlob leave them out, and Each gives them last.
func isCommitted(rows storage.Reader) bool {
	_, writing := rows.(storage.Writer)
	return !writing
}

func every[T any, P interface {
	*T
	storage.Row
}](rows storage.Reader) (all []P) {
	check(storage.Each(rows, func(row P) error {
		all = append(all, row)
		return nil
	}))
	return all
}

func digest(text string) wire.Digest { return wire.DigestOf([]byte(text)) }

var one, two = agreementRow("one", "first offer"), agreementRow("two", "second offer")

func agreementRow(id, offer string) *storage.AgreementRow {
	return storage.AgreementRow{
		Agreement: storage.Agreement{Origin: "https://news.example", ServiceID: "agreements", AgreementID: id},
		Offer:     digest(offer), Profile: "storage-free", PrincipalID: "urn:org:acme", UseExpiresAt: 99,
	}.Keyed()
}

func manifestOf(link storage.Link) *storage.Blob {
	return &storage.Blob{
		ID: link.Number, Kind: storage.ManifestBlob, Digest: link.Snapshot,
		Frame: fmt.Append(nil, "manifest ", link.Number), Envelope: "header..signature",
	}
}

// appendSnapshot adds the rows of a made-up snapshot to the end of the chain.
func appendSnapshot(w storage.Writer, agreement *storage.AgreementRow, at wire.Time) storage.Entry {
	last, err := w.Last()
	check(err)
	link := last.Next(digest(fmt.Sprint("snapshot ", last.Number+1)))
	manifest := manifestOf(link)
	manifest.ID = 0
	check(w.Append(manifest))
	if must(w.AgreementRow(agreement.ID)) == nil {
		check(w.Append(agreement))
	}
	entry := storage.Entry{Link: link, Import: storage.NewImport(link), Summary: &storage.Summary{
		Link:          link,
		Header:        storage.Header{AgreementRow: agreement.ID, SnapshotAt: at, Records: 3, Reports: 2},
		Figures:       storage.Figures{State: "active", Copies: 1, ByteSeconds: "18446744073709551616"},
		Format2Fields: storage.Format2Fields{TrustInputs: storage.Optional(digest("keys")), Dates: []byte{0, 1}},
		LastDetail:    must(w.LastID(storage.Details)),
	}}
	check(errors.Join(w.Append(entry.Import), w.Append(entry.Summary)))
	return entry
}
