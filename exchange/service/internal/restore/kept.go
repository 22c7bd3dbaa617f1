package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// sent is the records of one agreement that clients kept, each validly signed.
type sent struct {
	payments map[wire.Digest]*wire.Signed[wire.Payment]
	statuses map[wire.Digest]*wire.Signed[wire.Status]
	intakes  map[wire.Digest]keptIntake
	// admissions are those that a gateway's journal holds beside its reports.
	admissions []*wire.Admission
}

// Kept adds the payments, statuses and reports in files of kept records, and tells incomplete of each agreement that
// still lacks a record.
func (r *Restorer) Kept(ctx context.Context, paths []string, incomplete func(id wire.ID, lacks string)) error {
	byAgreement := map[wire.ID]*sent{}
	for _, path := range paths {
		if err := r.readKept(ctx, path, byAgreement); err != nil {
			return err
		}
	}
	if len(paths) > 0 && r.KeptChecked == 0 {
		return errors.New("none of the kept records is of this service, so they cannot show what is lost; " +
			"see that it is the right file, and not empty")
	}
	for _, id := range slices.Sorted(maps.Keys(byAgreement)) {
		lacks, err := r.makeWhole(ctx, id, byAgreement[id])
		if err != nil {
			return fmt.Errorf("agreement %s: %w", wire.Quote(id), err)
		}
		if lacks != "" {
			incomplete(id, lacks)
		}
	}
	return nil
}

// readKept adds a file's authentic records of this service to byAgreement.
func (r *Restorer) readKept(ctx context.Context, path string, byAgreement map[wire.ID]*sent) error {
	chain, err := r.DB.History.Load(ctx)
	if err != nil {
		return err
	}
	file := files.Interruptible(ctx, func() (io.ReadCloser, error) { return files.Open(path) })
	defer file.Close()
	binding, checked := r.DB.Tenant.Binding, 0
	tally, err := kept.ScanSigned(ctx, path, file, func(record *kept.Record, signed kept.Signed) (err error) {
		if !record.Binding.Equal(binding) || record.Signer(chain, rules.Scope{Binding: binding}) == nil {
			return nil
		}
		checked++
		if byAgreement[record.AgreementID] == nil {
			byAgreement[record.AgreementID] = &sent{
				payments: map[wire.Digest]*wire.Signed[wire.Payment]{},
				statuses: map[wire.Digest]*wire.Signed[wire.Status]{},
				intakes:  map[wire.Digest]keptIntake{},
			}
		}
		switch records := byAgreement[record.AgreementID]; record.Kind {
		case wire.KindIntake:
			records.addIntake(record, signed)
		case wire.KindStatus:
			records.statuses[record.Digest], err = wire.Open[wire.Status](signed.Envelope)
		case wire.KindPayment:
			records.payments[record.Digest], err = wire.Open[wire.Payment](signed.Envelope)
		}
		return err
	})
	r.KeptChecked += checked
	r.KeptSkipped += tally.Lines - checked
	return cmp.Or(tally.Damage, err)
}

// makeWhole adds what it can of an agreement's kept records. It says what the agreement still lacks, or returns "".
func (r *Restorer) makeWhole(ctx context.Context, id wire.ID, records *sent) (lacks string, err error) {
	a, err := r.DB.Agreement(ctx, id)
	if errors.Is(err, store.ErrAbsent) {
		return "neither the backup nor a bundle holds it", nil
	}
	if err != nil {
		return "", err
	}
	err = r.DB.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		return r.add(tx, a, func(t *target) error { return t.restoreSent(records) })
	})
	switch lost := len(records.intakes) + len(records.statuses) + len(records.payments); {
	case api.IsRefusal(err):
		return err.Error(), nil
	case err != nil || lost == 0:
		return "", err
	}
	return fmt.Sprintf("acknowledged records are lost (reports: %d, statuses: %d, payments: %d)",
		len(records.intakes), len(records.statuses), len(records.payments)), nil
}

// restoreSent inserts the records that can follow the agreement's logs, and leaves in records only those that are lost.
func (t *target) restoreSent(records *sent) error {
	t.expectAdmissions(records.admissions)
	lifecycle, _, err := t.Lifecycle()
	if err != nil {
		return err
	}
	addPayment := func(payment *wire.Payment) wire.Faults { return t.AddPayment(lifecycle, payment) }
	if len(records.payments) > 0 && t.Profile.Paid {
		if err := appendSent(t, wire.Payments, records.payments, addPayment, t.InsertPayment); err != nil {
			return err
		}
	}
	addStatus := func(status *wire.Status) wire.Faults { return t.AddStatus(lifecycle, status) }
	if err := appendSent(t, wire.Statuses, records.statuses, addStatus, t.InsertStatus); err != nil {
		return err
	}
	// These go last, since an admission must fit the payments and statuses.
	return t.appendReports(records.intakes)
}

// appendSent appends to a log those of the missing records that can follow it. It removes from missing each one that
// the log then has. check is the rule for the log's next line.
func appendSent[T wire.AuthorityRecord](
	t *target, log wire.Section, missing map[wire.Digest]*wire.Signed[T], check func(*T) wire.Faults,
	insert func(*wire.Signed[T]) error,
) error {
	var previous wire.Time
	for sequence := wire.Int(1); ; sequence++ {
		record, err := storage.RecordAt[T](t.Agreement, log, sequence)
		if errors.Is(err, store.ErrAbsent) {
			break
		} else if err != nil {
			return err
		}
		delete(missing, record.Digest)
		previous = timeOf(record)
	}
	inOrder := slices.SortedFunc(maps.Values(missing), func(a, b *wire.Signed[T]) int {
		return cmp.Or(cmp.Compare(timeOf(a), timeOf(b)), cmp.Compare(finality(a.Body), finality(b.Body)))
	})
	for _, record := range inOrder {
		at := timeOf(record)
		if !mayFollow(t, log, record, previous) || len(check(record.Body)) > 0 {
			continue
		}
		t.tx.At = max(t.tx.At, at)
		if err := insert(record); err != nil {
			return err
		}
		delete(missing, record.Digest)
		previous = at
	}
	return nil
}

// mayFollow reports whether a record's signer and time leave the agreement's bundle sound.
func mayFollow[T wire.AuthorityRecord](t *target, log wire.Section, record *wire.Signed[T], previous wire.Time) bool {
	cited := (*record.Body).Cite()
	if t.tx.Clash != nil && !t.tx.Clash.Admits(t.tx.Chain.Revision(cited.Authority)) {
		return false
	}
	_, faults := rules.Verify(t.tx.Chain, record, t.Scope())
	inThePast := cited.At <= t.now
	return len(faults) == 0 && inThePast && len(t.CheckLogTime(log, cited.At, previous)) == 0
}

func timeOf[T wire.AuthorityRecord](record *wire.Signed[T]) wire.Time {
	return (*record.Body).Cite().At
}

// finality orders the records of one second: nothing follows an end or a confirmation.
func finality(body any) int {
	status, isStatus := body.(*wire.Status)
	payment, isPayment := body.(*wire.Payment)
	if isStatus && status.State != wire.Active || isPayment && payment.State == wire.Confirmed {
		return 1
	}
	return 0
}
