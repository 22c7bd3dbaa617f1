package query

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// issues is what is wrong in one snapshot, in no order.
type issues struct{ unresolved, findings, gaps []*storage.Item }

// issues returns those that were recorded, and the findings that depend on the trust file.
func (q *Query) issues(v *View) (found issues, err error) {
	found.findings, err = q.signedAfterWithdrawal(v)
	if err != nil || v.Unresolved+v.Findings+v.Gaps == 0 {
		return found, err
	}
	items, err := q.items(v)
	for _, item := range items {
		switch item.Class {
		case storage.UnresolvedItem:
			found.unresolved = append(found.unresolved, item)
		case storage.FindingItem:
			found.findings = append(found.findings, item)
		case storage.GapItem:
			found.gaps = append(found.gaps, item)
		}
	}
	return found, err
}

// named returns them all, by name.
func (i issues) named() []cases.Issue {
	return cases.Issues(slices.Concat(i.unresolved, i.findings, i.gaps))
}

// Findings returns a snapshot's findings, in no order.
func (q *Query) Findings(v *View) ([]*storage.Item, error) {
	found, err := q.issues(v)
	return found.findings, err
}

// findingsOfOthers counts the findings that are not the agent's.
func (i issues) findingsOfOthers() (count int64) {
	for _, finding := range i.findings {
		if metrics.FindingKind(finding.Kind).Party() != metrics.Agent {
			count++
		}
	}
	return count
}

// mayHideCopies reports whether content may have been held at times that no copy
// shows: it was never reported, or its deletion was dated back.
func (i issues) mayHideCopies() bool {
	return slices.ContainsFunc(i.gaps, func(gap *storage.Item) bool {
		return metrics.GapKind(gap.Kind) != metrics.RetentionRestarted
	})
}

// signedAfterWithdrawal returns the findings that no import records, since they
// depend on the trust file. It verifies a snapshot only if its dates allow of one.
func (q *Query) signedAfterWithdrawal(v *View) (findings []*storage.Item, err error) {
	if v.Trust != types.Trusted {
		return nil, nil
	}
	if may, err := q.mayBeWithdrawn(v); !may {
		return nil, q.tolerate(err)
	}
	s, err := q.Files.Snapshot(v.Snapshot)
	if err != nil {
		return nil, q.tolerate(err)
	}
	found, err := q.verifier.Incremental().Verify(s, v.Stamp.Time())
	if err != nil {
		return nil, err
	}
	if found.Facts == nil || len(found.Refusal) > 0 {
		const message = "snapshot %s does not verify as its recorded keys and authority say that it would"
		q.note(storage.Damage(storage.HintThisSnapshot, message, v.Snapshot))
		return nil, nil
	}
	for _, kid := range slices.Sorted(maps.Keys(found.Facts.Withdrawn)) {
		findings = append(findings, &storage.Item{
			Class: storage.FindingItem, Kind: string(metrics.SignedAfterWithdrawal),
			About: string(kid), Count: int64(found.Facts.Withdrawn[kid]),
		})
	}
	return findings, nil
}

func (q *Query) mayBeWithdrawn(v *View) (bool, error) {
	inputs := v.loaded.TrustInputs
	chain, err := q.chainFor(inputs)
	if err != nil {
		return false, err
	}
	profile, err := wire.Parse[wire.Profile](v.Row.Profile)
	withAssets := err != nil || profile.Asset
	scope := rules.Scope{Binding: inputs.Binding, Resource: inputs.Resource}
	latest := derive.Dates(v.Summary).Latest
	for i, signer := range inputs.Signers {
		if signer.Party == "" && chain.MayBeWithdrawn(signer.Kid, scope, withAssets, latest[i]) {
			return true, nil
		}
	}
	return false, nil
}

// chainFor returns the trust file's revisions of an origin, with those that it
// vouches for in this snapshot and in the ones before.
func (q *Query) chainFor(inputs *claims.TrustInputs) (*rules.Chain, error) {
	origin := inputs.Binding.Origin
	if q.chains[origin] == nil {
		put(&q.chains, origin, rules.NewChain(q.anchors.Origins[origin].Revisions))
	}
	var unpinned []*wire.Revision
	for _, bundled := range inputs.Authority {
		if q.chains[origin].Revision(bundled.Digest) != nil {
			continue
		}
		document, _, err := q.Files.Get(storage.FileBlob, bundled.Digest)
		if err != nil {
			return nil, err
		}
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			const message = "revision %d of the authority of %s is missing or changed"
			return nil, storage.Damage(storage.HintEachSnapshot, message, bundled.Number, origin)
		}
		unpinned = append(unpinned, revision)
	}
	if len(unpinned) > 0 {
		q.chains[origin] = rules.NewChain(append(unpinned, q.chains[origin].Revisions()...))
	}
	return q.chains[origin], nil
}
