package verifier

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkKept looks for each record that a client kept in the bundle's logs. A
// damaged line is an error, unless the bundle is known to be bad regardless.
func (r *run) checkKept(ctx context.Context) error {
	search := r.newKeptSearch()
	err := search.run(ctx)
	r.facts.Kept = &claims.KeptCount{Checked: search.checked, PassedOver: search.lines - search.checked}
	if len(r.faults) > 0 {
		return ctx.Err()
	}
	return err
}

type keptSearch struct {
	bundle         *run
	logged         map[wire.Digest]bool // the statuses and payments
	lines, checked int
}

func (r *run) newKeptSearch() *keptSearch {
	logged := map[wire.Digest]bool{}
	for _, digest := range r.facts.Statuses {
		logged[digest] = true
	}
	for _, payment := range r.facts.Payments {
		logged[payment.Digest] = true
	}
	return &keptSearch{bundle: r, logged: logged}
}

func (k *keptSearch) run(ctx context.Context) error {
	var damage error
	if index := k.bundle.KeptIndex; index != nil {
		k.lines, damage = index.Lines(), index.Damage()
		for _, record := range index.Of(k.bundle.facts.Agreement.ID) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := k.lookFor(record); err != nil {
				return err
			}
		}
	}
	if k.bundle.Kept == nil {
		return damage
	}
	tally, err := kept.Scan(ctx, "", k.bundle.Kept, k.lookFor)
	k.lines += tally.Lines
	switch {
	case err != nil:
		return err
	case damage != nil:
		return damage
	}
	return tally.Damage
}

func (k *keptSearch) lookFor(record *kept.Record) error {
	reports := k.bundle.facts.Reports
	hasPlace := record.HasPlaceAmong(reports.Len())
	found := k.logged[record.Digest] || hasPlace && reports.At(int(record.Sequence)-1).IntakeDigest == record.Digest
	if found {
		k.checked++
		k.bundle.facts.KeptApplied = true
		return nil
	}
	if !k.bundle.facts.KeptApplied {
		k.bundle.facts.KeptApplied = k.bundle.signerOf(record) != nil
	}
	k.bundle.add(k.bundle.checkOmitted(record))
	return k.bundle.stopIfFull()
}

// checkOmitted takes a record that is not in its log, and returns a fault if it
// should have been.
func (r *run) checkOmitted(record *kept.Record) wire.Faults {
	if !record.IsDueIn(r.facts.Manifest.SnapshotAt, r.facts.Reports.Len()) {
		return nil
	}
	key := r.signerOf(record)
	if key == nil {
		return nil
	}
	thumbprint := r.Batch.thumbprint(*key)
	faults := wire.Faultf(wire.OmittedRecord, "the bundle lacks the %s of %s (%s) on %s", record.Kind, record.At, record.Digest, record.Place())
	// It counts all the same, or reporting a theft would hide an omission.
	if since, compromised := r.Anchors.Compromised[thumbprint]; compromised {
		faults[0].Message += "; its key is compromised since " + since.String() + ", so a thief could have made it"
		faults[0].Hint = "keep the record and the bundle together, with anything that shows when the record was received"
	}
	return faults
}

// signerOf returns nil unless the record is of this agreement, and validly signed
// by a key that is not revoked.
func (r *run) signerOf(record *kept.Record) *wire.JWK {
	agreement := r.facts.Agreement
	if record.AgreementID != agreement.ID || !record.Binding.Equal(agreement.Binding) {
		return nil
	}
	key := record.Signer(r.facts.Chain, agreement.Scope())
	if key == nil || r.Anchors.Revoked[r.Batch.thumbprint(*key)] {
		return nil
	}
	return key
}
