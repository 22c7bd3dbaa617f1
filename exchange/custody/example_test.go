package custody_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/keys"
)

// The files are those of docs/custody.md: a key from `odexa-evidence keygen`, a
// credential from the provider, and a storage agreement's folder.
func Example() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	roots := x509.NewCertPool() // with a public certificate, leave HTTP out
	roots.AppendCertsFromPEM(must(os.ReadFile("tls.pem")))
	client := must(agent.New(agent.Config{
		Credential: must(exchange.LoadCredential("agent.json")),
		Key:        must(keys.LoadPrivate("agent.pem")),
		HTTP:       &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}))
	agreement := must(client.Open("deal")) // or make one, with client.Offer and client.Accept

	executor := must(custody.Open("deal/custody", agreement, custody.Options{}))
	defer executor.Close()
	stopped := make(chan error, 1)
	go func() { stopped <- executor.Run(ctx) }()

	var body bytes.Buffer
	content := must(agreement.Fetch(ctx, &body))
	must(agreement.Report(ctx, agent.Event{Action: "retrieve"}))
	first := must(executor.Store(body.Bytes(), content.AcquiredAt, custody.Disk))
	second := must(executor.Copy(first.ID, custody.Memory))
	log.Printf("%q, until %s", must(executor.Read(second.ID)), second.Deadline)
	must(executor.Release(first.ID))
	must(executor.Release(second.ID))

	// Close sends nothing, so let Run finish first.
	for must(executor.Status()).Reports.Pending > 0 {
		select {
		case err := <-stopped:
			log.Panicln("reports still wait in the folder:", err, ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
