package service

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// An agreement lists the keys of one agent, one payer and any of the gateways. These limits keep that list within a
// bundle's 1 MiB, whatever the ids.
const (
	maxKeysOfParty = 64
	maxGatewayKeys = 1024
)

// Client describes the holder of a credential.
type Client struct {
	// ID is also its party id in the evidence.
	ID   string
	Role exchange.Role
	// Key verifies what it signs. An admin has none.
	Key *ecdsa.PublicKey
	// PrincipalID is on whose behalf an agent acts. No other role has one.
	PrincipalID string
	// Prefixes confine a gateway to the agreements for resources beneath them. They default to those that it had, or
	// the whole origin. No other role has any.
	Prefixes []string
}

// caller is an authenticated client.
type caller struct {
	id, principal wire.ID
	role          exchange.Role
	prefixes      []wire.URL
	hash          string
	seeksGrant    bool // it asks for an agreement or for access
}

func newSecret() string {
	var secret wire.Bytes32
	rand.Read(secret[:])
	return secret.String()
}

// hashOf returns the hash under which a secret is stored. It needs no salt or stretching: every secret is 256 random
// bits.
func hashOf(secret string) string { return wire.DigestOf([]byte(secret)).Hex() }

func (c Client) checked(origin wire.Origin) (who caller, err error) {
	who.id, err = wire.Parse[wire.ID](c.ID)
	if err != nil {
		return who, fmt.Errorf("the client id %w", err)
	}
	who.role, err = wire.Parse[exchange.Role](string(c.Role))
	if err != nil {
		return who, fmt.Errorf("the role %w", err)
	}
	switch {
	case (c.Key == nil) != (c.Role == exchange.Admin):
		return who, errors.New("an agent, gateway or payer needs a public key, and an admin has none")
	case (c.PrincipalID != "") != (c.Role == exchange.Agent):
		return who, errors.New("an agent needs a principal, and no other role has one")
	case len(c.Prefixes) > 0 && c.Role != exchange.Gateway:
		return who, errors.New("only a gateway has prefixes")
	case c.Role == exchange.Agent:
		who.principal, err = wire.Parse[wire.ID](c.PrincipalID)
		if err != nil {
			return who, fmt.Errorf("the principal %w", err)
		}
	case c.Role == exchange.Gateway && len(c.Prefixes) == 0:
		who.prefixes = storage.DefaultPrefixes(origin)
	}
	for _, text := range c.Prefixes {
		prefix, err := wire.Parse[wire.URL](address.URL(text, origin))
		if err != nil || prefix.Origin() != origin {
			return who, fmt.Errorf("the prefix %s must be a URL that begins with %s/", wire.Quote(text), origin)
		}
		who.prefixes = append(who.prefixes, prefix)
	}
	return who, nil
}

// Provision makes a credential, of which the store keeps only a hash. It is a local act of trust: it does not show that
// the holder may bind its principal.
//
// For a known client it replaces the secret, ends its tokens and adds the key; a role never changes. If deliver, which
// is given the credential, fails, nothing changes.
func (st *Store) Provision(ctx context.Context, client Client, deliver func(exchange.Credential) error) error {
	binding := st.db.Tenant.Binding
	who, err := client.checked(binding.Origin)
	if err != nil {
		return err
	}
	credential := exchange.Credential{
		Origin: string(binding.Origin), ServiceID: string(binding.ServiceID), Issuer: string(binding.Issuer),
		BaseURL: st.BaseURL(), Storage: st.db.Kind.Storage, Paid: st.db.Kind.Paid,
		ClientID: client.ID, Role: client.Role, PrincipalID: client.PrincipalID, Secret: newSecret(),
	}
	if binding.DelegationID != nil {
		credential.DelegationID = string(*binding.DelegationID)
	}
	return st.db.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		row := storage.Client{
			ID: who.id, Role: who.role, Principal: who.principal, Prefixes: who.prefixes,
			SecretHash: hashOf(credential.Secret),
		}
		known, err := tx.Client(who.id)
		switch {
		case err != nil:
			return err
		case known != nil && known.Role != who.role:
			return fmt.Errorf("client %q has the role %s; separate roles need separate ids and keys", who.id, known.Role)
		case known != nil && len(client.Prefixes) == 0:
			row.Prefixes = known.Prefixes
		}
		if client.Key != nil {
			if err := addKey(tx, who, client.Key, known != nil && known.Barred); err != nil {
				return err
			}
		}
		if err := tx.SetClient(row); err != nil {
			return err
		}
		keys, err := tx.Party(who.id)
		if err != nil {
			return err
		}
		for _, key := range keys {
			credential.KeyIDs = append(credential.KeyIDs, string(key.Kid))
		}
		return deliver(credential)
	})
}

