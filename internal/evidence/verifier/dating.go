package verifier

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkStamps finds the earliest trusted stamp over the manifest.
func (r *run) checkStamps() {
	for index, data := range r.Stamps {
		result, err := r.checkStamp(data)
		switch {
		case err != nil && len(r.Stamps) == 1:
			r.add(wire.Faultf(wire.BadStamp, "the stamp %v", err))
		case err != nil:
			r.add(wire.Faultf(wire.BadStamp, "stamp %d of %d %v", index+1, len(r.Stamps), err))
		case result.Trusted && (r.facts.Stamp == nil || result.At < r.facts.Stamp.At):
			r.facts.Stamp = &claims.Stamp{
				Index: index, At: result.At, Authority: result.Authority, Since: result.Since, Renewals: result.Renewals,
			}
		}
		for _, skipped := range result.Skipped {
			r.facts.UntrustedStamps = append(r.facts.UntrustedStamps, claims.UntrustedStamp{
				Index: index, Authority: skipped.Authority, Reason: skipped.Reason, IsRenewal: skipped.IsRenewal,
			})
		}
	}
	r.addAt(wire.ManifestPath, rules.CheckStampTime(r.facts.StampedAt(), r.facts.Manifest.SnapshotAt))
}

func (r *run) checkStamp(data []byte) (stamp.Result, error) {
	parsed, err := stamp.Parse(data)
	if err != nil {
		return stamp.Result{}, err
	}
	return r.Batch.Stamps(r.Anchors).Check(parsed, []byte(r.facts.ManifestToken))
}

// keyUse is what one key signed in some part of a bundle.
type keyUse struct {
	rules.Signer
	Key    wire.JWK
	Latest wire.Time // of the dates that the service gives its records
	// The first record that the service dates at or after the key's compromise.
	DoubtedMember string
	DoubtedLine   int
}

// keyUses has one entry for each key. The zero value is ready.
type keyUses struct {
	list  []keyUse
	place map[wire.JWK]int
}

// add takes uses in bundle order, and reports whether the key is new.
func (u *keyUses) add(use keyUse) bool {
	place, known := u.place[use.Key]
	if !known {
		if u.place == nil {
			u.place = map[wire.JWK]int{}
		}
		u.place[use.Key] = len(u.list)
		u.list = append(u.list, use)
		return true
	}
	all := &u.list[place]
	all.Latest = max(all.Latest, use.Latest)
	if all.DoubtedMember == "" {
		all.DoubtedMember, all.DoubtedLine = use.DoubtedMember, use.DoubtedLine
	}
	return false
}

// signedRecord is one record whose signature has been verified.
type signedRecord struct {
	member string
	line   int
	kid    wire.ID
	key    wire.JWK
	at     wire.Time // the service's date for it
}

// noteUse tests one record's date, and returns the faults of a revoked key when
// uses first meets it. It changes nothing of the run but uses.
func (r *run) noteUse(uses *keyUses, record signedRecord) wire.Faults {
	use := keyUse{Key: record.key, Latest: record.at}
	use.Kid, use.OfManifest = record.kid, record.member == wire.ManifestPath
	if place, known := uses.place[record.key]; known {
		use.Thumbprint = uses.list[place].Thumbprint
	} else {
		use.Thumbprint = r.Batch.thumbprint(record.key)
	}
	if use.OfManifest || r.Anchors.Doubts(use.Thumbprint, record.at) {
		use.DoubtedMember, use.DoubtedLine = record.member, record.line
	}
	if !uses.add(use) {
		return nil
	}
	return r.Anchors.CheckRevoked(use.Signer)
}

// checkCompromised returns what a key's records rest on, if it is compromised.
func (r *run) checkCompromised(use keyUse) (*rules.Compromise, wire.Faults) {
	compromise, faults := r.Anchors.CheckCompromised(use.Signer, use.Latest, r.facts.StampedAt())
	return compromise, wire.At(use.DoubtedMember, use.DoubtedLine, r.explainStamps(faults))
}

// explainStamps takes faults that an early stamp would have prevented, and says
// why those given did not. A refused bundle has no facts to tell it.
func (r *run) explainStamps(faults wire.Faults) wire.Faults {
	for i := range faults {
		if late := r.facts.Stamp; late != nil {
			faults[i].Hint += fmt.Sprintf("; the stamp of %s by %s is too late", late.At, late.Authority)
		}
		if len(r.facts.UntrustedStamps) > 0 {
			first := r.facts.UntrustedStamps[0]
			faults[i].Hint += fmt.Sprintf("; a stamp by %s is not trusted, and was passed over: %.400s",
				first.Authority, first.Reason)
		}
	}
	return faults
}

// checkSigners judges every key that signed something, once all is read.
func (r *run) checkSigners() {
	uses := slices.SortedFunc(slices.Values(r.uses.list), func(a, b keyUse) int {
		return strings.Compare(a.Thumbprint.String(), b.Thumbprint.String())
	})
	origin := r.Anchors.Origins[r.facts.Manifest.Binding.Origin]
	for _, use := range uses {
		use.Party = r.facts.Parties.Owner(use.Key)
		r.facts.Signers = append(r.facts.Signers, claims.Signer{Signer: use.Signer, Latest: use.Latest})
		compromise, faults := r.checkCompromised(use)
		r.add(faults)
		if compromise != nil {
			r.facts.Compromised = append(r.facts.Compromised, *compromise)
			r.addAt(wire.PartiesPath, r.explainStamps(origin.CheckAttested(*compromise)))
		}
	}
}
