package shipment

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
)

const (
	// maxBaseBytes leaves room to name an entry that is no digest as such.
	maxBaseBytes = 1 << 10
	// readAhead is how much of a snapshot is held, so that it can be verified beside others.
	readAhead = 4 << 20
	// maxUnlisted bounds the bytes that nothing signed accounts for.
	maxUnlisted = 256 << 20
)

// Reader reads a shipment once, in order.
type Reader struct {
	Statement *wire.Signed[wire.Shipment]
	// Authority is the revision that the statement cites, once it is authorized.
	Authority *wire.Revision
	// Faults are those of the shipment itself, as far as it has been read. They stop no snapshot.
	Faults wire.Faults

	src verifier.Source
	// next is the entry that src stands at, or nil. stop is why there are no more.
	next *header
	stop error

	folder     string // of the last snapshot
	number     int    // that it had
	tally      Tally
	agreements map[wire.ID]bool
	// listed is how much of the current snapshot may be passed over. unlisted counts all else that is.
	listed, unlisted int64
}

type header struct {
	name string
	size int64
}

// Open reads the first entry, and checks only its shape.
func Open(src verifier.Source) (*Reader, error) {
	r := &Reader{src: src, agreements: map[wire.ID]bool{}}
	first := r.peek()
	switch {
	case r.stop == io.EOF:
		return nil, wire.Faultf(wire.BadContainer, "the shipment holds no file")
	case first == nil:
		return nil, r.stop
	case first.name == wire.ManifestPath:
		return nil, wire.WithHint("give it a name that ends in .odexa.tar.zst",
			wire.Faultf(wire.BadContainer, "the file is a bundle, and not a shipment"))
	case first.name != wire.ShipmentPath:
		return nil, wire.WithHint(hintAgain, wire.Faultf(wire.BadContainer, "the first entry is %s, not %s",
			wire.Quote(first.name), wire.ShipmentPath))
	}
	token, err := r.take(wire.MaxManifestBytes)
	if err != nil {
		return nil, err
	}
	if r.Statement, err = wire.ParseSigned[wire.Shipment](string(token)); err != nil {
		return nil, r.explain(wire.At(wire.ShipmentPath, 0, wire.Malformed(wire.KindShipment, err)))
	}
	return r, nil
}

// peek returns the next entry without taking it, or nil if there is none to be had.
func (r *Reader) peek() *header {
	if r.next == nil && r.stop == nil {
		name, size, err := r.src.Next()
		if r.stop = err; err == nil {
			r.next = &header{name, size}
		}
	}
	return r.next
}

// take reads the entry that peek returned. One over the limit ends the reading.
func (r *Reader) take(limit int64) ([]byte, error) {
	entry := r.next
	r.next = nil
	if faults := verifier.CheckLimit(entry.name, "this entry", entry.size, limit); len(faults) > 0 {
		r.stop = faults
		return nil, faults
	}
	data := make([]byte, entry.size)
	if _, err := io.ReadFull(r.src, data); err != nil {
		r.stop = err
		return nil, err
	}
	return data, nil
}

// stream hands over the entry that peek returned. No member is as large as some, so those will be passed over.
func (r *Reader) stream() io.Reader {
	size := r.next.size
	r.next = nil
	if size > wire.MaxSegmentBytes {
		r.passOver(min(size, wire.MaxBundleBytes))
	}
	return r.src
}

// skip passes over the entry that peek returned.
func (r *Reader) skip() {
	const headerBytes = 512
	size := min(r.next.size, wire.MaxBundleBytes)
	listed := min(size, r.listed)
	r.listed -= listed
	r.next = nil
	r.passOver(headerBytes + size - listed)
}

// passOver counts bytes that nothing signed accounts for, and ends the reading after too many.
func (r *Reader) passOver(size int64) {
	r.unlisted += size
	if faults := verifier.CheckLimit("", "entries that nothing signed lists", r.unlisted, maxUnlisted); len(faults) > 0 {
		r.next, r.stop = nil, faults
	}
}

