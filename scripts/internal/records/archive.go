package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// writeFromArchive stamps three snapshots in an archive, and renews them there three times. It leaves their exported
// records in archive-renewed-1 and archive-renewed-3.
func writeFromArchive(dir string, signer *localtsa.Authority, authority stamp.Authority) {
	ctx, work := context.Background(), filepath.Join(dir, "archive")
	check(os.MkdirAll(work, 0o777))
	provider, err := fixtures.NewProvider(ctx, work, "storage-free", time.Now().Add(-time.Hour))
	check(err)
	var bundles []types.Incoming
	for _, id := range []string{"a", "b", "c"} {
		path := filepath.Join(work, id+bundle.Extension)
		provider.Agree(id, fixtures.Terms{})
		check(provider.Export(id, path))
		bundles = append(bundles, types.Incoming{Open: func() (verify.Source, *verify.Stamps, error) {
			src, err := bundle.Open(path)
			return src, nil, err
		}})
	}
	check(provider.Close())
	roots, err := trust.Load(filepath.Join(work, "trust.json"))
	check(err)
	db, err := archive.OpenOrCreate(ctx, filepath.Join(work, "evidence.db"))
	check(err)
	defer db.Close()
	roots = pinning(roots, signer)

	var ids []string
	var manifests [][]byte
	for _, some := range [][]types.Incoming{bundles[:1], bundles[1:]} { // two tokens, for a tree of chains
		check(db.Import(ctx, some, roots, types.ImportOptions{}, func(_ int, imported *types.Imported, err error) error {
			check(err)
			ids, manifests = append(ids, imported.Evidence.SnapshotID()), append(manifests, imported.Evidence.Manifest())
			return nil
		}))
		_, err = db.Stamp(ctx, authority, roots)
		check(err)
	}
	for round := 1; round <= 3; round++ {
		_, err = db.Renew(ctx, authority, roots)
		check(err)
		b := &batch{manifests: manifests}
		for _, id := range ids {
			exported, err := db.Export(ctx, id, io.Discard, types.ExportOptions{Roots: roots})
			check(err)
			if len(exported.Renewals) != round {
				log.Fatalf("the export has %d renewals, and not %d", len(exported.Renewals), round)
			}
			b.records = append(b.records, exported.Stamp)
		}
		if round != 2 {
			b.write(filepath.Join(dir, fmt.Sprint("archive-renewed-", round)))
		}
	}
}
