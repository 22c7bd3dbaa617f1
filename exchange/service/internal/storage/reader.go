package storage

import (
	"bytes"
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Reader looks rows up, inside a transaction or outside any. A row that is not there is a store.ErrAbsent.
type Reader struct {
	Ctx   context.Context
	q     database.Querier
	batch batchRows // empty outside a batch
}

// Reader returns one that takes no lock, and sees each commit as it is made.
func (db *DB) Reader(ctx context.Context) Reader { return Reader{Ctx: ctx, q: db.DB} }

// Found turns the error of a lookup into whether there was a row, and any real failure.
func Found(err error) (bool, error) {
	if errors.Is(err, store.ErrAbsent) {
		return false, nil
	}
	return err == nil, err
}

// pendingRow is a query for one row, which Scan runs.
type pendingRow struct {
	Reader
	query string
	args  []any
}

func (r Reader) row(query string, args ...any) pendingRow { return pendingRow{r, query, args} }

func (p pendingRow) Scan(targets ...any) error {
	return database.ScanRow(p.Ctx, p.q, p.query, p.args, targets...)
}

// exists reports whether a query that selects 1 has a row.
func (r Reader) exists(query string, args ...any) (bool, error) {
	return Found(r.row(query, args...).Scan(new(int)))
}

// signed reads the signed record that a query selects.
func signed[T wire.Record](r Reader, query string, args ...any) (*wire.Signed[T], error) {
	var token string
	if err := r.row(query, args...).Scan(&token); err != nil {
		return nil, err
	}
	return wire.ParseSigned[T](token)
}

// Document returns the exact bytes of a revision, a policy or terms.
func (r Reader) Document(digest string) (body []byte, err error) {
	err = r.row(`SELECT body FROM documents WHERE digest = $1`, digest).Scan(&body)
	return body, err
}

// IntakeSearch looks for the intake of the report that was received under an event id.
type IntakeSearch struct {
	Agreement, Reporter, Event wire.ID

	absentAt []byte // the agreement's summary when the last search found none
}

// In runs the search. It needs no query if the agreement is as it was the last time.
func (s *IntakeSearch) In(r Reader) (*wire.Signed[wire.Intake], error) {
	if s.absentAt != nil && bytes.Equal(s.absentAt, r.batch.ledgers[s.Agreement].summary) {
		return nil, store.ErrAbsent
	}
	var summary []byte
	var sequence wire.Int
	err := r.row(`SELECT summary, coalesce((SELECT sequence FROM events
			WHERE agreement_id = $1 AND reporter_id = $2 AND event_id = $3), 0)
		FROM ledgers WHERE agreement_id = $1`, s.Agreement, s.Reporter, s.Event).Scan(&summary, &sequence)
	if err != nil {
		return nil, err
	}
	if sequence == 0 {
		s.absentAt = summary
		return nil, store.ErrAbsent
	}
	return signed[wire.Intake](r, `SELECT intake FROM intakes WHERE agreement_id = $1 AND sequence = $2`,
		s.Agreement, sequence)
}

// Payment returns the payment that was recorded under an id.
func (r Reader) Payment(agreement, payment wire.ID) (*wire.Signed[wire.Payment], error) {
	return signed[wire.Payment](r, `SELECT jws FROM payment_ids JOIN payments USING (agreement_id, sequence)
		WHERE agreement_id = $1 AND payment_id = $2`, agreement, payment)
}

// Revocation returns the status that answered a client's request to revoke.
func (r Reader) Revocation(agreement, client, idempotencyKey wire.ID) (status string, err error) {
	err = r.row(`SELECT jws FROM revocations WHERE agreement_id = $1 AND client_id = $2 AND idempotency_key = $3`,
		agreement, client, idempotencyKey).Scan(&status)
	return status, err
}

// IsDecided reports whether a request id was used, for an admission or a refusal.
func (r Reader) IsDecided(request wire.ID) (bool, error) {
	return r.exists(`SELECT 1 FROM decisions WHERE request_id = $1`, request)
}

// HasAsset reports whether the store has an asset, and so all its dependencies.
func (r Reader) HasAsset(digest wire.Digest) (bool, error) {
	return r.exists(`SELECT 1 FROM assets WHERE digest = $1`, digest.String())
}

// NewestAsset returns when the newest asset was published, or zero.
func (r Reader) NewestAsset() (published wire.Time, err error) {
	err = r.row(`SELECT coalesce(max(published_at), 0) FROM asset_versions`).Scan(&published)
	return published, err
}

// StatusesRestedAt returns from when an agreement may have a whole burst of statuses again. It is zero at first.
func (r Reader) StatusesRestedAt(agreement wire.ID) (at wire.Time, err error) {
	_, err = Found(r.row(`SELECT rested_at FROM status_limits WHERE agreement_id = $1`, agreement).Scan(&at))
	return at, err
}
