package custody_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "custody"))
	defer os.RemoveAll(dir)
	// Your own agreement comes from agent.Client.Accept or agent.Client.Open.
	publisher := must(loopback.Start(ctx, dir, loopback.Options{Profile: wire.Profile{Storage: true}}))
	defer publisher.Close()
	agreement := must(publisher.Service.Agree(ctx, filepath.Join(dir, "deal")))

	executor := must(custody.Open(filepath.Join(dir, "deal", "custody"), agreement, custody.Options{}))
	defer executor.Close()
	var body bytes.Buffer
	content := must(agreement.Fetch(ctx, &body))
	first := must(executor.Store(body.Bytes(), content.AcquiredAt, custody.Disk))
	second := must(executor.Copy(first.ID, custody.Memory))
	fmt.Println("same deadline:", second.Deadline.Equal(first.Deadline))

	must(executor.Release(first.ID))
	must(executor.Release(second.ID))
	fmt.Println("acknowledged:", len(must(executor.Flush(ctx))))
	// Output:
	// same deadline: true
	// acknowledged: 6
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
