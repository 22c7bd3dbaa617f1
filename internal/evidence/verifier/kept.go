package verifier

import (
	"cmp"
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkKept looks for each record that a client kept in the bundle's logs. A
// damaged line is an error, unless the bundle is known to be bad regardless.
func (r *run) checkKept(ctx context.Context) error {
	found, err := r.lookForKept(ctx)
	r.facts.Kept = &claims.KeptCount{Checked: found, Skipped: r.Kept.Lines() - found}
	if len(r.faults) > 0 {
		return ctx.Err()
	}
	return cmp.Or(err, r.Kept.Damage())
}

// lookForKept counts the kept records that the bundle has, and notes those that it omits.
func (r *run) lookForKept(ctx context.Context) (found int, err error) {
	logged := map[wire.Digest]bool{}
	for _, digest := range r.facts.Statuses {
		logged[digest] = true
	}
	for _, payment := range r.facts.Payments {
		logged[payment.Digest] = true
	}
	reports := r.facts.Reports
	for _, record := range r.Kept.Of(r.facts.Agreement.ID) {
		isInPlace := record.HasPlaceAmong(reports.Len()) && reports.At(int(record.Sequence)-1).IntakeDigest == record.Digest
		if isInPlace || logged[record.Digest] {
			found++
			r.facts.KeptApplied = true
			continue
		}
		r.facts.KeptApplied = r.facts.KeptApplied || r.signerOf(record) != nil
		r.add(r.checkOmitted(record))
		if err := cmp.Or(ctx.Err(), r.stopIfFull()); err != nil {
			return found, err
		}
	}
	return found, nil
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
	faults := wire.Faultf(wire.OmittedRecord, "the bundle lacks the %s of %s (%s) on %s",
		record.Kind, record.At, record.Digest, record.Place())
	if record.Claim != nil {
		faults[0].Message += "; it so leaves out " + record.LeftOut()
		faults[0].Hint = "this is the provider's omission, and what the bundle shows for lack of that report is not " +
			"its sender's doing; keep the record and the bundle together as proof"
	}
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
