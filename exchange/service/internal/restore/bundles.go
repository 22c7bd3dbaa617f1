// Package restore adds to a backup of the service's store the records that it lacks, from bundles and from the records
// that clients kept. It signs nothing.
package restore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

var errFork = errors.New("it contradicts the backup or an earlier bundle, so the history has already forked; " +
	"leave out the side that is not to go on")

// Restorer adds records to DB, and counts them. Each row is dated by its own record, not by the clock.
type Restorer struct {
	DB *storage.DB
	// Lock is [storage.Tx.Lock], with the service's refusal of a void agreement.
	Lock  func(*storage.Tx, *rules.Agreement) (*storage.Agreement, error)
	Clock func() time.Time
	// Assets fetches from the origin an asset and its dependencies, as far as the store lacks them.
	Assets func(context.Context, *rules.Chain, wire.Digest) ([]*wire.Signed[wire.Asset], error)

	Agreements, Records      int // that were added
	KeptChecked, KeptSkipped int // the kept records of this service, and all other lines
}

// target is an agreement that records are being added to.
type target struct {
	*storage.Agreement
	tx       *storage.Tx
	now      wire.Time
	restorer *Restorer
	// expected are kept admissions that the log may lack, oldest first.
	expected []*wire.Admission
}

// add locks an agreement for work, and counts the records that work inserts.
func (r *Restorer) add(tx *storage.Tx, a *rules.Agreement, work func(*target) error) error {
	locked, err := r.Lock(tx, a)
	if err != nil {
		return err
	}
	lines := func() int { return int(locked.Payments + locked.Statuses + locked.Admissions + locked.Reports) }
	before := lines()
	if err := work(&target{Agreement: locked, tx: tx, now: wire.TimeOf(r.Clock()), restorer: r}); err != nil {
		return err
	}
	r.Records += lines() - before
	return nil
}

// Bundle verifies a bundle, and adds what the store lacks of it. It fails if the two contradict each other.
func (r *Restorer) Bundle(ctx context.Context, path string) error {
	facts, err := r.verifyBundle(ctx, path)
	if err != nil {
		return err
	}
	return r.DB.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		if err := restoreParties(tx, facts); err != nil {
			return err
		}
		if err := r.restoreAgreement(tx, facts); err != nil {
			return err
		}
		return r.add(tx, facts.Agreement, func(t *target) error {
			return eachLogLine(path, facts.Manifest, t.restoreLine)
		})
	})
}

func (r *Restorer) verifyBundle(ctx context.Context, path string) (*claims.Facts, error) {
	chain, err := r.DB.History.Load(ctx)
	if err != nil {
		return nil, err
	}
	source, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	binding := r.DB.Tenant.Binding
	anchors := &rules.Anchors{
		Origins: map[wire.Origin]rules.OriginAnchors{binding.Origin: {Revisions: chain.Revisions()}},
	}
	facts, err := verifier.Run(ctx, source, verifier.Config{Anchors: anchors})
	if err != nil {
		return nil, err
	}
	if a := facts.Agreement; !a.Binding.Equal(binding) || store.KindOf(a.Profile) != r.DB.Kind {
		return nil, fmt.Errorf("it holds a %s agreement of service %s, which is not this store's; leave it out",
			a.Profile, wire.Quote(a.Binding.ServiceID))
	}
	return facts, nil
}

// restoreParties adds the keys of a bundle's parties. A client that the backup lacks gets a row with no secret.
func restoreParties(tx *storage.Tx, facts *claims.Facts) error {
	for _, party := range facts.Parties.Listed {
		known, err := tx.Party(party.PartyID)
		if err != nil {
			return err
		}
		if slices.Contains(known, party) {
			continue
		}
		if len(known) > 0 && known[0].Role != party.Role {
			return fmt.Errorf("party %s: %w", wire.Quote(party.PartyID), errFork)
		}
		if err := tx.AddParty(party); err != nil {
			return err
		}
		if err := restoreClient(tx, party, facts.Agreement); err != nil {
			return err
		}
	}
	return nil
}

func restoreClient(tx *storage.Tx, party wire.Party, a *rules.Agreement) error {
	if known, err := tx.Client(party.PartyID); known != nil || err != nil {
		return err
	}
	client := storage.Client{ID: party.PartyID, Role: exchange.Role(party.Role)}
	switch client.Role {
	case exchange.Agent:
		client.Principal = a.Offer.Body.PrincipalID
	case exchange.Gateway:
		client.Prefixes = storage.DefaultPrefixes(a.Binding.Origin)
	}
	return tx.SetClient(client)
}

