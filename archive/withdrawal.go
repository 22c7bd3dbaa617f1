package archive

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// signedAfterWithdrawal returns the findings that no import records, since they
// depend on the trust file. It verifies a snapshot only if its dates allow of one.
func (q *inquiry) signedAfterWithdrawal(v *view) ([]*storage.Item, error) {
	if v.trust != Trusted {
		return nil, nil
	}
	if may, err := q.mayBeWithdrawn(v); !may {
		return nil, q.note(err)
	}
	s, err := q.files.Snapshot(v.Snapshot)
	if err != nil {
		return nil, q.note(err)
	}
	found, err := (&lineage{verifying: q.verifying}).verify(s, v.stamp.time())
	if err != nil {
		return nil, err
	}
	if found.facts == nil || len(found.refusal) > 0 {
		return nil, q.note(storage.Damage(storage.HintThisSnapshot, "snapshot %s does not verify as its recorded keys and authority say that it would", v.Snapshot))
	}
	var findings []*storage.Item
	for _, kid := range slices.Sorted(maps.Keys(found.facts.Withdrawn)) {
		findings = append(findings, &storage.Item{
			Class: storage.FindingItem, Kind: string(metrics.SignedAfterWithdrawal), About: string(kid), Count: int64(found.facts.Withdrawn[kid]),
		})
	}
	return findings, nil
}

func (q *inquiry) mayBeWithdrawn(v *view) (bool, error) {
	chain, err := q.chainFor(v.reliance)
	if err != nil {
		return false, err
	}
	profile, err := wire.Parse[wire.Profile](v.subject.Profile)
	withAssets := err != nil || profile.Asset
	scope := rules.Scope{Binding: v.reliance.Binding, Resource: v.reliance.Resource}
	latest := datesOf(v.Summary).Latest
	for i, signer := range v.reliance.Signers {
		if signer.Party == "" && chain.MayBeWithdrawn(signer.Kid, scope, withAssets, latest[i]) {
			return true, nil
		}
	}
	return false, nil
}

// chainFor returns the trust file's revisions of an origin, with those that it
// vouches for in this snapshot and in the ones before.
func (q *inquiry) chainFor(reliance *claims.TrustInputs) (*rules.Chain, error) {
	origin := reliance.Binding.Origin
	if q.chains[origin] == nil {
		put(&q.chains, origin, rules.NewChain(q.anchors.Origins[origin].Revisions))
	}
	var unpinned []*wire.Revision
	for _, bundled := range reliance.Authority {
		if q.chains[origin].Revision(bundled.Digest) != nil {
			continue
		}
		document, _, err := q.files.Get(storage.FileBlob, bundled.Digest)
		if err != nil {
			return nil, err
		}
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			return nil, storage.Damage(storage.HintEachSnapshot, "revision %d of the authority of %s is missing or changed", bundled.Number, origin)
		}
		unpinned = append(unpinned, revision)
	}
	if len(unpinned) > 0 {
		q.chains[origin] = rules.NewChain(append(unpinned, q.chains[origin].Revisions()...))
	}
	return q.chains[origin], nil
}