// explain takes the faults of a statement, and puts before them any damage close by, which may be their cause.
func (r *Reader) explain(faults wire.Faults) wire.Faults {
	const closeBy = 1 << 20
	for r.peek() != nil && r.unlisted+r.next.size < closeBy {
		r.skip()
	}
	damage, _ := errors.AsType[wire.Faults](r.stop)
	return append(damage, faults...)
}

// Authorize reads the authority, and judges the statement. After an error nothing may be taken.
func (r *Reader) Authorize(anchors *rules.Anchors) error {
	var document []byte
	entry := r.peek()
	hasAuthority := entry != nil && strings.HasPrefix(entry.name, wire.AuthoritySection.String()+"/")
	if hasAuthority {
		document, _ = r.take(wire.MaxFileBytes)
	}
	switch {
	case r.stop != nil && r.stop != io.EOF && document == nil:
		return r.stop
	case !hasAuthority:
		r.fail(wire.BadContainer, wire.ShipmentPath, "the authority does not follow this entry")
	}
	var faults wire.Faults
	if r.Authority, faults = verifier.CheckStatement(r.Statement, document, anchors); len(faults) > 0 {
		return r.explain(append(r.Faults, faults...))
	}
	if number := int(r.Authority.Body.Revision); hasAuthority && entry.name != wire.AuthoritySection.Path(number) {
		r.fail(wire.InventoryMismatch, entry.name, "the file holds revision %d", number)
	}
	return nil
}

// ReadAuthority is Authorize for a caller that judges nothing.
func (r *Reader) ReadAuthority() {
	if entry := r.peek(); entry != nil && wire.PlaceOf(entry.name).Section == wire.AuthoritySection {
		document, _ := r.take(wire.MaxFileBytes)
		r.Authority, _ = wire.ParseDoc[wire.Authority](document)
	}
}

func (r *Reader) fail(code wire.Code, member, format string, args ...any) {
	r.note(wire.At(member, 0, wire.WithHint(hintAgain, wire.Faultf(code, format, args...))))
}

func (r *Reader) note(faults wire.Faults) {
	if len(r.Faults) < verifier.MaxFaults {
		r.Faults = append(r.Faults, faults...)
	}
}

