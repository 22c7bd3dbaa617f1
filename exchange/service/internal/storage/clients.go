package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Client is the holder of a credential.
type Client struct {
	ID        wire.ID
	Role      exchange.Role
	Principal wire.ID    // of an agent
	Prefixes  []wire.URL // of a gateway
	// SecretHash is empty once it is disabled.
	SecretHash string
	// Barred says that the origin has listed one of its keys as a service's.
	Barred bool
}

// DefaultPrefixes are those of a gateway that was given none: the whole origin.
func DefaultPrefixes(origin wire.Origin) []wire.URL { return []wire.URL{wire.URL(origin + "/")} }

const selectClients = `SELECT client_id, role, principal_id, prefixes, coalesce(secret_hash, ''),
	EXISTS (SELECT 1 FROM barred_parties WHERE party_id = client_id) FROM credentials `

func scanClient(row database.Row) (c Client, err error) {
	var text []byte
	if err := row.Scan(&c.ID, &c.Role, &c.Principal, &text, &c.SecretHash, &c.Barred); err != nil {
		return c, err
	}
	prefixes, err := wire.Decode[[]wire.URL](text)
	if err != nil {
		return c, fmt.Errorf("cannot read client %s: %w", wire.Quote(c.ID), err)
	}
	c.Prefixes = *prefixes
	return c, nil
}

// clients returns those that the end of a query chooses.
func (r Reader) clients(where string, args ...any) (clients []Client, err error) {
	err = r.q.Each(r.Ctx, func(row database.Row) error {
		client, err := scanClient(row)
		clients = append(clients, client)
		return err
	}, selectClients+where, args...)
	return clients, err
}

func only(clients []Client, err error) (*Client, error) {
	if err != nil || len(clients) == 0 {
		return nil, err
	}
	return &clients[0], nil
}

// Client returns the client with an id, or nil.
func (r Reader) Client(id wire.ID) (*Client, error) {
	return only(r.clients(`WHERE client_id = $1`, id))
}

// Holder returns the client whose secret has a hash, or nil.
func (r Reader) Holder(hash string) (*Client, error) {
	if client := r.batch.holders[hash]; client != nil {
		return client, nil
	}

	return only(r.clients(`WHERE secret_hash = $1`, hash))
}

// Clients returns every client, by id.
func (r Reader) Clients() ([]Client, error) {
	clients, err := r.clients("")
	slices.SortFunc(clients, func(a, b Client) int { return cmp.Compare(a.ID, b.ID) })
	return clients, err
}

// AgreementsOf counts those that a client made as an agent.
func (r Reader) AgreementsOf(client wire.ID) (count int64, err error) {
	err = r.row(`SELECT count(*) FROM ledgers WHERE client_id = $1`, client).Scan(&count)
	return count, err
}

// SetClient adds or replaces a client. It deletes its tokens, since whoever held the old secret may hold these.
func (tx *Tx) SetClient(c Client) error {
	err := tx.exec(`INSERT INTO credentials VALUES ($1, $2, $3, $4, nullif($5, ''))
		ON CONFLICT (client_id) DO UPDATE SET principal_id = $3, prefixes = $4, secret_hash = nullif($5, '')`,
		c.ID, c.Role, c.Principal, string(wire.Encode(c.Prefixes)), c.SecretHash)
	if err != nil {
		return err
	}
	return tx.exec(`DELETE FROM tokens WHERE agreement_id IN (SELECT agreement_id FROM ledgers WHERE client_id = $1)`, c.ID)
}

// Party returns every key of a party, by kid; none if it is absent.
func (r Reader) Party(id wire.ID) (keys []wire.Party, err error) {
	err = r.q.Each(r.Ctx, func(row database.Row) error {
		party := wire.Party{PartyID: id}
		var jwk []byte
		if err := row.Scan(&party.Kid, &party.Role, &jwk); err != nil {
			return err
		}
		key, err := wire.Decode[wire.JWK](jwk)
		if err != nil {
			return fmt.Errorf("cannot read a key of party %s: %w", wire.Quote(id), err)
		}
		party.JWK = *key
		keys = append(keys, party)
		return nil
	}, `SELECT kid, role, jwk FROM parties WHERE party_id = $1`, id)
	slices.SortFunc(keys, func(a, b wire.Party) int { return cmp.Compare(a.Kid, b.Kid) })
	return keys, err
}

// PartyWith returns keys of a party, among them the one with a kid if it has that. The caller must not change them.
func (db *DB) PartyWith(ctx context.Context, id, kid wire.ID) ([]wire.Party, error) {
	if keys, _ := db.keys.Get(id); slices.ContainsFunc(keys, func(key wire.Party) bool { return key.Kid == kid }) {
		return keys, nil
	}
	keys, err := db.Reader(ctx).Party(id)
	if err == nil {
		db.keys.Add(id, keys)
	}
	return keys, err
}

// KeyUse returns a party that has the key with a kid, or "", and how many keys the gateways have together.
func (r Reader) KeyUse(kid wire.ID) (holder wire.ID, gatewayKeys int, err error) {
	err = r.row(`SELECT coalesce(max(party_id) FILTER (WHERE kid = $1), ''), count(*) FILTER (WHERE role = 'gateway')
		FROM parties`, kid).Scan(&holder, &gatewayKeys)
	return holder, gatewayKeys, err
}

// BarParties bars each party whose key a revision lists as a service's. No bundle can hold both, so such a party joins
// no more agreements. It still reports on those that it has, which stay under the revision before.
func (tx *Tx) BarParties(revision *wire.Revision) error {
	for _, listed := range revision.Body.Services {
		for _, key := range listed.Keys {
			err := tx.exec(`INSERT INTO barred_parties SELECT party_id FROM parties WHERE kid = $1 ON CONFLICT DO NOTHING`,
				api.KidOf(key.JWK))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// BarredParties lists the parties that [Tx.BarParties] has barred.
func (r Reader) BarredParties() (ids []wire.ID, err error) {
	err = r.q.Each(r.Ctx, func(row database.Row) error {
		ids = append(ids, "")
		return row.Scan(&ids[len(ids)-1])
	}, `SELECT party_id FROM barred_parties`)
	return ids, err
}

// Token returns the agreement and the expiry of the token with a hash.
func (r Reader) Token(hash string) (agreement wire.ID, expires wire.Time, err error) {
	err = r.row(`SELECT agreement_id, expires_at FROM tokens WHERE hash = $1`, hash).Scan(&agreement, &expires)
	return agreement, expires, err
}

// InsertToken keeps a token's hash.
func (tx *Tx) InsertToken(agreement wire.ID, hash string, expires wire.Time) error {
	return tx.exec(`INSERT INTO tokens VALUES ($1, $2, $3, $4)`,
		hash, agreement, tx.Authority().Digest.String(), int64(expires))
}

// DropTokensBefore deletes a few tokens that expired before a time. That is more than come in, and never makes a long
// pause.
func (tx *Tx) DropTokensBefore(expiry wire.Time) error {
	return tx.exec(`DELETE FROM tokens WHERE hash IN (SELECT hash FROM tokens WHERE expires_at < $1
		ORDER BY expires_at LIMIT 16 `+tx.db.Dialect().SkipLocked+`)`, int64(expiry))
}