func (r *Restorer) restoreAgreement(tx *storage.Tx, facts *claims.Facts) error {
	a := facts.Agreement
	receipt, err := tx.Receipt(a.ID, a.Offer.Digest)
	known, err := storage.Found(err)
	switch {
	case err != nil:
		return err
	case known && receipt.Digest != a.Receipt.Digest:
		return fmt.Errorf("%s: %w", wire.ReceiptPath, errFork)
	case known:
		return nil
	}
	if err := tx.AddDocument(store.PolicyDocument, a.Policy.Bytes); err != nil {
		return err
	}
	if err := tx.AddDocument(store.TermsDocument, facts.TermsText); err != nil {
		return err
	}
	if err := tx.InsertOffer(a); err != nil {
		return err
	}
	r.Agreements++
	return tx.InsertAgreement(a)
}

// eachLogLine reads a verified bundle a second time, and passes on only bytes that its manifest lists. number counts
// from 1 through a whole log.
func eachLogLine(
	path string, manifest *wire.Manifest, take func(log wire.Section, number wire.Int, line []byte) error,
) error {
	source, err := bundle.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	if _, _, err := source.Next(); err != nil {
		return err
	}
	for _, listed := range manifest.Members {
		if _, _, err := source.Next(); err != nil {
			return err
		}
		place := wire.PlaceOf(listed.Path)
		if place.Section < wire.Payments {
			continue
		}
		segment, err := io.ReadAll(io.LimitReader(source, int64(listed.Bytes)))
		if err != nil {
			return err
		}
		if wire.DigestOf(segment) != listed.Digest {
			return errors.New("it changed while it was read; try again")
		}
		for i, line := range slices.Collect(bytes.Lines(segment)) {
			number := wire.Int((place.Number-1)*wire.SegmentLines + i + 1)
			if err := take(place.Section, number, line); err != nil {
				return fmt.Errorf("%s line %d: %w", listed.Path, i+1, err)
			}
		}
	}
	return nil
}

// restoreLine appends a line that the store lacks. One that it has must be the same.
func (t *target) restoreLine(log wire.Section, number wire.Int, text []byte) error {
	switch log {
	case wire.Payments:
		return restoreSigned[wire.Payment, wire.PaymentLine](t, log, number, t.Payments, text, t.InsertPayment)
	case wire.Statuses:
		return restoreSigned[wire.Status, wire.StatusLine](t, log, number, t.Statuses, text, t.InsertStatus)
	case wire.Admissions:
		return t.restoreAdmission(number, text)
	case wire.Reports:
		return t.restoreReport(number, text)
	}
	asset, err := recordIn[wire.Asset, wire.AssetLine](text)
	if err != nil {
		return err
	}
	return t.tx.InsertAsset(asset)
}

// restoreSigned is restoreLine for a payment or a status, in a log that has length lines.
func restoreSigned[T wire.AuthorityRecord, Line tokenLine](
	t *target, log wire.Section, number, length wire.Int, text []byte, insert func(*wire.Signed[T]) error,
) error {
	record, err := recordIn[T, Line](text)
	if err != nil {
		return err
	}
	if number <= length {
		return requireSame[T](t, log, number, record.Digest)
	}
	t.tx.At = max(t.tx.At, timeOf(record))
	return insert(record)
}

func (t *target) restoreAdmission(number wire.Int, text []byte) error {
	admission, err := wire.Decode[wire.Admission](text)
	if err != nil {
		return err
	}
	if number > t.Admissions {
		t.tx.At = max(t.tx.At, admission.AdmittedAt)
		return t.InsertAdmission(admission)
	}
	held, err := t.AdmissionAt(number)
	if err == nil && !bytes.Equal(held, wire.Encode(admission)) {
		return errFork
	}
	return err
}

func (t *target) restoreReport(number wire.Int, text []byte) error {
	line, err := wire.Decode[wire.ReportLine](text)
	if err != nil {
		return err
	}
	intake, err := wire.ParseSigned[wire.Intake](line.Intake)
	if err != nil {
		return err
	}
	if number <= t.Reports {
		return requireSame[wire.Intake](t, wire.Reports, number, intake.Digest)
	}
	report, err := wire.ParseSigned[wire.Report](line.Report)
	if err != nil {
		return err
	}
	lineage, err := t.Resolve(report.Body)
	if err != nil {
		return err
	}
	t.tx.At = max(t.tx.At, intake.Body.ReceivedAt)
	return t.InsertReport(report, intake, lineage)
}

// requireSame returns errFork unless the store has that very record at a place in a log.
func requireSame[T wire.Record](t *target, log wire.Section, number wire.Int, digest wire.Digest) error {
	stored, err := storage.RecordAt[T](t.Agreement, log, number)
	if err == nil && stored.Digest != digest {
		return errFork
	}
	return err
}

// tokenLine is a log's line that holds one signed record.
type tokenLine interface{ Token() string }

func recordIn[T wire.Record, Line tokenLine](text []byte) (*wire.Signed[T], error) {
	line, err := wire.Decode[Line](text)
	if err != nil {
		return nil, err
	}
	return wire.ParseSigned[T]((*line).Token())
}
