//go:build unix

package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// timedCall is the processor time of one use of the Go packages.
type timedCall struct {
	title string
	cpu   time.Duration
}

// library measures the Go packages in this process, with Go's default settings, on the data of [bench.many].
func (b bench) library(many int) {
	few := many / 10
	small, large := b.callAll(portfolio{few, manyNights}), b.callAll(portfolio{many, manyNights})
	growthHeading("agreements, from Go", int64(few), int64(many))
	for i, call := range large {
		printGrowth(call.title, usage{cpu: call.cpu}, usage{cpu: small[i].cpu})
	}
}

// callAll does from Go what the commands do on a portfolio's last night.
func (b bench) callAll(p portfolio) (calls []timedCall) {
	timed := func(title string, call func()) {
		before := ownCPU()
		call()
		calls = append(calls, timedCall{title, ownCPU() - before})
	}
	ctx, dir := context.Background(), b.portfolioData(p)
	work := must(os.MkdirTemp(b.dir, "library-"))
	defer os.RemoveAll(work)
	path := func(name string) string { return filepath.Join(work, name) }
	check(os.Setenv(cache.Variable, path("cache")))
	roots := must(trust.Load(filepath.Join(dir, "trust.json")))
	key := must(keys.LoadPrivate(filepath.Join(dir, "service.pem")))
	store := must(bundle.OpenStore(ctx, filepath.Join(dir, "store.db")))
	defer store.Close()

	timed("Store.ExportAll", func() {
		failure := func(_ bundle.Exported, err error) error { return err }
		check(store.ExportAll(ctx, key, bundle.ExportOptions{Out: path("bundles")}, failure))
	})
	timed("Store.Build of each", func() {
		for i := range p.agreements {
			must(store.Build(ctx, io.Discard, agreementID(i), key, bundle.BuildOptions{}))
		}
	})
	timed("ship.Run, of a first night", func() {
		must(ship.Run(ctx, key, ship.Options{Store: filepath.Join(dir, "store.db"), State: path("state"), Out: path("out")}))
	})
	night := filepath.Join(dir, nightFolder(p.nights))
	verifyEach := func(options verify.Options) {
		for _, file := range must(filepath.Glob(filepath.Join(night, "*"))) {
			must(metrics.Of(verifyFile(file, roots, options), time.Time{}))
		}
	}
	timed("verify.Bundle and metrics.Of of each", func() { verifyEach(verify.Options{}) })
	timed("the same, with a Batch", func() { verifyEach(verify.Options{Batch: verify.NewBatch()}) })

	db := must(archive.OpenOrCreate(ctx, path("archive.db")))
	defer db.Close()
	timed("ImportInbox, of a first night", func() { importInbox(ctx, db, filepath.Join(dir, nightFolder(1)), roots) })
	for n := 2; n < p.nights; n++ {
		importInbox(ctx, db, filepath.Join(dir, nightFolder(n)), roots)
	}
	timed("ImportInbox", func() { importInbox(ctx, db, night, roots) })
	timed("Check", func() { must(db.Check(ctx, roots, types.CheckOptions{})) })
	timed("Summary", func() { must(db.Summary(ctx, roots, types.Filter{})) })
	timed("Cases", func() { must(db.Cases(ctx, roots, types.Filter{}, types.CaseOptions{})) })
	snapshot := firstSnapshot(dir)
	timed("Export, 100 times", func() {
		for range 100 {
			must(db.Export(ctx, snapshot, io.Discard, types.ExportOptions{}))
		}
	})
	to := must(archive.OpenOrCreate(ctx, path("copy.db")))
	defer to.Close()
	timed("Copy", func() { must(db.Copy(ctx, to, roots, types.CopyOptions{})) })
	return calls
}

func verifyFile(path string, roots *trust.Roots, options verify.Options) *verify.Evidence {
	file := must(bundle.Open(path))
	defer file.Close()
	return must(verify.Bundle(context.Background(), file, roots, options))
}

// firstSnapshot returns the id of one from a portfolio's first night.
func firstSnapshot(dir string) string {
	roots := must(trust.Load(filepath.Join(dir, "trust.json")))
	path := filepath.Join(dir, nightFolder(1), agreementID(0)+bundle.Extension)
	return verifyFile(path, roots, verify.Options{}).SnapshotID()
}

func importInbox(ctx context.Context, db *archive.Archive, inbox string, roots *trust.Roots) {
	check(db.ImportInbox(ctx, inbox, roots, types.ImportOptions{}, types.InboxResults{
		Bundle:   func(_ string, _ *types.Imported, err error) error { return err },
		Snapshot: func(_ string, _ verify.Shipped, _ *types.Imported, err error) error { return err },
		Shipment: func(_ string, _ *types.ImportedShipment, err error) error { return err },
	}))
}
