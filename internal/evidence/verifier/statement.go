package verifier

import (
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// CheckStatement judges a shipment.jws, as a manifest that has no stamp and no resource. document is
// the authority that came with it, or nil if there is none. It returns the revision that the statement cites.
func CheckStatement(
	statement *wire.Signed[wire.Shipment], document []byte, anchors *rules.Anchors,
) (*wire.Revision, wire.Faults) {
	chain, faults := chainOf(statement.Body, document, anchors)
	if len(faults) == 0 {
		faults = checkStatementSigner(statement, chain, anchors)
	}
	if len(faults) > 0 {
		return nil, wire.At(wire.ShipmentPath, 0, faults)
	}
	return chain.Revision(statement.Body.AuthorityDigest), nil
}

// chainOf returns the known revisions, among which is the one that a statement cites.
func chainOf(statement *wire.Shipment, document []byte, anchors *rules.Anchors) (*rules.Chain, wire.Faults) {
	origin := statement.Binding.Origin
	pinned := anchors.Origins[origin].Revisions
	chain := rules.NewChain(pinned)
	cited := chain.Revision(statement.AuthorityDigest)
	if document == nil && cited == nil || document != nil && wire.DigestOf(document) != statement.AuthorityDigest {
		const message = "it cites authority %s, which is not in the shipment"
		return nil, wire.WithHint(wire.Hints[wire.BadContainer],
			wire.Faultf(wire.UntrustedAuthority, message, statement.AuthorityDigest))
	}
	if cited == nil {
		var err error
		if cited, err = wire.ParseDoc[wire.Authority](document); err != nil {
			return nil, wire.Malformed("authority", err)
		}
		if faults := checkOrigin(cited, origin); len(faults) > 0 {
			return nil, faults
		}
		if !vouchedBy(pinned)[cited.Digest] {
			return nil, explainUnknown(cited, chain)
		}
		chain = rules.NewChain(append(slices.Clip(pinned), cited))
	}
	return chain, slices.Concat(checkOrigin(cited, origin), checkUnbroken(chain, cited))
}

func checkStatementSigner(statement *wire.Signed[wire.Shipment], chain *rules.Chain, anchors *rules.Anchors) wire.Faults {
	authorization, faults := rules.Verify(chain, statement, rules.Scope{Binding: statement.Body.Binding})
	if len(faults) > 0 {
		return faults
	}
	signer := rules.Signer{Thumbprint: authorization.Key.Thumbprint(), Kid: statement.Kid, OfManifest: true}
	_, doubts := anchors.CheckCompromised(signer, statement.Body.ShippedAt, nil)
	for i := range doubts {
		doubts[i].Message = strings.Replace(doubts[i].Message, "the manifest", "the shipment", 1)
	}
	return append(anchors.CheckRevoked(signer), doubts...)
}

// CheckManifestAlone judges the signer of a manifest whose members are not at hand. shipped is the
// revision of its shipment. It finds no fault in one that cites a revision which only those members could show.
func CheckManifestAlone(manifest *wire.Signed[wire.Manifest], shipped *wire.Revision, config Config) wire.Faults {
	r := newRun(config)
	if _, faults := r.checkProfile(manifest.Body); len(faults) > 0 {
		return wire.At(wire.ManifestPath, 0, faults)
	}
	chain := r.Batch.pinnedAuthority(r.Anchors, shipped.Body.Origin).chain
	if chain.Revision(shipped.Digest) == nil {
		chain = rules.NewChain(append(slices.Clip(chain.Revisions()), shipped))
	}
	if chain.Revision(manifest.Body.AuthorityDigest) == nil {
		return nil
	}
	authorization, faults := chain.Authorize(manifest.Body.Cite(), manifest.Kid, rules.Scope{Binding: manifest.Body.Binding})
	if len(faults) == 0 {
		faults, _ = r.checkSignature(wire.ManifestPath, &manifest.Envelope, *authorization.Key, manifest.Body.SnapshotAt)
	}
	for _, use := range r.uses.list {
		_, doubts := r.checkCompromised(use)
		faults = append(faults, doubts...)
	}
	return wire.At(wire.ManifestPath, 0, faults)
}