// Each calls check for every snapshot, on any core, and then what it returns, in order. It
// completes Faults. Its error is never a fault of the shipment.
func (r *Reader) Each(ctx context.Context, check func(context.Context, *Part) (inOrder func() error)) error {
	err := parallel.Ordered(ctx, readAhead, func(ctx context.Context, queue *parallel.Queue) error {
		for r.peek() != nil && ctx.Err() == nil {
			part := r.nextPart()
			if part == nil {
				continue
			}
			done := make(chan struct{})
			err := queue.Go(part.held, func() func() error {
				defer close(done)
				return check(ctx, part)
			})
			if err != nil {
				return err
			}
			if part.rest == nil {
				continue
			}
			select {
			case <-done:
				r.skipRest(part)
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	damage, isDamaged := errors.AsType[wire.Faults](r.stop)
	switch {
	case err != nil:
		return err
	case isDamaged:
		r.Faults = append(damage, r.Faults...)
	case r.stop != io.EOF:
		return r.stop
	case len(r.Faults) == 0:
		r.Faults = r.tally.Check(r.Statement.Body)
	}
	return nil
}

// inFolder returns the path of the next entry within the current snapshot's folder, if it lies there.
func (r *Reader) inFolder() (path string, ok bool) {
	if r.peek() == nil {
		return "", false
	}
	return strings.CutPrefix(r.next.name, r.folder+"/")
}

func (r *Reader) skipFolder() {
	for _, ok := r.inFolder(); ok; _, ok = r.inFolder() {
		r.skip()
	}
}

// skipRest passes over what was not read of a snapshot. One that the service signed may be of any size.
func (r *Reader) skipRest(part *Part) {
	if _, hasMore := r.inFolder(); hasMore && r.Authority != nil {
		if _, key := r.Authority.Body.Key(part.Manifest.Kid); key != nil && part.Manifest.SignedBy(key.JWK) {
			for _, listed := range part.Manifest.Body.Members {
				r.listed += min(int64(listed.Bytes), wire.MaxSegmentBytes)
			}
		}
	}
	r.skipFolder()
	r.listed = 0
}

// nextPart returns nil for entries that are of no snapshot which can be told.
func (r *Reader) nextPart() *Part {
	folder, _, hasFolder := strings.Cut(r.next.name, "/")
	if want := strconv.Itoa(r.number + 1); folder != want || !hasFolder {
		r.fail(wire.BadContainer, r.next.name, "the entry is misnumbered: the next snapshot's folder is %s", want)
	}
	if !hasFolder {
		r.skip()
		return nil
	}
	r.folder = folder
	if number, err := strconv.Atoi(folder); err == nil {
		r.number = number
	}
	part := &Part{Folder: folder, Line: Line{Base: NoBase}}
	if !r.readManifest(part) {
		const folderWeight = 16 << 10 // so that empty ones end too
		r.passOver(folderWeight)
		r.skipFolder()
		return nil
	}
	r.tally.Add(part.Line)
	if part.Faults = r.checkPart(part); len(part.Faults) > 0 {
		r.skipRest(part)
	} else {
		r.readAhead(part)
	}
	if r.tally.count > r.Statement.Body.Snapshots {
		r.passOver(part.held)
	}
	return part
}

// readManifest reads a snapshot's base and manifest, and reports whether it could.
func (r *Reader) readManifest(part *Part) bool {
	if path, _ := r.inFolder(); path == basePath {
		base, _ := r.take(maxBaseBytes)
		part.Base, part.hasBase = string(base), true
	}
	if path, ok := r.inFolder(); !ok || path != wire.ManifestPath {
		if r.stop == nil || r.stop == io.EOF {
			r.fail(wire.BadContainer, r.folder+"/"+wire.ManifestPath, "the entry is absent, or not in its place")
		}
		return false
	}
	token, err := r.take(wire.MaxManifestBytes)
	if err != nil {
		return false
	}
	if part.Manifest, err = wire.ParseSigned[wire.Manifest](string(token)); err != nil {
		r.note(wire.At(r.folder+"/"+wire.ManifestPath, 0, wire.Malformed(wire.KindManifest, err)))
		r.passOver(int64(len(token)))
		return false
	}
	part.Snapshot, part.held = part.Manifest.Digest, int64(len(token))
	return true
}

// checkPart returns the first fault that a snapshot has by its place in the shipment.
func (r *Reader) checkPart(part *Part) wire.Faults {
	manifest, own := part.Manifest.Body, r.Statement.Body.Binding
	if !manifest.Binding.SameService(own) {
		const message = "the snapshot is of service %q of %s, but the shipment is of service %q of %s"
		return wire.At(wire.ManifestPath, 0, wire.Faultf(wire.RecordMismatch, message,
			manifest.Binding.ServiceID, manifest.Binding.Origin, own.ServiceID, own.Origin))
	}
	part.Agreement = manifest.AgreementID
	if r.agreements[part.Agreement] {
		return wire.At(wire.ManifestPath, 0, wire.Faultf(wire.DuplicateRecord,
			"an earlier snapshot in the shipment is of agreement %q too", part.Agreement))
	}
	r.agreements[part.Agreement] = true
	if !part.hasBase {
		return nil
	}
	base, err := wire.Parse[wire.Digest](part.Base)
	if err != nil {
		return wire.At(basePath, 0, wire.Malformed(basePath, err))
	}
	part.BaseID = &base
	return nil
}

// readAhead reads a snapshot's entries, or leaves the rest of a large one to be read from the stream.
func (r *Reader) readAhead(part *Part) {
	const entryWeight = 512 // so that empty entries fill it too
	for path, ok := r.inFolder(); ok; path, ok = r.inFolder() {
		part.held += entryWeight + min(r.next.size, readAhead)
		if part.held > readAhead {
			part.rest = r
			return
		}
		if data, err := r.take(readAhead); err == nil {
			part.entries = append(part.entries, entry{path, data})
		}
	}
	if r.stop != io.EOF {
		part.cut = r.stop
	}
}
