package rules

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
)

// The shared grants must give what the rule gives when it is read literally.
func TestWithdrawalMatchesAWalkOfEveryLaterRevision(t *testing.T) {
	moment := rapid.Map(rapid.IntRange(0, 40), func(n int) wire.Time { return wire.Time(n/2*100 + n%2) })
	prefixes := []wire.URL{"https://a/", "https://a/", "https://a/b/", "https://a/b/c/"}
	verdicts := map[bool]int{}
	seeded.Check(t, 500, func(t *rapid.T) {
		var revisions []*wire.Revision
		for number := range wire.Int(rapid.IntRange(2, 8).Draw(t, "revisions")) {
			key := wire.ServiceKey{Kid: "k", NotBefore: moment.Draw(t, "not before"), NotAfter: 1000 + moment.Draw(t, "not after")}
			key.JWK.X[0] = rapid.SampledFrom([]byte{0, 0, 0, 0, 0, 1}).Draw(t, "key")
			service := wire.Service{Capabilities: wire.Words{wire.PublishAssets}, Keys: []wire.ServiceKey{key},
				ResourcePrefixes: []wire.URL{rapid.SampledFrom(prefixes).Draw(t, "prefix")}}
			revisions = append(revisions, &wire.Revision{Digest: wire.Digest{byte(number)},
				Body: wire.Authority{Revision: number + 1, IssuedAt: wire.Time(number / 2 * 100), ExpiresAt: 9000, Services: []wire.Service{service}}})
		}
		chain := NewChain(revisions)
		for range 30 {
			cited, at := rapid.IntRange(0, len(revisions)-1).Draw(t, "cited"), moment.Draw(t, "at")
			scope := Scope{Resource: rapid.SampledFrom(prefixes).Draw(t, "folder") + "x"}
			got, faults := chain.Authorize(wire.Citation{Kind: wire.KindAsset, Authority: revisions[cited].Digest, At: at}, "k", scope)
			if len(faults) > 0 {
				continue
			}
			want := false
			for _, later := range revisions[cited+1:] {
				service := later.Body.Services[0]
				key := service.Keys[0]
				want = want || at-later.Body.IssuedAt > 300 && !(key.JWK == *got.Key && service.Covers(scope.Resource) && at.Within(key.NotBefore, key.NotAfter))
			}
			verdicts[want]++
			if got.Withdrawn != want {
				t.Fatalf("citing %d at %d: withdrawn is %v", cited+1, at, got.Withdrawn)
			}
		}
	})
	if verdicts[true] < 50 || verdicts[false] < 50 {
		t.Errorf("the cases were too alike: %v", verdicts)
	}
}
