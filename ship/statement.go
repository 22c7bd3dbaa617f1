package ship

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
)

// signer is the service whose shipment this is.
type signer struct {
	wire.Signer
	binding   wire.Binding
	authority *wire.Revision
}

// chooseSigner finds the service that the key may export for.
func (n *night) chooseSigner(ctx context.Context) (*signer, error) {
	public, err := wire.PublicOf(n.order.Key)
	if err != nil {
		return nil, err
	}
	newest, err := n.newestRevisions(ctx)
	if err != nil {
		return nil, err
	}
	var found []*signer
	refusal := fmt.Errorf("the store %s has no authority issued by %s that lists it", n.storeName, n.order.At)
	for _, revision := range newest {
		for _, service := range revision.Body.Services {
			if !slices.ContainsFunc(service.Keys, func(key wire.ServiceKey) bool { return key.JWK == public }) {
				continue
			}
			s := &signer{wire.Signer{Key: n.order.Key}, service.Binding(revision.Body.Origin), revision}
			s.Kid, err = rules.SigningKid(&revision.Body, wire.KindShipment, public, rules.Scope{Binding: s.binding}, n.order.At)
			if err != nil {
				refusal = err
				continue
			}
			found = append(found, s)
		}
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("the key cannot sign a shipment: %w; use a current key of the service, "+
			"and check that the store holds the origin's newest revision", refusal)
	case len(found) > 1:
		return nil, fmt.Errorf("the key signs for %s and for %s; name the origin, and keep a state for each",
			found[0].binding.Origin, found[1].binding.Origin)
	}
	return found[0], n.bind(found[0].binding)
}

// newestRevisions returns the newest of each origin that may be meant.
func (n *night) newestRevisions(ctx context.Context) ([]*wire.Revision, error) {
	meant := cmp.Or(wire.Origin(n.options.Origin), n.state.Origin)
	newest := map[wire.Origin]*wire.Revision{}
	err := n.exporter.Together(ctx, func(r *export.Reading) error {
		all, err := r.Revisions()
		for _, revision := range all {
			body, other := &revision.Body, newest[revision.Body.Origin]
			if body.IssuedAt <= n.order.At && (other == nil || other.Body.Revision < body.Revision) {
				newest[body.Origin] = revision
			}
		}
		return err
	})
	if revision := newest[meant]; revision != nil {
		return []*wire.Revision{revision}, err
	}
	if n.options.Origin != "" {
		return nil, err
	}
	byOrigin := func(a, b *wire.Revision) int { return cmp.Compare(a.Body.Origin, b.Body.Origin) }
	return slices.SortedFunc(maps.Values(newest), byOrigin), err
}

// bind starts the next state, unless the last is another service's.
func (n *night) bind(binding wire.Binding) error {
	last := n.state
	if last.Sequence > 0 && (last.Origin != binding.Origin || last.ServiceID != binding.ServiceID) {
		return fmt.Errorf("the state %s is of service %q of %s, but the key signs for service %q of %s; "+
			"keep a state for each", n.options.State, last.ServiceID, last.Origin, binding.ServiceID, binding.Origin)
	}
	n.order.Binding = binding
	n.next = &state{
		Origin: binding.Origin, ServiceID: binding.ServiceID, Sequence: last.Sequence + 1, ShippedAt: n.order.At,
		Agreements: map[string]*shipped{},
	}
	return nil
}

func (n *night) signStatement(s *signer) (*wire.Signed[wire.Shipment], error) {
	body := wire.Shipment{
		Binding: s.binding, AuthorityDigest: s.authority.Digest, Sequence: n.next.Sequence, ShippedAt: n.order.At,
		Unexported: []wire.ID{},
	}
	if n.state.Sequence > 0 {
		body.PreviousDigest = &n.state.Last
	}
	for _, refused := range n.result.Refused {
		// A row whose key is no id is of no agreement that the service could have signed.
		if id, err := wire.Parse[wire.ID](refused.AgreementID); err == nil {
			body.Unexported = append(body.Unexported, id)
		}
	}
	n.writer.Describe(&body)
	token, err := s.SignPayload(wire.KindShipment, wire.Encode(body))
	if err != nil {
		return nil, err
	}
	if faults := verifier.CheckLimit(wire.ShipmentPath, "the statement", int64(len(token)), wire.MaxManifestBytes); len(faults) > 0 {
		return nil, faults
	}
	return wire.ParseSigned[wire.Shipment](token)
}
