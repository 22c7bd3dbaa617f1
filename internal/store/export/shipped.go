package export

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"iter"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/spool"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Order is what to export for a shipment.
type Order struct {
	Key     crypto.Signer
	Binding wire.Binding // of the shipment
	// At dates the snapshot, unless the agreement has a later row.
	At              wire.Time
	ReferenceCrypto bool
	// SpoolFolder takes what does not fit in memory.
	SpoolFolder string
}

// Shipped is a verified snapshot, with what was read of its members.
type Shipped struct {
	Facts *claims.Facts
	// Members is for the caller to close.
	Members *spool.Spool
	Clash   *rules.Clash
}

// ErrOtherService is the error of an agreement that the shipment's service did not make.
var ErrOtherService = errors.New("the agreement is of another origin or service")

// Refusal is an error that is one agreement's own, and says nothing of the others.
type Refusal struct {
	Err error
	// Table holds the row at fault, and Sequence is that row's. Either may be empty.
	Table, Sequence string
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

var errFutureRow = errors.New("an archive would refuse the snapshot")

// Ship signs and verifies one agreement's snapshot. If earlier is not nil, the rows which that has are not read again.
func (r *Reading) Ship(ctx context.Context, id string, order Order, earlier *verifier.State) (*Shipped, error) {
	s, err := r.snapshot(id, order.At, Options{ReferenceCrypto: order.ReferenceCrypto})
	if s.Receipt != nil && !s.Receipt.Binding.SameService(order.Binding) {
		return nil, ErrOtherService
	}
	if err == nil && wire.InFuture(s.At.Std()) {
		err = fmt.Errorf("it has a row of %s, which is in the future, so %w", s.At, errFutureRow)
	}
	if err != nil {
		return nil, s.refusalOf(err)
	}
	if earlier != nil {
		// Whatever goes wrong, a whole reading says it best.
		if shipped, err := s.ship(ctx, order, earlier); err == nil {
			return shipped, nil
		}
	}
	shipped, err := s.ship(ctx, order, nil)
	return shipped, s.refusalOf(err)
}

func (s *Snapshot) ship(ctx context.Context, order Order, state *verifier.State) (_ *Shipped, err error) {
	var earlier *earlier
	if state != nil {
		if earlier, err = s.goOnFrom(state); err != nil {
			return nil, err
		}
	}
	s.Clash = nil
	p, err := s.sign(ctx, order.Key, earlier)
	if err != nil {
		return nil, err
	}
	pull, stop := iter.Pull2(p.files)
	defer stop()
	members := spool.New(&source{pull: pull}, order.SpoolFolder)
	facts, err := p.verify(ctx, nil, verifier.Resume(members, func(*wire.Manifest) *verifier.State { return state }))
	if err != nil {
		members.Close()
		return nil, err
	}
	return &Shipped{facts, members, s.Clash}, nil
}

// refusalOf returns a [Refusal] if an error is the agreement's own, and otherwise the error.
func (s *Snapshot) refusalOf(err error) error {
	failed, isRead := errors.AsType[*tables.ReadError](err)
	faults, isFault := errors.AsType[wire.Faults](err)
	if !(isRead && failed.Misfit || isFault || errors.Is(err, errCannotSign) || errors.Is(err, errFutureRow)) {
		return err
	}
	refusal := &Refusal{Err: s.exporter.explain(err)}
	switch {
	case isRead:
		refusal.Table = failed.Table
	case isFault:
		refusal.Table, refusal.Sequence = s.rowOf(faults[0])
	}
	return refusal
}

// rowOf finds the row that a fault is in.
func (s *Snapshot) rowOf(fault wire.Fault) (table, sequence string) {
	switch place := wire.PlaceOf(fault.Member); {
	case fault.Member == "" || fault.Member == wire.ManifestPath:
		return "", ""
	case fault.Member == wire.PartiesPath:
		return "parties", ""
	case fault.Member == wire.PolicyPath || fault.Member == wire.TermsPath || place.Section == wire.AuthoritySection:
		return "documents", ""
	case place.Section == wire.Assets:
		return "assets", ""
	case !place.Section.IsLog():
		return "agreements", ""
	case fault.Line == 0:
		return tables.TableOf(place.Section), ""
	default:
		// Without its sequence, the row is still named by its line.
		sequence, _ = s.reader.SequenceAt(place.Section, s.row.ID, (place.Number-1)*wire.SegmentLines+fault.Line-1)
		return tables.TableOf(place.Section), sequence
	}
}
