package buckethome

import (
	"maps"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/archive/internal/sqlhome"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// writer is a [record.Writer]: the draft of one entry and its packs. Small rows go
// straight into a transaction of the index. Pieces wait until their places are known.
type writer struct {
	*reader
	index   sqlhome.IndexWriter
	outcome record.Outcome
	rows    rowFrame

	spill   spill
	waiting []*waitingPiece
	byName  map[pieceName][]*waitingPiece
	// owned counts the waiting pieces whose agreement is known.
	owned int
}

type pieceName struct {
	kind   record.PieceKind
	digest wire.Digest
}

type waitingPiece struct {
	head     record.Piece // without frame and envelope
	spilled  span
	replaced bool
	address
}

func (w *writer) Outcome() record.Outcome { return w.outcome }

func (w *writer) isEmpty() bool { return w.rows.isEmpty() && len(w.waiting) == 0 }

func (w *writer) Append(row record.Row) error {
	if row.Table() != record.Subjects {
		if err := w.index.GiveID(row); err != nil {
			return err
		}
	}
	if piece, ok := row.(*record.Piece); ok && isPacked(piece.Kind) {
		return w.appendPiece(piece)
	}
	if summary, ok := row.(*record.Summary); ok {
		if err := w.own(summary); err != nil {
			return err
		}
	}
	if err := w.index.Insert(row); err != nil {
		return err
	}
	return w.rows.add(row)
}

func (w *writer) appendPiece(piece *record.Piece) (err error) {
	waiting := &waitingPiece{head: *piece}
	waiting.head.Frame, waiting.head.Envelope = nil, ""
	waiting.spilled, err = w.spill.add(encodePiece(*piece))
	name := pieceName{piece.Kind, piece.Digest}
	w.waiting = append(w.waiting, waiting)
	w.byName[name] = append(w.byName[name], waiting)
	return err
}

// own gives a snapshot's agreement the files and the manifest that came just before
// its summary. A wrong guess, after a repair, only costs a reader a request.
func (w *writer) own(summary *record.Summary) error {
	subject, err := w.Subject(summary.Subject)
	if subject == nil {
		return err
	}
	for _, piece := range w.waiting[w.owned:] {
		if piece.head.Kind != record.StampPiece {
			piece.agreement = subject.AgreementHash
		}
	}
	w.owned = len(w.waiting)
	return nil
}

// withWaiting appends those of some waiting pieces that still count.
func (w *writer) withWaiting(pieces []*record.Piece, waiting []*waitingPiece) ([]*record.Piece, error) {
	for _, one := range waiting {
		if one.replaced {
			continue
		}
		data, err := w.spill.read(one.spilled)
		if err != nil {
			return nil, err
		}
		if piece := decodePiece(&one.head, data); piece != nil {
			pieces = append(pieces, piece)
		}
	}
	return pieces, nil
}

func (w *writer) Pieces(kind record.PieceKind, digest wire.Digest) ([]*record.Piece, error) {
	stored, err := w.reader.Pieces(kind, digest)
	if err != nil {
		return nil, err
	}
	return w.withWaiting(stored, w.byName[pieceName{kind, digest}])
}

func (w *writer) Heads(kind record.PieceKind, digest wire.Digest) ([]*record.Piece, error) {
	stored, err := w.reader.Heads(kind, digest)
	if err != nil {
		return nil, err
	}
	return w.withWaiting(stored, w.byName[pieceName{kind, digest}])
}

func (w *writer) Each(table record.Table, each func(record.Row) error) error {
	if err := w.reader.Each(table, each); err != nil || table != record.Pieces {
		return err
	}
	for one := range slices.Chunk(w.waiting, 1) {
		pieces, err := w.withWaiting(nil, one)
		if err == nil && len(pieces) > 0 {
			err = each(pieces[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) Replace(row record.Row) error {
	piece, isPiece := row.(*record.Piece)
	if !isPiece {
		return w.replaceInIndex(row)
	}
	for _, waiting := range w.byName[pieceName{piece.Kind, piece.Digest}] {
		waiting.replaced = waiting.replaced || waiting.head.ID == piece.ID
	}
	stubs, err := w.index.Pieces(piece.Kind, piece.Digest)
	for _, stub := range stubs {
		if stub.ID == piece.ID {
			return w.replaceInIndex(stub)
		}
	}
	return err
}

func (w *writer) replaceInIndex(row record.Row) error {
	if err := w.index.Replace(row); err != nil {
		return err
	}
	asides := w.index.Asides()
	return w.rows.add(asides[len(asides)-1])
}

// Mend has only pieces to set aside, since a log that is damaged takes no write.
func (w *writer) Mend() error {
	if err := w.readDoubtfulPacks(); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(w.unsound)) {
		aside := &record.Aside{Place: record.Place{Table: packedPieces, ID: id}, Reason: record.WasDamaged, At: wire.TimeOf(time.Now())}
		if err := w.Append(aside); err != nil {
			return err
		}
		w.excused[id] = true
		w.outcome.Mended = true
	}
	clear(w.unsound)
	clear(w.losses)
	return nil
}
