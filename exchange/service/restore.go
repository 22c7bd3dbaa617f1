package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Recovery is what a store is restored from. Each member names files.
type Recovery struct {
	// Backup is what [Store.Backup] wrote. It is only read.
	Backup string
	// Bundles must hold the newest export of every agreement that was exported
	// since the backup. If one is left out, the next export will contradict it.
	Bundles []string
	// Kept are files of the records that clients were sent, as verify.Options takes them.
	Kept []string
}

// Restored says what [Restore] did.
type Restored struct {
	Bundles int `json:"bundles"` // were verified
	// Agreements and Records are those that the backup lacked, and that were taken back.
	Agreements int `json:"agreements_taken_back"`
	Records    int `json:"records_taken_back"`
	// Revoked counts the agreements whose access the restore ended.
	Revoked int `json:"revoked"`
	// Disabled lists every client. Each needs a new credential.
	Disabled []string `json:"disabled_clients"`
	// Unsigned lists the agreements whose access has ended, but for which the
	// service could sign no revocation.
	Unsigned []Issue `json:"unsigned_revocations"`
	// Incomplete lists the agreements that lack a record which a client kept.
	Incomplete []Issue `json:"incomplete"`
	// KeptChecked counts the kept records of this service, and KeptSkipped all others.
	KeptChecked int `json:"kept_checked"`
	KeptSkipped int `json:"kept_passed_over"`
}

// Issue is what is wrong with one agreement.
type Issue struct {
	AgreementID string `json:"agreement_id"`
	Reason      string `json:"reason"`
}

// Restore makes a new store at path from a backup, or makes nothing. It needs the
// origin, and all of config but its Terms.
//
// It verifies each bundle against the origin's authority, and takes back what the
// backup lacks. A bundle that is faulty, or that contradicts the backup or another
// bundle, stops it. Then it fails closed: since anything may have been revoked or
// disabled after the backup, it revokes every agreement and disables every client.
// Reports that were acknowledged after the last export are lost.
func Restore(ctx context.Context, path string, from Recovery, config Config) (*Restored, error) {
	draft, err := newDraft(path)
	if err != nil {
		return nil, err
	}
	defer draft.discard()
	if err := copyBackup(ctx, from.Backup, draft); err != nil {
		return nil, err
	}
	st, err := Open(ctx, draft.path)
	if err != nil {
		return nil, err
	}
	restored, err := restoreInto(ctx, st, from, config)
	if err := errors.Join(err, st.Close()); err != nil {
		return nil, err
	}
	return restored, draft.publish()
}

func copyBackup(ctx context.Context, path string, to *draft) error {
	backup, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadOnly})
	if err != nil {
		return fmt.Errorf("cannot open the backup: %w", err)
	}
	defer backup.Close()
	if _, err := tenantOf(ctx, backup); err != nil {
		return fmt.Errorf("cannot restore from %s: %w", path, err)
	}
	if err := to.copyFrom(ctx, backup, path); err != nil {
		return err
	}
	return to.exec(ctx, sqlite.Options{WAL: true}, `DELETE FROM meta WHERE key = ?`, backupKey)
}

// restorer is a service that takes no requests.
type restorer struct {
	*Service
	Restored
}

func restoreInto(ctx context.Context, st *Store, from Recovery, config Config) (*Restored, error) {
	s, err := newService(st, config)
	if err != nil {
		return nil, err
	}
	if err := s.Ready(ctx); err != nil {
		return nil, err
	}
	r := &restorer{Service: s}
	for _, path := range from.Bundles {
		if err := r.restoreBundle(ctx, path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		r.Bundles++
	}
	if err := r.restoreKept(ctx, from.Kept); err != nil {
		return nil, err
	}
	if err := r.endCredentials(ctx); err != nil {
		return nil, err
	}
	if err := r.endAccess(ctx); err != nil {
		return nil, err
	}
	return &r.Restored, nil
}

// transact runs work in a transaction of its own. The step has no time: each row
// that is taken back brings its own.
func (r *restorer) transact(ctx context.Context, work func(*transaction) error) error {
	defer r.prepareNew()
	return r.store.db.Write(ctx, func(tx *store.Tx) error {
		chain, err := r.store.history.LoadIn(ctx, tx)
		if err != nil {
			return err
		}
		return work(&transaction{Tx: tx, ctx: ctx, service: r.Service, chain: chain})
	})
}

func (r *restorer) endCredentials(ctx context.Context) error {
	err := r.transact(ctx, func(st *transaction) error {
		// A party that was taken back may be one whose key the origin has listed.
		for _, revision := range st.chain.Revisions() {
			if err := barParties(ctx, st.Tx.Tx, revision); err != nil {
				return err
			}
		}
		// An open offer may have been accepted since, and a second receipt would be a fork.
		_, err := st.ExecContext(ctx, `UPDATE credentials SET secret_hash = NULL;
			DELETE FROM tokens;
			DELETE FROM offers WHERE digest NOT IN (SELECT offer_digest FROM ledgers)`)
		return err
	})
	if err != nil {
		return err
	}
	clients, err := r.store.ids(ctx, `SELECT client_id FROM credentials ORDER BY client_id`)
	for _, client := range clients {
		r.Disabled = append(r.Disabled, string(client))
	}
	return err
}

// endAccess marks each agreement that has not ended, which stops its access even
// if no revocation can be signed, and then signs one.
func (r *restorer) endAccess(ctx context.Context) error {
	ids, err := r.store.ids(ctx, `UPDATE ledgers SET summary = json_set(summary, '$.restored', json('true')) WHERE NOT summary ->> 'ended' RETURNING agreement_id`)
	if err != nil {
		return err
	}
	slices.Sort(ids)
	for batch := range slices.Chunk(ids, maxBatch) {
		if err := r.revokeActive(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) revokeActive(ctx context.Context, ids []wire.ID) error {
	var active []wire.ID
	var jobs []*job
	for _, id := range ids {
		a, err := r.load(ctx, id)
		if err != nil {
			return fmt.Errorf("cannot read agreement %s: %w", wire.Quote(id), err)
		}
		if wire.TimeOf(r.config.Clock()) >= a.Receipt.Body.AccessExpiresAt {
			continue
		}
		active = append(active, id)
		jobs = append(jobs, &job{work: func(st *transaction) ([]byte, error) {
			_, err := st.attest(a, true)
			return nil, err
		}})
	}
	if len(jobs) == 0 {
		return nil
	}
	seen, err := api.Observe(ctx, r.watch)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		j.seen = seen
	}
	r.commit(jobs)
	r.prepareNew()
	for i, j := range jobs {
		switch {
		case j.err == nil:
		case isRefusal(j.err):
			r.Unsigned = append(r.Unsigned, Issue{string(active[i]), j.err.Error()})
		default:
			return j.err
		}
		r.Revoked++
	}
	return nil
}
