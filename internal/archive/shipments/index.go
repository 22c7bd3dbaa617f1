package shipments

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// HintLost is the way out of damage to a shipment's record.
const HintLost = "import that shipment again with --repair; without it, `archive copy` takes all the rest"

// Recorded is a shipment that an archive has recorded.
type Recorded struct {
	*wire.Signed[wire.Shipment]
	Row *storage.Shipment
	// Missing is the latest sequence that its chain lacks, or 0 if the chain is unbroken.
	Missing wire.Int
	// Refusal says why today's trust file does not accept it.
	Refusal wire.Faults

	notes map[noteKey]bool
	// isAhead says that the archive has fewer snapshots than when it recorded this.
	isAhead bool
	// chain has the shipments from sequence 1 to this one, if it is unbroken.
	chain []*Recorded
	// authority is the revision that it cites, once it is accepted.
	authority *wire.Revision
}

// noteKey has the mask of an agreement's id, so that a note fits its list whichever of them was masked.
type noteKey struct {
	snapshot          wire.Digest
	agreementID, note string
}

func keyOf(snapshot wire.Digest, agreementID, note string) noteKey {
	return noteKey{snapshot, storage.Mask(agreementID), note}
}

// Service names one. A chain belongs to a service.
type Service struct{ Origin, ServiceID string }

// Service returns whose shipment it is.
func (r *Recorded) Service() Service { return serviceOf(r.Body.Binding) }

func serviceOf(binding wire.Binding) Service {
	return Service{string(binding.Origin), string(binding.ServiceID)}
}

// IsWhole reports whether none of its notes is lost.
func (r *Recorded) IsWhole() bool { return int64(len(r.notes)) >= r.Row.Notes }

// HasLacked reports whether the archive lacked one of its snapshots when it was recorded.
func (r *Recorded) HasLacked() bool {
	for key := range r.notes {
		if key.note == storage.WasLacking {
			return true
		}
	}
	return false
}

// Index is all that an archive has recorded of shipments, but for their lists. It is safe for concurrent use.
type Index struct {
	// All has the newest first.
	All []*Recorded
	// Damage names the records that are lost. Any of them may have cast a doubt.
	Damage wire.Faults

	rows   storage.Reader
	known  *cases.Book
	byID   map[wire.Digest]*Recorded
	newest map[Service]*Recorded
	atRest map[wire.Digest][]*Recorded // by snapshot: the shipments that brought it
	owed   map[storage.Agreement][]debt
}

