// Command records writes stamps for other software to check. Given a folder and
// batch sizes, it leaves tsa.pem there, and SIZE/N.jws with its record SIZE/N.ers.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: records DIR SIZE...")
	}
	dir, sizes := os.Args[1], os.Args[2:]
	authority, err := localtsa.New("Test authority")
	check(err)
	server := httptest.NewServer(authority)
	defer server.Close()
	roots, err := new(trust.Roots).With(func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(authority.Certificate())
		return err
	})
	check(err)
	for _, text := range sizes {
		size, err := strconv.Atoi(text)
		check(err)
		writeBatch(filepath.Join(dir, text), size, stamp.Authority{URL: server.URL}, roots)
	}
	check(os.WriteFile(filepath.Join(dir, "tsa.pem"), authority.PEM(), 0o666))
}

func writeBatch(dir string, size int, authority stamp.Authority, roots *trust.Roots) {
	manifests := make([][]byte, size)
	for i := range manifests {
		manifests[i] = fmt.Appendf(nil, "manifest %d of %d", i, size)
	}
	batch, err := stamp.Manifests(context.Background(), authority, roots, manifests)
	check(err)
	check(os.Mkdir(dir, 0o777))
	for i, manifest := range manifests {
		record, err := batch.Record(i)
		check(err)
		name := filepath.Join(dir, strconv.Itoa(i))
		check(os.WriteFile(name+".jws", manifest, 0o666))
		check(os.WriteFile(name+".ers", record, 0o666))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
