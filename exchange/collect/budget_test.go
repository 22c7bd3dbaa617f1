package collect_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func newPayingWorld(t *testing.T, pages int64) *world {
	w := newWorld(t, loopback.Options{Profile: wire.Profile{Storage: true, Paid: true}, Delegated: true})
	w.config.Payer = &collect.Payer{
		Credential: w.Service.Payer.Credential, Key: w.Service.Payer.Key, Currency: loopback.Currency,
		MaxPrice: loopback.Amount, Budget: pages*loopback.Amount + loopback.Amount - 1,
	}
	return w
}

func TestAPageAwaitsItsPaymentAndIsNotPaidForTwiceUnasked(t *testing.T) {
	w := newPayingWorld(t, 9)
	paid, unpaid := w.gives("/articles/a", collect.AwaitingPayment), w.gives("/articles/b", collect.AwaitingPayment)
	equal(w, "the agreement", w.gives("/articles/a", collect.AwaitingPayment).AgreementID, paid.AgreementID)
	equal(w, "the price", unpaid.Price.Amount, loopback.Amount)
	must(0, w.Service.Pay(t.Context(), must(w.Service.Client.Open(paid.Folder))))
	payer := w.config.Payer
	w.config.Payer = nil
	w.audit(w.gives("/articles/a", collect.Collected).Folder)
	w.says(w.gives("/articles/c", collect.Failed).Err, "--budget")

	w.config.Payer = payer
	w.clock.Advance(24 * time.Hour)
	w.says(w.gives("/articles/b", collect.Failed).Err, "--agree-again")
	equal(w, "agreements", w.agreements(), 2)
	w.config.AgreeAgain = true
	w.gives("/articles/b", collect.AwaitingPayment)
}

func TestALostFileGivesNoBudgetBack(t *testing.T) {
	w := newPayingWorld(t, 1)
	must(0, os.Remove(filepath.Join(w.gives("/articles/a", collect.AwaitingPayment).Folder, "mandate.jws")))
	w.says(w.gives("/articles/b", collect.Failed).Err, "budget 499")
}

func TestTheBudgetHoldsAcrossJobsRunsAndLostAnswers(t *testing.T) {
	w := newPayingWorld(t, 3)
	w.config.Payer.MaxPrice--
	w.says(w.gives("/articles/dear", collect.Failed).Err, "the most allowed is 499")
	w.config.Payer.MaxPrice++

	// An acceptance that the service never saw is spent until it is refused; one that it took is spent for good.
	for url, reaches := range map[string]bool{"/articles/unsent": false, "/articles/taken": true} {
		w.Provider.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "agreements") {
				next.ServeHTTP(reply, r)
				return
			}
			if reaches {
				next.ServeHTTP(httptest.NewRecorder(), r)
			}
			reply.WriteHeader(http.StatusBadGateway)
		})
		w.gives(url, collect.Failed)
	}
	w.Provider.Intercept(nil)
	urls := strings.Fields("/articles/a /articles/b /articles/c /articles/d /articles/e")
	for range 2 {
		w.collect(urls...)
		equal(w, "agreements", w.agreements(), 2)
	}
	w.clock.Advance(time.Hour)
	w.gives("/articles/unsent", collect.AwaitingPayment)
	w.says(w.gives("/articles/f", collect.Failed).Err, "budget 499")
	equal(w, "agreements", w.agreements(), 3)
}
