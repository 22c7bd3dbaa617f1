package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/restore"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Recovery is what a store is restored from. Each member names files.
type Recovery struct {
	// Backup is what [Store.Backup] wrote. It is only read.
	Backup string
	// Bundles must hold the newest export of every agreement that was exported since the backup. If one is left out,
	// the next export will contradict it. Shipments may be among them: give each of one chain since the backup.
	Bundles []string
	// Kept are files of the records that clients were sent, as verify.Options takes them.
	Kept []string
}

// Restored says what [Restore] did.
type Restored struct {
	Store     string `json:"store"`   // its name, without any password
	Bundles   int    `json:"bundles"` // were verified
	Shipments int    `json:"shipments"`
	// Agreements and Records are those that the backup lacked, and that were restored.
	Agreements int `json:"agreements_taken_back"`
	Records    int `json:"records_taken_back"`
	// Revoked counts the agreements whose access the restore ended.
	Revoked int `json:"revoked"`
	// Disabled lists every client. Each needs a new credential.
	Disabled []string `json:"disabled_clients"`
	// Unsigned lists the agreements whose access has ended, but for which the service could sign no revocation.
	Unsigned []Issue `json:"unsigned_revocations"`
	// Incomplete lists the agreements that lack a record which a client kept, or that the last shipment left unexported.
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

// Restore makes a new store from a backup, or makes nothing. name is as for [Create]. It needs the origin, and all of
// config but its Terms.
//
// It verifies each bundle against the origin's authority, and restores what the backup lacks. A bundle that is faulty,
// or that contradicts the backup or another bundle, stops it. Then it fails closed: since anything may have been
// revoked or disabled after the backup, it revokes every agreement and disables every client. A report that was
// acknowledged after the last export is lost, unless Kept has it beside its intake, and every report before it too.
func Restore(ctx context.Context, name string, from Recovery, config Config) (_ *Restored, err error) {
	var r restorer
	r.Store, err = database.FromBackup(ctx, name, from.Backup, func(path string) error {
		db, err := storage.Open(ctx, path)
		if err != nil {
			return err
		}
		if r.Service, err = newService(db, config); err == nil {
			err = r.run(ctx, from, path)
		}
		return errors.Join(err, db.Close())
	})
	if err != nil {
		return nil, err
	}
	return &r.Restored, nil
}

// restorer is a service that takes no requests.
type restorer struct {
	*Service
	Restored
}

func (r *restorer) run(ctx context.Context, from Recovery, storePath string) error {
	if err := r.Ready(ctx); err != nil {
		return err
	}
	records := restore.Restorer{DB: r.db, Lock: r.lock, Clock: r.config.Clock, Assets: r.fetchAssets}
	bundles, shipments, err := restore.Split(from.Bundles)
	if err != nil {
		return err
	}
	for _, path := range bundles {
		if err := records.Bundle(ctx, path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for _, shipment := range shipments {
		if err := records.Shipment(ctx, shipment.Path, storePath); err != nil {
			return fmt.Errorf("%s: %w", shipment.Path, err)
		}
	}
	noteIncomplete := func(id wire.ID, lacks string) { r.Incomplete = append(r.Incomplete, Issue{string(id), lacks}) }
	if len(shipments) > 0 {
		for _, id := range shipments[len(shipments)-1].Unexported() {
			noteIncomplete(id, "the last shipment left it unexported, so its newest records may be lost")
		}
	}
	if err := records.Kept(ctx, from.Kept, noteIncomplete); err != nil {
		return err
	}
	r.Bundles, r.Shipments = len(bundles), len(shipments)
	r.Agreements, r.Records = records.Agreements, records.Records
	r.KeptChecked, r.KeptSkipped = records.KeptChecked, records.KeptSkipped
	if err := r.endCredentials(ctx); err != nil {
		return err
	}
	return r.endAccess(ctx)
}

func (r *restorer) endCredentials(ctx context.Context) error {
	return r.db.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		// A party that was restored may be one whose key the origin has listed.
		for _, revision := range tx.Chain.Revisions() {
			if err := tx.BarParties(revision); err != nil {
				return err
			}
		}
		clients, err := tx.Clients()
		if err != nil {
			return err
		}
		r.Disabled = []string{}
		for _, client := range clients {
			client.SecretHash = ""
			if err := tx.SetClient(client); err != nil {
				return err
			}
			r.Disabled = append(r.Disabled, string(client.ID))
		}
		// An open offer may have been accepted since, and a second receipt would be a fork.
		return tx.DropOpenOffers()
	})
}

// endAccess marks each agreement that has not ended as restored, and then signs its revocation. The mark stops access
// even if none can be signed.
func (r *restorer) endAccess(ctx context.Context) error {
	var ids []wire.ID
	err := r.db.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		open, err := tx.Summaries(func(summary *storage.Summary) bool { return !summary.Ended })
		if err != nil {
			return err
		}
		ids = slices.Sorted(maps.Keys(open))
		for id, summary := range open {
			summary.Restored = true
			if err := tx.SetSummary(id, summary); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(ids, storage.MaxBatch) {
		if err := r.revokeActive(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) revokeActive(ctx context.Context, ids []wire.ID) error {
	var active []*rules.Agreement
	for _, id := range ids {
		a, err := r.db.Agreement(ctx, id)
		if err != nil {
			return fmt.Errorf("cannot read agreement %s: %w", wire.Quote(id), err)
		}
		if wire.TimeOf(r.config.Clock()) < a.Receipt.Body.AccessExpiresAt {
			active = append(active, a)
		}
	}
	if len(active) == 0 {
		return nil
	}
	seen, err := observe(ctx, r.watch)
	if err != nil {
		return err
	}
	revoke := func(l *lockedAgreement) ([]byte, error) {
		_, err := l.attest(true)
		return nil, err
	}
	var jobs []*storage.Job
	for _, a := range active {
		jobs = append(jobs, r.job(nil, seen, onAgreement(a, revoke)))
	}
	r.db.Commit(jobs, r.config.Clock)
	for i, j := range jobs {
		switch {
		case j.Err == nil:
		case api.IsRefusal(j.Err):
			r.Unsigned = append(r.Unsigned, Issue{string(active[i].ID), j.Err.Error()})
		default:
			return j.Err
		}
		r.Revoked++
	}
	return nil
}
