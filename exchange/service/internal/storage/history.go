package storage

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// History is the revisions of the origin's authority in a store, as a watch.History.
type History struct {
	db    *DB
	cache watchdb.Cache
}

// Load returns the revisions kept so far.
func (h *History) Load(ctx context.Context) (*rules.Chain, error) { return h.load(h.db.Reader(ctx)) }

func (h *History) load(r Reader) (*rules.Chain, error) {
	return h.cache.Load(func(known int, each func(watchdb.Row) error) error {
		return r.q.Each(r.Ctx, func(row database.Row) error { return each(row) }, watchdb.SelectNewer, known)
	})
}

// Append stores all of the revisions, or none.
func (h *History) Append(ctx context.Context, revisions []*wire.Revision) error {
	return h.db.Transact(ctx, database.Exclusive, func(tx *Tx) error {
		for _, revision := range revisions {
			if err := tx.insertRevision(revision); err != nil {
				return err
			}
		}
		return nil
	})
}

// insertRevision also stores it as evidence, and bars the parties whose keys it lists.
func (tx *Tx) insertRevision(revision *wire.Revision) error {
	err := watchdb.Insert(revision, func(query string, args ...any) watchdb.Row { return tx.row(query, args...) })
	if err != nil {
		return err
	}
	// The service's terms could be the very bytes of a revision.
	err = tx.exec(`INSERT INTO documents VALUES ($1, $2, $3) ON CONFLICT (digest) DO UPDATE SET kind = $2`,
		revision.Digest.String(), store.AuthorityDocument, revision.Bytes)
	if err != nil {
		return err
	}
	return tx.BarParties(revision)
}
