// Command records writes stamps for other software to check. Given a folder and
// batch sizes, it leaves tsa.pem there, and SIZE/N.jws with its record SIZE/N.ers.
package main

import (
	"context"
	"errors"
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
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(dir string, sizes []string) error {
	authority, err := localtsa.New("Test authority")
	if err != nil {
		return err
	}
	server := httptest.NewServer(authority)
	defer server.Close()
	roots, err := new(trust.Roots).With(func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(authority.Certificate())
		return err
	})
	if err != nil {
		return err
	}
	for _, text := range sizes {
		size, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		if err := writeBatch(filepath.Join(dir, text), size, stamp.Authority{URL: server.URL}, roots); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, "tsa.pem"), authority.PEM(), 0o666)
}

func writeBatch(dir string, size int, authority stamp.Authority, roots *trust.Roots) error {
	manifests := make([][]byte, size)
	for i := range manifests {
		manifests[i] = fmt.Appendf(nil, "manifest %d of %d", i, size)
	}
	batch, err := stamp.Manifests(context.Background(), authority, roots, manifests)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	for i, manifest := range manifests {
		name := filepath.Join(dir, strconv.Itoa(i))
		record, err := batch.Record(i)
		err = errors.Join(err, os.WriteFile(name+".jws", manifest, 0o666), os.WriteFile(name+".ers", record, 0o666))
		if err != nil {
			return err
		}
	}
	return nil
}