// Read reads the records, and takes none for accepted until [Index.Judge] is called.
func Read(rows storage.Reader, known *cases.Book) (*Index, error) {
	x := &Index{
		rows: rows, known: known, byID: map[wire.Digest]*Recorded{}, atRest: map[wire.Digest][]*Recorded{},
		owed: map[storage.Agreement][]debt{}, newest: map[Service]*Recorded{},
	}
	err := storage.Each(rows, func(row *storage.Shipment) error {
		if statement, err := wire.ParseSigned[wire.Shipment](row.Statement); err == nil && statement.Digest == row.Digest {
			x.byID[row.Digest] = &Recorded{Signed: statement, Row: row, notes: map[noteKey]bool{}}
		} else {
			x.lose(row.Digest)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	x.All = slices.SortedFunc(maps.Values(x.byID), newestFirst)
	for _, r := range slices.Backward(x.All) {
		x.newest[r.Service()] = r
	}
	x.linkChains()
	if err := x.readNotes(); err != nil {
		return nil, err
	}
	if err := x.unmask(); err != nil {
		return nil, err
	}
	return x, x.compareWithLedger()
}

// compareWithLedger notes the records that are lost, and those whose newest snapshots are.
func (x *Index) compareWithLedger() error {
	postings, err := x.rows.Postings(storage.ShipmentPosting, nil)
	if err != nil || len(postings) == 0 {
		return err
	}
	last, err := x.rows.Last()
	for _, posting := range postings {
		switch r := x.byID[posting.Digest]; {
		case r == nil:
			x.lose(posting.Digest)
		case posting.Imports > last.Number && !r.isAhead:
			r.isAhead = true
			const message = "the archive had %d snapshots when it recorded shipment %s, and now has %d"
			fault := storage.Damage("import that shipment again", message, posting.Imports, r.Digest, last.Number)
			x.Damage = storage.Capped(x.Damage, fault)
		}
	}
	return err
}

func newestFirst(a, b *Recorded) int {
	return cmp.Or(cmp.Compare(b.Body.ShippedAt, a.Body.ShippedAt), cmp.Compare(b.Body.Sequence, a.Body.Sequence),
		slices.Compare(b.Digest[:], a.Digest[:]))
}

// Lost is the fault of a shipment's record that cannot be read back.
func Lost(id wire.Digest) wire.Faults {
	return storage.Damage(HintLost, "the record of shipment %s is missing or changed", id)
}

func (x *Index) lose(id wire.Digest) {
	if fault := Lost(id); !slices.Contains(x.Damage, fault[0]) {
		x.Damage = storage.Capped(x.Damage, fault)
	}
}

// Find returns nil if the shipment is not recorded.
func (x *Index) Find(id wire.Digest) *Recorded { return x.byID[id] }

func (x *Index) linkChains() {
	bySequence := slices.SortedFunc(slices.Values(x.All), func(a, b *Recorded) int {
		return cmp.Compare(a.Body.Sequence, b.Body.Sequence)
	})
	isExtended := map[*Recorded]bool{}
	for _, r := range bySequence {
		before := x.before(r.Body)
		r.Missing = x.MissingBefore(r.Body)
		switch {
		case r.Missing > 0:
		case before == nil:
			r.chain = []*Recorded{r}
		case isExtended[before]:
			r.chain = append(slices.Clip(before.chain), r)
		default: // a chain's shipments share one array
			r.chain, isExtended[before] = append(before.chain, r), true
		}
	}
}

// before returns the recorded shipment that a statement follows, or nil.
func (x *Index) before(statement *wire.Shipment) *Recorded {
	if statement.PreviousDigest == nil {
		return nil
	}
	before := x.byID[*statement.PreviousDigest]
	if before == nil || before.Service() != serviceOf(statement.Binding) || before.Body.Sequence != statement.Sequence-1 {
		return nil
	}
	return before
}

// MissingBefore returns the latest sequence that the chain of a statement lacks, or 0.
func (x *Index) MissingBefore(statement *wire.Shipment) wire.Int {
	if before := x.before(statement); before != nil {
		return before.Missing
	}
	return statement.Sequence - 1
}

// BrokenAt returns the time of the shipment after that one, or the zero time.
func (x *Index) BrokenAt(statement *wire.Shipment) time.Time {
	if x.MissingBefore(statement) == 0 {
		return time.Time{}
	}
	for x.before(statement) != nil {
		statement = x.before(statement).Body
	}
	return statement.ShippedAt.Std()
}

func (x *Index) readNotes() error {
	err := storage.Each(x.rows, func(note *storage.Shipped) error {
		r := x.byID[note.Shipment]
		if r == nil {
			x.lose(note.Shipment)
			return nil
		}
		r.notes[keyOf(note.Snapshot, note.AgreementID, note.Note)] = true
		if note.Note == storage.IsAtRest {
			x.atRest[note.Snapshot] = append(x.atRest[note.Snapshot], r)
		} else if note.AgreementID != "" {
			x.owe(r, wire.ID(note.AgreementID), &note.Snapshot)
		}
		return nil
	})
	for _, r := range x.All {
		if !r.IsWhole() {
			x.lose(r.Digest)
		}
		for _, id := range r.Body.Unexported {
			x.owe(r, id, nil)
		}
	}
	return err
}

// Judge applies today's trust file to every statement.
func (x *Index) Judge(files *blobs.Store, anchors *rules.Anchors) error {
	for _, r := range x.All {
		var document []byte
		isPinned := slices.ContainsFunc(anchors.Origins[r.Body.Binding.Origin].Revisions, func(pinned *wire.Revision) bool {
			return pinned.Digest == r.Body.AuthorityDigest
		})
		if !isPinned {
			var err error
			if document, _, err = files.Get(storage.FileBlob, r.Body.AuthorityDigest); err != nil {
				return err
			}
		}
		r.authority, r.Refusal = verifier.CheckStatement(r.Signed, document, anchors)
	}
	x.keepBreaks()
	return nil
}

// keepBreaks has a broken chain go on counting if every later shipment is refused. Otherwise
// a thief could end the doubt with a new chain.
func (x *Index) keepBreaks() {
	isSettled := map[Service]bool{}
	for _, r := range x.All {
		service := r.Service()
		if isSettled[service] {
			continue
		}
		if r.Missing > 0 {
			x.newest[service] = r
		}
		isSettled[service] = r.Missing > 0 || r.authority != nil
	}
}

// HasAll reports whether the archive has every snapshot of a recorded shipment, but for discarded ones.
func (x *Index) HasAll(r *Recorded) (bool, error) {
	for key := range r.notes {
		of := storage.AgreementOf(r.Body.Binding, wire.ID(key.agreementID))
		if key.note != storage.WasLacking || x.known.IsDiscarded(of) {
			continue
		}
		if entry, err := x.rows.Entry(key.snapshot); err != nil || !entry.Exists() {
			return false, err
		}
	}
	return r.IsWhole() && !r.isAhead, nil
}
