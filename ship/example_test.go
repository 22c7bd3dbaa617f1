package ship_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/ship"
)

func ExampleRun() {
	dir, _ := os.MkdirTemp("", "example-")
	defer os.RemoveAll(dir)
	ctx := context.Background()
	key, err := keys.Open(ctx, "../fixtures/format1/stores/service-test-key.pem")
	if err != nil {
		log.Fatal(err)
	}
	shipped, err := ship.Run(ctx, key, ship.Options{
		Store: "../fixtures/format1/stores/storage-free.db",
		State: filepath.Join(dir, "auditor.state"),
		Out:   filepath.Join(dir, "outbox"),
		At:    time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shipped.Sequence, shipped.Snapshots, shipped.Unexported)
	// Output: 1 2 []
}
