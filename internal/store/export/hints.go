package export

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// remedy tells what only the origin can mend from a wrong key.
func (s *Snapshot) remedy(newest *wire.Authority) string {
	const refresh = "then bring its new revision into the store, as `service refresh` does"
	id := s.Receipt.Binding.ServiceID
	switch service := newest.Bound(s.Receipt.Binding); {
	case service == nil:
		return fmt.Sprintf("the origin has withdrawn service %q, and must appoint it again as it was, "+
			"with `origin appoint --capability %s`; %s", id, wire.ExportEvidence, refresh)
	case !service.Capabilities.Has(wire.ExportEvidence):
		return fmt.Sprintf("the origin must grant service %q %s, with `origin appoint --capability`; %s",
			id, wire.ExportEvidence, refresh)
	case !service.Covers(s.offer.ResourceURL):
		return fmt.Sprintf("the origin has narrowed service %q, and must give it a prefix of the resource again, "+
			"with `origin appoint --prefix`; %s", id, refresh)
	case s.At >= newest.ExpiresAt:
		return "the authority has ended, so the origin must renew it, with `origin renew`; " + refresh
	}
	return fmt.Sprintf("use a current key of service %q, and check that the store holds the origin's newest revision", id)
}

func providerHint(fault wire.Fault) string {
	switch {
	case fault.Code == wire.UnauthorizedSigner && fault.Member == wire.ReceiptPath:
		return "the service made the agreement without the right to, as happens when the origin uploads a revision " +
			"over 5 minutes after writing it; it can never be exported, so have the agent make a new one"
	case fault.Code == wire.UntrustedParty && fault.Member == wire.PartiesPath:
		return "each party needs one role and keys of its own; if the origin listed a party's key as a service's, " +
			"no record of the agreement may cite that revision or a later one"
	}
	switch fault.Code {
	case wire.MissingParent, wire.MissingWrite, wire.MissingRelated:
		return "export again once the agent has sent that report; a service should refuse a report until its refs resolve"
	case wire.UntrustedAuthority:
		return "store every revision of the origin's authority in the documents table, byte for byte"
	case wire.UntrustedParty:
		return "check the parties table: every signer and gateway needs a row, with one role and keys of its own"
	case wire.InventoryMismatch:
		return "store the exact bytes of each policy and terms in the documents table"
	case wire.MissingAsset:
		return "store that asset's signed record in the assets table"
	case wire.ProfileMismatch:
		return "the store's format and the offer's asset_digest decide the profile; a store is never converted"
	}
	return "the store holds a row that the format forbids; line N of a log's first file is the agreement's Nth row " +
		"in that table"
}
