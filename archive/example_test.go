package archive_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Example exports a provider's agreement, verifies it, imports it and asks the archive about it.
func Example() {
	const provider = "../fixtures/format1/stores/"
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)

	store := must(bundle.OpenStore(ctx, provider+"storage-free.db"))
	defer store.Close()
	key := must(keys.LoadPrivate(provider + "service-test-key.pem"))
	var file bytes.Buffer
	must(store.Build(ctx, &file, "plain", key, bundle.BuildOptions{}))

	roots := must(trust.Load(provider + "trust.json"))
	evidence, err := verify.Bundle(ctx, bundle.NewReader(bytes.NewReader(file.Bytes())), roots, verify.Options{})
	if faults, bad := errors.AsType[verify.Faults](err); bad {
		log.Fatal("the bundle is not valid: ", faults[0].Code)
	}
	figures := must(metrics.Of(must(evidence, err), time.Time{}))
	fmt.Println("retention:", figures.Storage.Retention)

	db := must(archive.OpenOrCreate(ctx, filepath.Join(dir, "evidence.db")))
	defer db.Close()
	open := func() (verify.Source, *verify.Stamps, error) { return bundle.NewReader(&file), nil, nil }
	each := func(_ int, imported *types.Imported, err error) error {
		if err == nil {
			fmt.Println("added:", imported.Added, "forks and rollbacks:", len(imported.Divergences))
		}
		return err
	}
	if err := db.Import(ctx, []types.Incoming{{Open: open}}, roots, types.ImportOptions{}, each); err != nil {
		log.Fatal(err)
	}

	summary := must(db.Summary(ctx, roots, types.Filter{PrincipalID: "urn:org:acme"}))
	for _, row := range summary.Agreements {
		fmt.Println(row.AgreementID, row.Answer) // to "was anything kept too long?"
	}
	fmt.Println("check:", must(db.Check(ctx, roots, types.CheckOptions{})).Verdict())
	// Output:
	// retention: within
	// added: true forks and rollbacks: 0
	// plain within
	// check: passed
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func TestThePageForGoCallersShowsTheExample(t *testing.T) {
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	example := words(must(os.ReadFile("example_test.go")))
	blocks := regexp.MustCompile("(?s)```go\\s(.*?)```").FindAllSubmatch(must(os.ReadFile("../docs/go.md")), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no Go")
	}
	for _, block := range blocks {
		if !strings.Contains(example, words(block[1])) {
			t.Errorf("the example lacks:\n%s", block[1])
		}
	}
}
