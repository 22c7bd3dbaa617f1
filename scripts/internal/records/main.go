// Command records writes stamps for other software to check. Given a folder and
// batch sizes, it leaves tsa.pem there, and SIZE/N.jws with its record SIZE/N.ers.
// It then renews all the batches together three times, and leaves the records
// after the first and the last in SIZE-renewed-1 and SIZE-renewed-3. An archive
// does the same with three snapshots.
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
	format "github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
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
	roots := pinning(new(trust.Roots), authority)
	writeFromArchive(dir, authority, stamp.Authority{URL: server.URL})
	var batches []*batch
	for _, text := range sizes {
		size, err := strconv.Atoi(text)
		check(err)
		b := newBatch(size, stamp.Authority{URL: server.URL}, roots)
		b.write(filepath.Join(dir, text))
		batches = append(batches, b)
	}
	for round := 1; round <= 3; round++ {
		renew(batches, authority)
		for i, b := range batches {
			if round != 2 {
				b.write(filepath.Join(dir, fmt.Sprint(sizes[i], "-renewed-", round)))
			}
		}
	}
	check(os.WriteFile(filepath.Join(dir, "tsa.pem"), authority.PEM(), 0o666))
}

func pinning(roots *trust.Roots, authority *localtsa.Authority) *trust.Roots {
	roots, err := roots.With(func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(authority.Certificate())
		return err
	})
	check(err)
	return roots
}

// batch is the manifests that one token stamped, and their records.
type batch struct{ manifests, records [][]byte }

func newBatch(size int, authority stamp.Authority, roots *trust.Roots) *batch {
	b := new(batch)
	for i := range size {
		b.manifests = append(b.manifests, fmt.Appendf(nil, "manifest %d of %d", i, size))
	}
	stamped, err := stamp.Manifests(context.Background(), authority, roots, b.manifests)
	check(err)
	for i := range size {
		record, err := stamped.Record(i)
		check(err)
		b.records = append(b.records, record)
	}
	return b
}

// renew has one token renew every batch.
func renew(batches []*batch, authority *localtsa.Authority) {
	var leaves []wire.Digest
	for _, b := range batches {
		parsed, err := format.Parse(b.records[0])
		check(err)
		leaf, err := parsed.Chain().Leaf()
		check(err)
		leaves = append(leaves, leaf)
	}
	tree := format.NewTree(leaves)
	token, err := authority.Token(tree.Root())
	check(err)
	for leaf, b := range batches {
		for i, record := range b.records {
			b.records[i], err = tree.Renew(record, leaf, token)
			check(err)
		}
	}
}

func (b *batch) write(dir string) {
	check(os.MkdirAll(dir, 0o777))
	for i, manifest := range b.manifests {
		name := filepath.Join(dir, strconv.Itoa(i))
		check(os.WriteFile(name+".jws", manifest, 0o666))
		check(os.WriteFile(name+".ers", b.records[i], 0o666))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
