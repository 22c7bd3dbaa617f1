package storage

import (
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// batchRows is what a batch reads for all its jobs at once, to spare each a round trip.
type batchRows struct {
	// ledgers loses an agreement once a job has it, since the job may change it.
	ledgers         map[wire.ID]ledger
	lockedElsewhere map[wire.ID]bool
	// holders are by the hash of their secret. Only an exclusive transaction changes a client.
	holders map[string]*Client
}

// ledger is what a write needs to know of an agreement.
type ledger struct {
	summary   []byte
	anyBarred bool // the store has a barred party
}

// lockBatch has the next query lock the agreements of a batch, and fill tx.batch. It waits for no agreement, so that two
// processes cannot deadlock over them.
func (tx *Tx) lockBatch(batch []*Job) error {
	var ids []wire.ID
	var hashes []string
	for _, j := range batch {
		ids, hashes = append(ids, j.Agreement), append(hashes, j.SecretHash)
	}
	rows := batchRows{map[wire.ID]ledger{}, map[wire.ID]bool{}, map[string]*Client{}}
	dialect := tx.db.Dialect()
	err := tx.database.Prefetch(func(row database.Row) error {
		var id wire.ID
		var l ledger
		if err := row.Scan(&id, &l.summary, &l.anyBarred); err != nil {
			return err
		}
		rows.ledgers[id], rows.lockedElsewhere[id] = l, l.summary == nil
		return nil
	}, `SELECT agreement_id, (SELECT summary FROM ledgers WHERE agreement_id = l.agreement_id `+dialect.SkipLocked+`),
		EXISTS (SELECT 1 FROM barred_parties) FROM ledgers l WHERE agreement_id `+dialect.InList, string(wire.Encode(ids)))
	if err != nil {
		return err
	}
	tx.batch = rows
	return tx.database.Prefetch(func(row database.Row) error {
		client, err := scanClient(row)
		rows.holders[client.SecretHash] = &client
		return err
	}, selectClients+`WHERE secret_hash `+dialect.InList, string(wire.Encode(hashes)))
}

func (tx *Tx) ledger(id wire.ID) (l ledger, err error) {
	if l, known := tx.batch.ledgers[id]; known {
		delete(tx.batch.ledgers, id)
		return l, nil
	}
	err = tx.row(`SELECT summary, EXISTS (SELECT 1 FROM barred_parties) FROM ledgers WHERE agreement_id = $1`, id).
		Scan(&l.summary, &l.anyBarred)
	return l, err
}
