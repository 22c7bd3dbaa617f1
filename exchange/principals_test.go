package exchange_test

import (
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestARuleThatNamesPrincipalsMatchesOnlyThose(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	other := must(w.Service.ClientOf(must(w.Service.Provision(ctx, "other", exchange.Agent))))
	general, named := w.Rule(), w.Rule()
	named.Principals = []wire.ID{"principal-of-agent"}
	named.Allow.RetentionSeconds = 60

	w.ok(w.SetPolicy(named))
	equal(w, w.agree().Details().RetentionSeconds, 60)
	w.refused("policy_denied", second(other.Offer(ctx, w.folder(), w.Request())))

	w.ok(w.SetPolicy(general, named))
	equal(w, w.agree().Details().RetentionSeconds, 60)
	equal(w, must(other.Offer(ctx, w.folder(), w.Request())).RetentionSeconds, int64(general.Allow.RetentionSeconds))

	named.Allow, named.Deny = nil, true
	w.ok(w.SetPolicy(general, named))
	w.refused("policy_denied", second(w.Service.Agree(ctx, w.folder())))
	must(other.Offer(ctx, w.folder(), w.Request()))

	named.Principals = []wire.ID{}
	w.fails("must name a principal", w.SetPolicy(named))
}
