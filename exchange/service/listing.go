package service

import (
	"context"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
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
		filter.At = st.db.Now()
	}
	if filter.ClientID != "" {
		if _, err := knownClient(st.db.Reader(ctx), filter.ClientID); err != nil {
			return err
		}
	}
	return st.db.EachAgreement(ctx, func(a *storage.Agreement, lifecycle *rules.AgreementState) error {
		if !filter.takes(a) {
			return nil
		}
		return each(listed(a, lifecycle, wire.TimeOf(filter.At)))
	})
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
	err = st.db.Transact(ctx, database.Snapshot, func(tx *storage.Tx) error {
		rows, err := tx.Clients()
		if err != nil {
			return err
		}
		for _, row := range rows {
			client, err := listedClient(tx.Reader, row)
			if err != nil {
				return err
			}
			clients = append(clients, client)
		}
		return nil
	})
	return clients, err
}

func listedClient(r storage.Reader, c storage.Client) (ListedClient, error) {
	listed := ListedClient{
		ClientID: string(c.ID), Role: c.Role, PrincipalID: string(c.Principal), Prefixes: api.Strings(c.Prefixes),
		KeyIDs: []string{}, Disabled: c.SecretHash == "", Barred: c.Barred,
	}
	keys, err := r.Party(c.ID)
	if err != nil {
		return listed, err
	}
	for _, key := range keys {
		listed.KeyIDs = append(listed.KeyIDs, string(key.Kid))
	}
	listed.Agreements, err = r.AgreementsOf(c.ID)
	return listed, err
}
