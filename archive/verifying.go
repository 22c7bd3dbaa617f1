package archive

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// anchorsOf returns nil only for nil roots. Empty ones trust nothing.
func anchorsOf(roots *trust.Roots) *rules.Anchors {
	if roots == nil {
		return nil
	}
	return cmp.Or(sealed.Open(roots), new(rules.Anchors))
}

// verifying is what the verifications of one run share. It is safe for concurrent use.
type verifying struct {
	ctx    context.Context
	config verifier.Config
	// anchors is the trust file, or nil. The verifier is not told of its compromised
	// keys: a reassessment applies them, and so needs no stamp put together.
	anchors, undated *rules.Anchors
	// own has anchors that trust a snapshot's authority and nothing else, by its files.
	own sync.Map
}

func newVerifying(ctx context.Context, anchors *rules.Anchors, referenceCrypto bool) *verifying {
	v := &verifying{ctx: ctx, anchors: anchors, config: verifier.Config{Batch: verifier.NewBatch(), ReferenceCrypto: referenceCrypto}}
	if anchors != nil {
		v.undated = new(*anchors)
		v.undated.Compromised = nil
	}
	return v
}

// verdict is what a stored snapshot turns out to be.
type verdict struct {
	// facts is nil after damage, and for a refused snapshot whose authority has a
	// gap that only a trust file can fill.
	facts       *claims.Facts
	refusal     wire.Faults // by the trust file
	damage      wire.Faults
	compromised []rules.Compromise
}

// lineage verifies related snapshots oldest first, and so each line once.
type lineage struct {
	*verifying
	earlier *claims.Facts
}

// verify takes the time of the snapshot's earliest trusted stamp, or nil.
func (l *lineage) verify(s *blobs.Snapshot, stampedAt *wire.Time) (verdict, error) {
	// After one refusal the next is likely, and would be paid for from the first line.
	if l.anchors == nil || l.earlier != nil && l.earlier.Anchors != l.undated {
		v, err := l.verifyByItself(s)
		if err != nil || l.anchors == nil || len(v.damage) > 0 {
			return v, err
		}
		if v.facts != nil {
			if v = l.reassess(v.facts, stampedAt); len(v.refusal) > 0 {
				return v, nil
			}
		}
	}
	facts, refusal, err := l.run(s, l.undated)
	if err != nil {
		return verdict{}, err
	}
	if facts != nil {
		return l.reassess(facts, stampedAt), nil
	}
	v, err := l.verifyByItself(s)
	v.refusal = refusal
	return v, err
}

func (v *verifying) reassess(facts *claims.Facts, stampedAt *wire.Time) verdict {
	if facts.Anchors == v.undated && stampedAt == nil && len(v.anchors.Compromised) == 0 {
		return verdict{facts: facts}
	}
	reliance, dates := facts.TrustInputs()
	assessment := verifier.Reassess(&reliance, dates, v.anchors, stampedAt)
	return verdict{facts: facts, refusal: assessment.Faults, compromised: assessment.Compromised}
}

func (l *lineage) run(s *blobs.Snapshot, anchors *rules.Anchors) (*claims.Facts, wire.Faults, error) {
	config := l.config
	config.Anchors = anchors
	config.Earlier = l.earlier
	facts, err := verifier.Run(l.ctx, s.Source(), config)
	if err == nil {
		l.earlier = facts
	}
	faults, err := storage.Split(err)
	return facts, faults, err
}

// verifyByItself tells damage from a loss of trust. A snapshot is intact if it
// has every file, and is valid for someone who trusts its own authority.
func (l *lineage) verifyByItself(s *blobs.Snapshot) (v verdict, err error) {
	var refusal wire.Faults
	own, err := l.ownAuthority(s)
	if err == nil {
		v.facts, refusal, err = l.run(s, own)
	}
	if _, err := storage.Split(err); err != nil || v.facts != nil {
		return v, err
	}
	// The verifier stops at the first lost file, or before it reads any.
	for _, listed := range s.Body.Members {
		_, err := s.Member(listed)
		lost, err := storage.Split(err)
		if err != nil {
			return v, err
		}
		v.damage = append(v.damage, lost...)
	}
	onlyAGap := len(refusal) > 0 && !slices.ContainsFunc(refusal, func(fault wire.Fault) bool { return fault.Code != wire.UntrustedAuthority })
	if len(v.damage) == 0 && !onlyAGap {
		v.damage = append(storage.Damage(storage.HintThisSnapshot, "the stored snapshot is not valid under any trust, so it is not what was imported"), refusal...)
	}
	return v, nil
}

// ownAuthority returns the same anchors for the same files, since the verifier
// reuses lines only under the very same.
func (v *verifying) ownAuthority(s *blobs.Snapshot) (*rules.Anchors, error) {
	files := slices.DeleteFunc(slices.Clone(s.Body.Members), func(l wire.Listed) bool { return wire.PlaceOf(l.Path).Section != wire.AuthoritySection })
	key := string(s.Body.Binding.Origin) + string(wire.Encode(files))
	if known, ok := v.own.Load(key); ok {
		return known.(*rules.Anchors), nil
	}
	var origin rules.OriginAnchors
	for _, listed := range files {
		document, err := s.Member(listed)
		if err != nil {
			return nil, err
		}
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			return nil, storage.Lost(listed.Path)
		}
		origin.Revisions = append(origin.Revisions, revision)
	}
	known, _ := v.own.LoadOrStore(key, &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{s.Body.Binding.Origin: origin}})
	return known.(*rules.Anchors), nil
}

// derivationOf derives a stored snapshot afresh, whether or not it is trusted.
// If it cannot, the error is a fault.
func (v *verifying) derivationOf(files *blobs.Store, id wire.Digest) (*derivation, error) {
	return (&lineage{verifying: v}).derivationOf(files, id)
}

func (l *lineage) derivationOf(files *blobs.Store, id wire.Digest) (*derivation, error) {
	s, err := files.Snapshot(id)
	if err != nil {
		return nil, err
	}
	found, err := l.verify(s, nil)
	switch {
	case err != nil:
		return nil, err
	case len(found.damage) > 0:
		return nil, found.damage
	case found.facts == nil && len(found.refusal) > 0:
		return nil, found.refusal
	case found.facts == nil:
		return nil, wire.Faultf(wire.UntrustedAuthority, "snapshot %s leaves out a revision of its authority, which only a trust file can supply", id)
	}
	d, _, err := derive(found.facts)
	return d, err
}