func addKey(tx *storage.Tx, who caller, public *ecdsa.PublicKey, barred bool) error {
	key, err := wire.JWKOf(public)
	if err != nil {
		return err
	}
	party := wire.Party{PartyID: who.id, Role: wire.Role(who.role), Kid: api.KidOf(key), JWK: key}
	own, err := tx.Party(who.id)
	if err != nil || slices.Contains(own, party) {
		return err
	}
	if barred {
		return fmt.Errorf("the origin has listed a key of client %q as a service's, "+
			"so it can join no more agreements; use a new id and key", who.id)
	}
	sharer, gatewayKeys, err := tx.KeyUse(party.Kid)
	if err != nil {
		return err
	}
	if len(own) >= maxKeysOfParty || who.role == exchange.Gateway && gatewayKeys >= maxGatewayKeys {
		return fmt.Errorf("a client may have %d keys, and the gateways %d together", maxKeysOfParty, maxGatewayKeys)
	}
	listed := []wire.Party{party}
	if sharer != "" {
		listed = append(listed, wire.Party{PartyID: sharer, JWK: key})
	}
	if _, faults := rules.NewParties(listed, tx.Chain.Revisions(), rules.OriginAnchors{}); len(faults) > 0 {
		return fmt.Errorf("%s; make a new one with `odexa-evidence keygen`", faults[0].Message)
	}
	return tx.AddParty(party)
}

// Disable ends a client's credential, and its tokens, at once. Its keys and records stay.
func (st *Store) Disable(ctx context.Context, clientID string) error {
	return st.db.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		client, err := knownClient(tx.Reader, clientID)
		if err != nil {
			return err
		}
		client.SecretHash = ""
		return tx.SetClient(*client)
	})
}

func knownClient(r storage.Reader, id string) (*storage.Client, error) {
	client, err := r.Client(wire.ID(id))
	if client == nil && err == nil {
		err = fmt.Errorf("the store has no client %s; `odexa-evidence service clients` lists them", wire.Quote(id))
	}
	return client, err
}

// authenticate returns the holder of the secret with that hash.
func authenticate(r storage.Reader, hash string, seeksGrant bool) (*caller, error) {
	client, err := r.Holder(hash)
	switch {
	case err != nil:
		return nil, err
	case hash == hashOf(""):
		return nil, api.Unauthenticated.Because("send a credential of this service, as Authorization: Bearer SECRET")
	case client == nil:
		return nil, api.Unauthenticated.Because("the credential was disabled, replaced by a later one, " +
			"or never this service's; use the newest, or have the provider make one with " +
			"`odexa-evidence service credential`")
	case client.Barred && seeksGrant:
		return nil, refuseBarred(client.ID)
	}
	return &caller{client.ID, client.Principal, client.Role, client.Prefixes, hash, seeksGrant}, nil
}

// checkSigner requires that a record is signed by that party in that role.
func (s *Service) checkSigner(ctx context.Context, record *wire.Envelope, party wire.ID, role wire.Role) error {
	keys, err := s.db.PartyWith(ctx, party, record.Kid)
	if err != nil {
		return err
	}
	parties, faults := rules.NewParties(keys, nil, rules.OriginAnchors{})
	if _, unknown := parties.Key(party, role, record.Kid); len(unknown) > 0 {
		unknown[0].Message += "; the record is taken only once the provider adds that key, " +
			"with `odexa-evidence service credential`"
		return api.Refuse(unknown)
	}
	return api.Refuse(faults, parties.Verify(record, party, role))
}

// mayAccess reports whether an agreement is one of the caller's own.
func (who *caller) mayAccess(a *rules.Agreement) bool {
	switch who.role {
	case exchange.Agent:
		return a.Offer.Body.ClientID == who.id
	case exchange.Payer:
		return a.Mandate != nil && a.Mandate.Body.PayerID == who.id
	case exchange.Gateway:
		return slices.ContainsFunc(who.prefixes, a.Offer.Body.ResourceURL.Under)
	}
	return who.role == exchange.Admin
}

// callersAgreement returns one of the caller's agreements. Another client's gets the same answer as one that does not
// exist.
func (s *Service) callersAgreement(c *call, id wire.ID) (*rules.Agreement, error) {
	a, err := s.db.Agreement(c.ctx, id)
	if errors.Is(err, store.ErrAbsent) || err == nil && !c.who.mayAccess(a) {
		return nil, api.NotFound.Because("this credential has no such agreement")
	}
	if err == nil {
		api.OutcomeOf(c.ctx).Agreement = string(a.ID)
	}
	return a, err
}

func refuseBarred(party wire.ID) error {
	return api.Refuse(wire.Faultf(wire.UntrustedParty, "party %q shares a key with a service of the origin; "+
		"it needs a new id and key for anything but its earlier agreements' reports and statuses", party))
}
