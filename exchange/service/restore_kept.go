package service

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

const maxKeptBytes = 2 << 30

// sent is the records of one agreement that clients kept, each validly signed.
type sent struct {
	payments map[wire.Digest]*wire.Signed[wire.Payment]
	statuses map[wire.Digest]*wire.Signed[wire.Status]
	intakes  map[wire.Digest]wire.Int // the sequence of each
}

// restoreKept names the agreements that lack a kept record. A payment or a status
// is whole in itself, and is taken back. An intake is nothing without its report.
func (r *restorer) restoreKept(ctx context.Context, paths []string) error {
	byAgreement, err := r.readKept(ctx, paths)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(byAgreement)) {
		lacks, err := r.makeWhole(ctx, id, byAgreement[id])
		if err != nil {
			return fmt.Errorf("agreement %s: %w", wire.Quote(id), err)
		}
		if lacks != "" {
			r.Incomplete = append(r.Incomplete, Issue{string(id), lacks})
		}
	}
	return nil
}

func (r *restorer) readKept(ctx context.Context, paths []string) (map[wire.ID]*sent, error) {
	chain, err := r.store.history.Load(ctx)
	if err != nil {
		return nil, err
	}
	sorter := keptSorter{chain: chain, binding: r.store.tenant.Binding, byAgreement: map[wire.ID]*sent{}}
	for _, path := range paths {
		err := files.ReadLines(path, maxKeptBytes, func(number int, line string) error {
			envelope, err := kept.ParseLine(line)
			switch {
			case errors.Is(err, kept.ErrNoRecord):
				return fmt.Errorf("%s: line %d %w", path, number, err)
			case err == nil && sorter.add(envelope):
				r.KeptChecked++
			default:
				r.KeptSkipped++
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	if len(paths) > 0 && r.KeptChecked == 0 {
		return nil, errors.New("none of the kept records is of this service, so they cannot show what is lost; " +
			"see that it is the right file, and not empty")
	}
	return sorter.byAgreement, nil
}

type keptSorter struct {
	chain       *rules.Chain
	binding     wire.Binding
	byAgreement map[wire.ID]*sent
}

// add reports whether a record is an authentic record of this service.
func (k keptSorter) add(envelope wire.Envelope) bool {
	if intake := authentic[wire.Intake](k, envelope); intake != nil && intake.Body.Binding.Equal(k.binding) {
		k.of(intake.Body.AgreementID).intakes[intake.Digest] = intake.Body.Sequence
		return true
	}
	if status := authentic[wire.Status](k, envelope); status != nil && status.Body.Binding.Equal(k.binding) {
		k.of(status.Body.AgreementID).statuses[status.Digest] = status
		return true
	}
	if payment := authentic[wire.Payment](k, envelope); payment != nil && payment.Body.Binding.Equal(k.binding) {
		k.of(payment.Body.AgreementID).payments[payment.Digest] = payment
		return true
	}
	return false
}

func authentic[T wire.AuthorityRecord](k keptSorter, envelope wire.Envelope) *wire.Signed[T] {
	record, err := wire.Open[T](envelope)
	if err != nil {
		return nil
	}
	if _, faults := rules.Verify(k.chain, record, rules.Scope{Binding: k.binding}); len(faults) > 0 {
		return nil
	}
	return record
}

func (k keptSorter) of(id wire.ID) *sent {
	if k.byAgreement[id] == nil {
		k.byAgreement[id] = &sent{
			payments: map[wire.Digest]*wire.Signed[wire.Payment]{},
			statuses: map[wire.Digest]*wire.Signed[wire.Status]{},
			intakes:  map[wire.Digest]wire.Int{},
		}
	}
	return k.byAgreement[id]
}

// makeWhole says what the agreement still lacks, or returns "".
func (r *restorer) makeWhole(ctx context.Context, id wire.ID, records *sent) (lacks string, err error) {
	a, err := r.load(ctx, id)
	if errors.Is(err, store.ErrAbsent) {
		return "neither the backup nor a bundle holds it", nil
	}
	if err != nil {
		return "", err
	}
	err = r.transact(ctx, func(st *transaction) error {
		l, err := st.open(a)
		if err != nil {
			return err
		}
		before := l.records()
		if err := l.restoreSent(records); err != nil {
			return err
		}
		r.Records += l.records() - before
		return nil
	})
	switch lost := len(records.intakes) + len(records.statuses) + len(records.payments); {
	case isRefusal(err):
		return err.Error(), nil
	case err != nil || lost == 0:
		return "", err
	}
	return fmt.Sprintf("acknowledged records are lost (reports: %d, statuses: %d, payments: %d)", len(records.intakes), len(records.statuses), len(records.payments)), nil
}

// restoreSent leaves in records only what is lost.
func (l *lockedAgreement) restoreSent(records *sent) error {
	for digest, sequence := range records.intakes {
		err := l.requireSame(digest, `SELECT intake FROM intakes WHERE agreement_id = ? AND sequence = ?`, sequence)
		if err == nil {
			delete(records.intakes, digest)
		} else if !errors.Is(err, errFork) && !errors.Is(err, store.ErrAbsent) {
			return err
		}
	}
	lifecycle, _, err := l.lifecycle()
	if err != nil {
		return err
	}
	addPayment := func(payment *wire.Payment) wire.Faults { return l.Agreement.AddPayment(lifecycle, payment) }
	if len(records.payments) > 0 && l.Profile.Paid {
		if err := appendSent(l, wire.Payments, "payments", records.payments, addPayment, l.insertPayment); err != nil {
			return err
		}
	}
	addStatus := func(status *wire.Status) wire.Faults { return l.Agreement.AddStatus(lifecycle, status) }
	return appendSent(l, wire.Statuses, "status_attestations", records.statuses, addStatus, l.insertStatus)
}

// appendSent removes from missing the records that a log has, and then those that it
// can take at its end. check is the rule for the log's next line.
func appendSent[T wire.AuthorityRecord](l *lockedAgreement, log wire.Section, table string, missing map[wire.Digest]*wire.Signed[T], check func(*T) wire.Faults, keep func(*wire.Signed[T]) error) error {
	var previous wire.Time
	err := eachStored(l, table, func(record *wire.Signed[T]) {
		delete(missing, record.Digest)
		previous = timeOf(record)
	})
	if err != nil {
		return err
	}
	inOrder := slices.SortedFunc(maps.Values(missing), func(a, b *wire.Signed[T]) int {
		return cmp.Or(cmp.Compare(timeOf(a), timeOf(b)), cmp.Compare(finality(a.Body), finality(b.Body)))
	})
	for _, record := range inOrder {
		at := timeOf(record)
		if !mayFollow(l, log, record, previous) || len(check(record.Body)) > 0 {
			continue
		}
		l.at = max(l.at, at)
		if err := keep(record); err != nil {
			return err
		}
		delete(missing, record.Digest)
		previous = at
	}
	return nil
}

// mayFollow reports whether a record's signer and time leave the agreement's bundle sound.
func mayFollow[T wire.AuthorityRecord](l *lockedAgreement, log wire.Section, record *wire.Signed[T], previous wire.Time) bool {
	cited := (*record.Body).Cite()
	if l.clash != nil && !l.clash.Admits(l.chain.Revision(cited.Authority)) {
		return false
	}
	_, faults := rules.Verify(l.chain, record, l.Scope())
	inThePast := cited.At <= wire.TimeOf(l.service.config.Clock())
	return len(faults) == 0 && inThePast && len(l.CheckLogTime(log, cited.At, previous)) == 0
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

func eachStored[T wire.Record](l *lockedAgreement, table string, each func(*wire.Signed[T])) error {
	return sqlite.Each(l.ctx, l.Tx, func(rows *sql.Rows) error {
		var token string
		if err := rows.Scan(&token); err != nil {
			return err
		}
		record, err := wire.ParseSigned[T](token)
		if err == nil {
			each(record)
		}
		return err
	}, `SELECT jws FROM `+table+` WHERE agreement_id = ? ORDER BY sequence`, l.ID)
}
