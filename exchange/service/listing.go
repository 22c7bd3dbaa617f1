package service

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// ListedAgreement is what the store holds of one agreement. Nothing in it is verified.
type ListedAgreement struct {
	AgreementID string `json:"agreement_id"`
	ClientID    string `json:"client_id"`
	PrincipalID string `json:"principal_id"`
	ResourceURL string `json:"resource_url"`
	// State is active, revoked or expired.
	State           string    `json:"state"`
	IssuedAt        time.Time `json:"issued_at"`
	AccessExpiresAt time.Time `json:"access_expires_at"`
	UseExpiresAt    time.Time `json:"use_expires_at"`
	// Payment is free, or the last payment's state: none, failed or confirmed.
	Payment    string `json:"payment"`
	PayerID    string `json:"payer_id,omitzero"`
	Amount     int64  `json:"amount,omitzero"` // the price, in minor units
	Currency   string `json:"currency,omitzero"`
	Admissions int64  `json:"admissions"`
	Reports    int64  `json:"reports"`
}

// AgreementFilter chooses agreements. The zero value takes all.
type AgreementFilter struct {
	// ClientID is an agent, a payer, or a gateway with an admission. An unknown one is an error.
	ClientID string
	// Unpaid takes only those with a price and no confirmed payment.
	Unpaid bool
	// At is the time of each State; now if zero.
	At time.Time
}

// Agreements passes the chosen agreements to each, oldest first, from one snapshot of the store. It signs and stores
// nothing.
func (st *Store) Agreements(ctx context.Context, filter AgreementFilter, each func(ListedAgreement) error) error {
	if filter.At.IsZero() {
		filter.At = time.Now()
	}
	if filter.ClientID != "" {
		known, err := storage.Exists(ctx, st.db, `SELECT 1 FROM credentials WHERE client_id = ?`, filter.ClientID)
		if err != nil {
			return err
		}
		if !known {
			return errNoClient(filter.ClientID)
		}
	}
	return sqlite.Each(ctx, st.db.DB, func(rows *sql.Rows) error {
		a, lifecycle, err := st.scanAgreement(rows)
		if err != nil {
			return err
		}
		if !filter.takes(a) {
			return nil
		}
		return each(listed(a, lifecycle, wire.TimeOf(filter.At)))
	}, `SELECT a.agreement_id, offer, mandate, acceptance, receipt, summary, h.jws FROM agreements a
		JOIN ledgers USING (agreement_id)
		LEFT JOIN status_history h ON h.agreement_id = a.agreement_id AND version = 2 ORDER BY a.rowid`)
}

func (st *Store) scanAgreement(rows *sql.Rows) (*storage.Agreement, *rules.AgreementState, error) {
	var row store.Agreement
	var summaryText []byte
	var ending *string
	if err := rows.Scan(&row.ID, &row.Offer, &row.Mandate, &row.Acceptance, &row.Receipt, &summaryText, &ending); err != nil {
		return nil, nil, err
	}
	var errs [3]error
	var summary *storage.Summary
	a, final := new(storage.Agreement), new(wire.Signed[wire.Status])
	a.Agreement, errs[0] = st.db.Parse(row)
	summary, errs[1] = wire.Decode[storage.Summary](summaryText)
	if ending != nil {
		final, errs[2] = wire.ParseSigned[wire.Status](*ending)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, nil, fmt.Errorf("cannot read agreement %s: %w", wire.Quote(row.ID), err)
	}
	a.Summary = *summary
	return a, &rules.AgreementState{Final: final.Body}, nil
}

func (f AgreementFilter) takes(a *storage.Agreement) bool {
	if f.Unpaid && (!a.Profile.Paid || a.Confirmed) {
		return false
	}
	return f.ClientID == "" || slices.Contains(a.Parties(), wire.ID(f.ClientID))
}

func listed(a *storage.Agreement, lifecycle *rules.AgreementState, at wire.Time) ListedAgreement {
	offer, receipt := &a.Offer.Body, a.Receipt.Body
	state, _ := a.State(lifecycle, max(at, a.Latest))
	listed := ListedAgreement{
		AgreementID: string(a.ID), ClientID: string(offer.ClientID), PrincipalID: string(offer.PrincipalID),
		ResourceURL: string(offer.ResourceURL),
		State:       string(state), IssuedAt: receipt.IssuedAt.Std(), AccessExpiresAt: receipt.AccessExpiresAt.Std(),
		UseExpiresAt: receipt.UseExpiresAt.Std(), Payment: paymentState(a), Admissions: int64(a.Admissions),
		Reports: int64(a.Reports),
	}
	if a.Profile.Paid {
		listed.PayerID = string(a.Mandate.Body.PayerID)
		listed.Amount = int64(offer.Price.Amount)
		listed.Currency = string(offer.Price.Currency)
	}
	return listed
}

func paymentState(a *storage.Agreement) string {
	switch {
	case !a.Profile.Paid:
		return "free"
	case a.Confirmed:
		return string(wire.Confirmed)
	case a.Payments > 0:
		return string(wire.Failed)
	}
	return "none"
}

// ListedClient is what the store holds of one client, without the hash of its secret.
type ListedClient struct {
	ClientID    string        `json:"client_id"`
	Role        exchange.Role `json:"role"`
	PrincipalID string        `json:"principal_id,omitzero"`
	Prefixes    []string      `json:"resource_prefixes,omitempty"`
	KeyIDs      []string      `json:"key_ids"`
	Disabled    bool          `json:"disabled"`
	// Barred says that the origin has listed one of its keys as a service's.
	Barred bool `json:"barred"`
	// Agreements counts those that it made as an agent.
	Agreements int64 `json:"agreements"`
}

// Clients lists every client, by id.
func (st *Store) Clients(ctx context.Context) (clients []ListedClient, err error) {
	err = sqlite.Each(ctx, st.db.DB, func(rows *sql.Rows) error {
		var c ListedClient
		var prefixes, keys []byte
		err := rows.Scan(&c.ClientID, &c.Role, &c.PrincipalID, &prefixes, &keys, &c.Disabled, &c.Barred, &c.Agreements)
		if err != nil {
			return err
		}
		if err := errors.Join(json.Unmarshal(prefixes, &c.Prefixes), json.Unmarshal(keys, &c.KeyIDs)); err != nil {
			return fmt.Errorf("cannot read client %s: %w", wire.Quote(c.ClientID), err)
		}
		clients = append(clients, c)
		return nil
	}, `SELECT client_id, role, principal_id, prefixes,
			(SELECT json_group_array(kid ORDER BY kid) FROM parties WHERE party_id = c.client_id),
			secret_hash IS NULL, client_id IN barred_parties,
			(SELECT count(*) FROM ledgers WHERE client_id = c.client_id)
		FROM credentials c ORDER BY client_id`)
	return clients, err
}
