package service

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

const (
	// maxParsed bounds the memory spent on parsed agreements.
	maxParsed = 4096
	// maxLogBytes leaves a bundle room for its other files, and for maxAssets lines of the longest kind.
	maxLogBytes = 50 << 30
)

// callersAgreement returns one of the caller's agreements. Another client's is not told
// from one that does not exist.
func (s *Service) callersAgreement(c *call, id wire.ID) (*rules.Agreement, error) {
	a, err := s.load(c.ctx, id)
	if errors.Is(err, store.ErrAbsent) || err == nil && !c.who.mayAccess(a) {
		return nil, api.NotFound.Because("this credential has no such agreement")
	}
	if err == nil {
		api.OutcomeOf(c.ctx).Agreement = string(a.ID)
	}
	return a, err
}

func (s *Service) load(ctx context.Context, id wire.ID) (a *rules.Agreement, err error) {
	s.mu.Lock()
	a = s.parsed[id]
	s.mu.Unlock()
	if a != nil {
		return a, nil
	}
	err = s.store.db.Read(ctx, func(tx *store.Tx) error {
		row, err := tx.Agreement(id)
		if err == nil {
			a, err = s.store.parse(row)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.parsed) >= maxParsed {
		clear(s.parsed)
	}
	s.parsed[a.ID] = a
	return a, nil
}

func (st *Store) parse(row store.Agreement) (*rules.Agreement, error) {
	a := &rules.Agreement{Binding: st.tenant.Binding, ID: row.ID}
	var errs [4]error
	a.Offer, errs[0] = wire.ParseDoc[wire.Offer](row.Offer)
	a.Acceptance, errs[1] = wire.ParseSigned[wire.Acceptance](row.Acceptance)
	a.Receipt, errs[2] = wire.ParseSigned[wire.Receipt](row.Receipt)
	if row.Mandate != nil {
		a.Mandate, errs[3] = wire.ParseSigned[wire.Mandate](*row.Mandate)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	a.Profile = st.db.Kind.Profile(&a.Offer.Body)
	return a, nil
}

// summary is all that an operation needs to know of an agreement's logs.
type summary struct {
	Latest     wire.Time    `json:"latest"` // the time of the latest row
	Bytes      wire.Int     `json:"bytes"`
	Payments   wire.Int     `json:"payments"`
	Statuses   wire.Int     `json:"statuses"`
	Admissions wire.Int     `json:"admissions"`
	Reports    wire.Int     `json:"reports"`
	LastIntake *wire.Digest `json:"last_intake"`
	Confirmed  bool         `json:"confirmed"` // by the last payment
	Gateways   []wire.ID    `json:"gateways"`  // those with an admission
	Ended      bool         `json:"ended"`     // a status of version 2 was issued
	// Restored says that the agreement came from a backup, so that it may have been revoked unseen.
	Restored bool `json:"restored,omitzero"`
}

// partiesOf lists an agreement's agent, its gateways so far, and its payer.
func partiesOf(a *rules.Agreement, sum *summary) []wire.ID {
	ids := append([]wire.ID{a.Offer.Body.ClientID}, sum.Gateways...)
	if a.Mandate != nil {
		ids = append(ids, a.Mandate.Body.PayerID)
	}
	return ids
}

// lockedAgreement is one agreement under the write lock.
type lockedAgreement struct {
	*transaction
	*rules.Agreement
	summary
}

// open also moves the step's time up to the agreement's latest row, so that a
// clock that steps back cannot put a log out of order.
func (st *transaction) open(a *rules.Agreement) (*lockedAgreement, error) {
	if err := st.service.checkReceipt(st.chain, a); err != nil {
		return nil, err
	}
	var text []byte
	var anyBarred bool
	if err := st.QueryRowContext(st.ctx, `SELECT summary, EXISTS (SELECT 1 FROM barred_parties) FROM ledgers WHERE agreement_id = ?`, a.ID).Scan(&text, &anyBarred); err != nil {
		return nil, err
	}
	sum, err := wire.Decode[summary](text)
	if err != nil {
		return nil, err
	}
	st.at = max(st.at, sum.Latest)
	l := &lockedAgreement{st, a, *sum}
	if anyBarred {
		err = l.findClash()
	}
	return l, err
}

// readAgreement opens an agreement as it stands now, in a transaction that only reads.
func (s *Service) readAgreement(ctx context.Context, tx *store.Tx, a *rules.Agreement) (*lockedAgreement, error) {
	chain, err := s.store.history.LoadIn(ctx, tx)
	if err != nil {
		return nil, err
	}
	st := &transaction{Tx: tx, ctx: ctx, service: s, chain: chain, at: wire.TimeOf(s.config.Clock()), reading: true}
	return st.open(a)
}

func (l *lockedAgreement) resource() wire.URL { return l.Offer.Body.ResourceURL }

// lifecycle also returns the confirmed payment's token, if there is one.
func (l *lockedAgreement) lifecycle() (lifecycle *rules.Standing, confirmed *string, err error) {
	lifecycle = new(rules.Standing)
	if l.Confirmed {
		payment, err := stored[wire.Payment](l.ctx, l.transaction, `SELECT jws FROM payments WHERE agreement_id = ? AND sequence = ?`, l.ID, l.Payments)
		if err != nil {
			return nil, nil, err
		}
		lifecycle.Confirmed, confirmed = payment.Body, &payment.Token
	}
	if l.Ended {
		status, err := stored[wire.Status](l.ctx, l.transaction, `SELECT jws FROM status_history WHERE agreement_id = ? AND version = 2`, l.ID)
		if err != nil {
			return nil, nil, err
		}
		lifecycle.Final = status.Body
	}
	return lifecycle, confirmed, nil
}

// stored reads the signed record that a query selects, or returns store.ErrAbsent.
func stored[T wire.Record](ctx context.Context, q rowReader, query string, args ...any) (*wire.Signed[T], error) {
	var token string
	if err := q.QueryRowContext(ctx, query, args...).Scan(&token); err != nil {
		return nil, err
	}
	return wire.ParseSigned[T](token)
}

// replay looks for the original answer to a request that was made before. It
// returns nil and no error if the request is new.
type replay func(context.Context, rowReader) ([]byte, error)

// once answers a retry from the store, even during an outage of the origin, and
// otherwise runs work under current authority. It looks again under the write
// lock, since a retry can overtake its original. prepare, if not nil, fetches
// whatever else work needs from the origin.
func (s *Service) once(c *call, original replay, prepare func(watch.Observation) error, work func(*transaction) ([]byte, error)) ([]byte, error) {
	if reply, err := original(c.ctx, s.store.statements); reply != nil || err != nil {
		return reply, err
	}
	seen, err := api.Observe(c.ctx, s.watch)
	if err == nil && prepare != nil {
		err = prepare(seen)
	}
	if err != nil {
		return nil, err
	}
	return s.write(c, seen, func(st *transaction) ([]byte, error) {
		if reply, err := original(st.ctx, st); reply != nil || err != nil {
			return reply, err
		}
		return work(st)
	})
}
