package claims

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// TrustInputs is all that a trust file has a say on in a valid snapshot, apart from
// its [Dates]. It changes only with a new key or a new authority revision.
// [wire.Encode] and [wire.Decode] store it.
type TrustInputs struct {
	Binding   wire.Binding   `json:"binding"`
	Resource  wire.URL       `json:"resource_url"`
	Agent     wire.ID        `json:"agent_id"` // who signed the acceptance
	Principal wire.ID        `json:"principal_id"`
	Parties   []wire.Party   `json:"parties"`
	Signers   []rules.Signer `json:"signers"`
	Authority []Revision     `json:"authority"` // those in the bundle, oldest first

	// The receipt and the manifest are the two records that a withdrawal voids.
	Receipt   Appointment `json:"receipt"`
	ReceiptAt wire.Time   `json:"receipt_at"`
	Manifest  Appointment `json:"manifest"`
}

// Revision is an authority revision's place in its chain.
type Revision struct {
	Number   wire.Int    `json:"revision"`
	Digest   wire.Digest `json:"digest"`
	IssuedAt wire.Time   `json:"issued_at"`
	// Previous is left out where it is the digest of the entry before.
	Previous *wire.Digest `json:"previous_digest,omitzero"`
}

// Appointment is a service's key, and the revision under which it signed.
type Appointment struct {
	Revision wire.Int `json:"revision"`
	Kid      wire.ID  `json:"kid"`
	Key      wire.JWK `json:"jwk"`
}

// Dates is the part of a snapshot's trust inputs that changes every night.
type Dates struct {
	SnapshotAt wire.Time `json:"snapshot_at"`
	// Latest has, for each of TrustInputs.Signers, the latest date of its records.
	Latest []wire.Time `json:"latest"`
}

// TrustInputs takes the facts of a signed snapshot.
func (f *Facts) TrustInputs() (TrustInputs, Dates) {
	agreement := f.Agreement
	inputs := TrustInputs{
		Binding:   agreement.Binding,
		Resource:  agreement.Offer.Body.ResourceURL,
		Agent:     agreement.Acceptance.Body.ReporterID,
		Principal: agreement.Offer.Body.PrincipalID,
		Parties:   slices.Clone(f.Parties.Listed),
		Authority: f.bundledRevisions(),
		Receipt:   f.appointment(agreement.Receipt.Body.AuthorityDigest, agreement.Receipt.Kid),
		ReceiptAt: agreement.Receipt.Body.IssuedAt,
		Manifest:  f.appointment(f.Manifest.AuthorityDigest, f.ManifestKid),
	}
	dates := Dates{SnapshotAt: f.Manifest.SnapshotAt}
	for _, signer := range f.Signers {
		inputs.Signers = append(inputs.Signers, signer.Signer)
		dates.Latest = append(dates.Latest, signer.Latest)
	}
	return inputs, dates
}

func (f *Facts) appointment(authority wire.Digest, kid wire.ID) Appointment {
	cited := &f.Chain.Revision(authority).Body
	_, key := cited.Key(kid)
	return Appointment{Revision: cited.Revision, Kid: kid, Key: key.JWK}
}

func (f *Facts) bundledRevisions() []Revision {
	var revisions []Revision
	for _, listed := range f.Manifest.Members {
		if wire.PlaceOf(listed.Path).Section != wire.AuthoritySection {
			break
		}
		body := &f.Chain.Revision(listed.Digest).Body
		next := Revision{
			Number: body.Revision, Digest: listed.Digest, IssuedAt: body.IssuedAt, Previous: body.PreviousDigest,
		}
		if len(revisions) > 0 && wire.Same(next.Previous, &revisions[len(revisions)-1].Digest) {
			next.Previous = nil
		}
		revisions = append(revisions, next)
	}
	return revisions
}

// Outlines returns the bundle's revisions without their services: enough to
// place them in a chain, and not to authorize anything.
func (r *TrustInputs) Outlines() []*wire.Revision {
	outlines := make([]*wire.Revision, len(r.Authority))
	for i, revision := range r.Authority {
		body := wire.Authority{
			Origin: r.Binding.Origin, Revision: revision.Number, PreviousDigest: revision.Previous,
			IssuedAt: revision.IssuedAt,
		}
		if body.PreviousDigest == nil && i > 0 {
			body.PreviousDigest = &r.Authority[i-1].Digest
		}
		outlines[i] = &wire.Revision{Body: body, Digest: revision.Digest}
	}
	return outlines
}
