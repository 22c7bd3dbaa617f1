package derive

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

// Anchors returns what a trust file holds. It is nil only for nil roots: empty ones trust nothing.
func Anchors(roots *trust.Roots) *rules.Anchors {
	if roots == nil {
		return nil
	}
	return cmp.Or(sealed.Open(roots), new(rules.Anchors))
}

// Verifier is what the verifications of stored snapshots share in one run. It is safe for concurrent use.
type Verifier struct {
	// Anchors is the trust file, or nil.
	Anchors *rules.Anchors

	ctx    context.Context
	config verifier.Config
	// undated is Anchors without its compromised keys. A reassessment applies those,
	// and so needs no stamp put together.
	undated *rules.Anchors
	// own has anchors that trust a snapshot's authority and nothing else, by its files.
	own sync.Map
}

// NewVerifier takes nil anchors to check only that snapshots are intact.
func NewVerifier(ctx context.Context, anchors *rules.Anchors, referenceCrypto bool) *Verifier {
	v := &Verifier{Anchors: anchors, ctx: ctx}
	v.config = verifier.Config{Batch: verifier.NewBatch(), ReferenceCrypto: referenceCrypto}
	if anchors != nil {
		v.undated = new(*anchors)
		v.undated.Compromised = nil
	}
	return v
}

// Verdict is what a stored snapshot turns out to be.
type Verdict struct {
	// Facts is nil after damage, and for a refused snapshot whose authority has a
	// gap that only a trust file can fill.
	Facts       *claims.Facts
	Refusal     wire.Faults // by the trust file
	Damage      wire.Faults
	Compromised []rules.Compromise
}

// Incremental verifies related snapshots oldest first, and so each line once.
type Incremental struct {
	shared *Verifier
	// last is the snapshot that was verified last, and earlier its state, or one from a cache.
	last    *claims.Facts
	earlier *verifier.State
}

// Incremental starts with no earlier snapshot.
func (v *Verifier) Incremental() *Incremental { return &Incremental{shared: v} }

// Resume has the first snapshot go on from a state, which may be nil.
func (n *Incremental) Resume(earlier *verifier.State) { n.earlier = earlier }

// Last returns the facts of the snapshot that was verified last, or nil.
func (n *Incremental) Last() *claims.Facts { return n.last }

// Verify takes the time of the snapshot's earliest trusted stamp, or nil.
func (n *Incremental) Verify(s *blobs.Snapshot, stampedAt *wire.Time) (Verdict, error) {
	hasTrustFile := n.shared.Anchors != nil
	// After one refusal the next is likely, and would be paid for from the first line.
	if !hasTrustFile || n.last != nil && n.last.Anchors != n.shared.undated {
		v, err := n.verifyByItself(s)
		if err != nil || !hasTrustFile || len(v.Damage) > 0 {
			return v, err
		}
		if v.Facts != nil {
			if v = n.shared.reassess(v.Facts, stampedAt); len(v.Refusal) > 0 {
				return v, nil
			}
		}
	}
	facts, refusal, err := n.run(s, n.shared.undated)
	if err != nil {
		return Verdict{}, err
	}
	if facts != nil {
		return n.shared.reassess(facts, stampedAt), nil
	}
	v, err := n.verifyByItself(s)
	v.Refusal = refusal
	return v, err
}

func (v *Verifier) reassess(facts *claims.Facts, stampedAt *wire.Time) Verdict {
	if facts.Anchors == v.undated && stampedAt == nil && len(v.Anchors.Compromised) == 0 {
		return Verdict{Facts: facts}
	}
	inputs, dates := facts.TrustInputs()
	assessment := verifier.Reassess(&inputs, dates, v.Anchors, stampedAt)
	return Verdict{Facts: facts, Refusal: assessment.Faults, Compromised: assessment.Compromised}
}

func (n *Incremental) run(s *blobs.Snapshot, anchors *rules.Anchors) (*claims.Facts, wire.Faults, error) {
	config := n.shared.config
	config.Anchors = anchors
	src := verifier.Resume(s.Source(), func(*wire.Manifest) *verifier.State { return n.earlier })
	facts, err := verifier.Run(n.shared.ctx, src, config)
	if err == nil {
		n.last, n.earlier = facts, verifier.StateOf(facts)
	}
	faults, err := storage.Split(err)
	return facts, faults, err
}

