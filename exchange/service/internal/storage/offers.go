package storage

import (
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// InsertOffer keeps an agreement's offer and request, unless the store has them.
func (tx *Tx) InsertOffer(a *rules.Agreement) error {
	return tx.exec(`INSERT INTO offers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		a.Offer.Digest.String(), a.Offer.Body.ClientID, a.Request.Bytes, a.Offer.Bytes)
}

// LoadOffer sets the offer and request of an agreement that has its acceptance, if that client was made the offer.
func (r Reader) LoadOffer(a *rules.Agreement) error {
	var request, offer []byte
	err := r.row(`SELECT request, offer FROM offers WHERE digest = $1 AND client_id = $2`,
		a.Acceptance.Body.OfferDigest.String(), a.Acceptance.Body.ClientID).Scan(&request, &offer)
	if err != nil {
		return err
	}
	var errs [2]error
	a.Request, errs[0] = wire.ParseDoc[wire.Request](request)
	a.Offer, errs[1] = wire.ParseDoc[wire.Offer](offer)
	return errors.Join(errs[:]...)
}

// DropOpenOffers deletes every offer that was not accepted.
func (tx *Tx) DropOpenOffers() error {
	return tx.exec(`DELETE FROM offers WHERE NOT EXISTS (SELECT 1 FROM ledgers WHERE offer_digest = digest)`)
}

// Accepted is an agreement that was made before.
type Accepted struct {
	api.Receipt
	AcceptanceDigest string
	// SameKey says that it has the idempotency key that was asked about. Otherwise it has only the offer.
	SameKey bool
}

// Accepted returns the agreement that has an acceptance's idempotency key, or else its offer.
func (r Reader) Accepted(acceptance *wire.Acceptance) (a Accepted, err error) {
	err = r.row(`SELECT agreement_id, receipt, mandate, acceptance_digest, idempotency_key = $2 AS same_key
		FROM ledgers JOIN agreements USING (agreement_id)
		WHERE client_id = $1 AND idempotency_key = $2 OR offer_digest = $3 ORDER BY same_key DESC LIMIT 1`,
		acceptance.ClientID, acceptance.IdempotencyKey, acceptance.OfferDigest.String()).
		Scan(&a.AgreementID, &a.Receipt.Receipt, &a.Mandate, &a.AcceptanceDigest, &a.SameKey)
	return a, err
}

// Receipt returns the receipt of the agreement that has an id, or an offer.
func (r Reader) Receipt(id wire.ID, offer wire.Digest) (*wire.Signed[wire.Receipt], error) {
	return signed[wire.Receipt](r, `SELECT receipt FROM ledgers JOIN agreements USING (agreement_id)
		WHERE agreement_id = $1 OR offer_digest = $2`, id, offer.String())
}

// Policy is the newest revision that was seen of one policy.
type Policy struct {
	Revision wire.Int
	Digest   string
	// Current says that no policy with another id was seen since.
	Current bool
}

// Policy returns what was last seen under a policy id.
func (r Reader) Policy(id wire.ID) (p Policy, err error) {
	err = r.row(`SELECT revision, digest, rowid = (SELECT max(rowid) FROM policies) FROM policies WHERE policy_id = $1`,
		id).Scan(&p.Revision, &p.Digest, &p.Current)
	return p, err
}

// SetPolicy makes a policy the current one, by giving it the last row.
func (tx *Tx) SetPolicy(id wire.ID, revision wire.Int, document []byte) error {
	if err := tx.exec(`DELETE FROM policies WHERE policy_id = $1`, id); err != nil {
		return err
	}
	err := tx.exec(`INSERT INTO policies VALUES ($1, $2, $3)`, id, revision, wire.DigestOf(document).String())
	if err != nil {
		return err
	}
	return tx.AddDocument(store.PolicyDocument, document)
}
