package gateway_test

import (
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

func init() { scratch.UseMemory() }

func TestAnAdmissionIsConsumedOnce(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	d, err := loopback.Start(ctx, t.TempDir(), loopback.Options{})
	check(err)
	defer d.Close()
	agreement, err := d.Service.Agree(ctx, filepath.Join(t.TempDir(), "agreement"))
	check(err)
	tokens := make(chan string, 1)
	d.Origin.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == loopback.ResourcePath {
			tokens <- api.Bearer(r)
			return
		}
		next.ServeHTTP(w, r)
	})
	_, err = agreement.Fetch(ctx, io.Discard)
	check(err)

	g := d.Service.Guard
	admission, err := gateway.Admit(g,
		ctx, api.Introspection{
			Token: wire.ID(<-tokens), ResourceURL: wire.URL(d.Resource), Actions: wire.Words{api.Retrieve},
			Purposes: wire.Words{loopback.Purpose},
		})
	check(err)
	delivery := wire.Delivery{RequestID: admission.RequestID, StartedAt: admission.AdmittedAt}
	refused := func(what string, err error) {
		t.Helper()
		if !api.RequestReplayed.Matches(err) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	refused("an end with no beginning", gateway.Finish(g, ctx, &admission.Admitted, delivery, d.Clock(), true))
	_, err = gateway.Begin(g, ctx, admission)
	check(err)
	_, err = gateway.Begin(g, ctx, admission)
	refused("a second beginning", err)
	check(gateway.Finish(g, ctx, &admission.Admitted, delivery, d.Clock(), false))
	refused("a second end", gateway.Finish(g, ctx, &admission.Admitted, delivery, d.Clock(), true))
}