// verifyByItself tells damage from a loss of trust. A snapshot is intact if it
// has every file, and is valid for someone who trusts its own authority.
func (n *Incremental) verifyByItself(s *blobs.Snapshot) (v Verdict, err error) {
	var refusal wire.Faults
	own, err := n.shared.ownAuthority(s)
	if err == nil {
		v.Facts, refusal, err = n.run(s, own)
	}
	if err := storage.UnlessFault(err); err != nil || v.Facts != nil {
		return v, err
	}
	// The verifier stops at the first lost file, or before it reads any.
	for _, listed := range s.Body.Members {
		_, err := s.Member(listed)
		lost, err := storage.Split(err)
		if err != nil {
			return v, err
		}
		v.Damage = append(v.Damage, lost...)
	}
	isNoGap := func(fault wire.Fault) bool { return fault.Code != wire.UntrustedAuthority }
	onlyAGap := len(refusal) > 0 && !slices.ContainsFunc(refusal, isNoGap)
	if len(v.Damage) == 0 && !onlyAGap {
		const message = "the stored snapshot is not valid under any trust, so it is not what was imported"
		v.Damage = append(storage.Damage(storage.HintThisSnapshot, message), refusal...)
	}
	return v, nil
}

// ownAuthority returns anchors that trust a snapshot's own authority. The same files
// give the same value, since the verifier reuses lines only under the very same.
func (v *Verifier) ownAuthority(s *blobs.Snapshot) (*rules.Anchors, error) {
	isOther := func(l wire.Listed) bool { return wire.PlaceOf(l.Path).Section != wire.AuthoritySection }
	key := string(s.Body.Binding.Origin) + string(wire.Encode(slices.DeleteFunc(slices.Clone(s.Body.Members), isOther)))
	if known, ok := v.own.Load(key); ok {
		return known.(*rules.Anchors), nil
	}
	revisions, err := s.Authority()
	if err != nil {
		return nil, err
	}
	origins := map[wire.Origin]rules.OriginAnchors{s.Body.Binding.Origin: {Revisions: revisions}}
	known, _ := v.own.LoadOrStore(key, &rules.Anchors{Origins: origins})
	return known.(*rules.Anchors), nil
}

// Derive derives a stored snapshot anew, whether or not it is trusted. If it cannot, the error is a fault.
func (n *Incremental) Derive(files *blobs.Store, id wire.Digest) (*Rows, error) {
	s, err := files.Snapshot(id)
	if err != nil {
		return nil, err
	}
	found, err := n.Verify(s, nil)
	switch {
	case err != nil:
		return nil, err
	case len(found.Damage) > 0:
		return nil, found.Damage
	case found.Facts == nil && len(found.Refusal) > 0:
		return nil, found.Refusal
	case found.Facts == nil:
		const message = "snapshot %s leaves out a revision of its authority, which only a trust file can supply"
		return nil, wire.Faultf(wire.UntrustedAuthority, message, id)
	}
	d, _, err := From(found.Facts)
	return d, err
}

// IsSignedWell reports whether a manifest has a valid signature by a key that a chain appoints.
func IsSignedWell(token string, chain *rules.Chain, scope rules.Scope) bool {
	manifest, err := wire.ParseSigned[wire.Manifest](token)
	if err != nil {
		return false
	}
	signer, _ := chain.Authorize(manifest.Body.Cite(), manifest.Kid, scope)
	return signer.Key != nil && manifest.SignedBy(*signer.Key)
}

// IsAtRest verifies a stored snapshot to see whether it is at rest. One that cannot be read is not.
func IsAtRest(ctx context.Context, files *blobs.Store, id wire.Digest) bool {
	stored, err := files.Snapshot(id)
	if err != nil {
		return false
	}
	found, _ := NewVerifier(ctx, nil, false).Incremental().Verify(stored, nil)
	return found.Facts != nil && found.Facts.AtRest()
}
