//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

const (
	portfolioShape    = "portfolio-%dx%d"
	firstNightReports = 30
)

// portfolio is many small agreements of one publisher, all exported every night.
// Each has 30 reports on the first night, and one more checkpoint on each after.
type portfolio struct{ agreements, nights int }

// portfolioData returns a folder with trust.json, store.db and each [nightFolder].
func (b bench) portfolioData(p portfolio) string {
	return b.data(fmt.Sprintf(portfolioShape, p.agreements, p.nights), firstNightReports)
}

func parsePortfolio(shape string) (p portfolio, ok bool) {
	_, err := fmt.Sscanf(shape, portfolioShape, &p.agreements, &p.nights)
	return p, err == nil
}

// nightFolder holds the bundles of one night, counted from 1.
func nightFolder(night int) string { return fmt.Sprintf("night-%04d", night) }

// signaturesOfNight counts those in one night's bundles: two for each report,
// and each agreement's acceptance, receipt and manifest.
func (p portfolio) signaturesOfNight(night int) int {
	return p.agreements * (2*(firstNightReports+night-1) + 3)
}

// distinctSignatures counts those of all nights, each once.
func (p portfolio) distinctSignatures() int {
	return p.signaturesOfNight(p.nights) + p.agreements*(p.nights-1)
}

func agreementID(index int) string { return fmt.Sprintf("agreement-%06d", index) }

func (p portfolio) make(dir string) {
	lifetime := time.Duration(p.nights+1) * day
	now := time.Now().Add(-lifetime).Truncate(time.Second)
	provider := must(fixtures.NewProvider(context.Background(), dir, "storage-free", now))
	agreements := make([]*fixtures.Agreement, p.agreements)
	held := make([]*fixtures.Report, p.agreements)
	for i := range agreements {
		agreements[i] = provider.Agree(agreementID(i), fixtures.Terms{Use: 2 * lifetime, Retention: 2 * lifetime})
		held[i] = sendFirstNight(agreements[i])
	}
	for night := 1; night <= p.nights; night++ {
		provider.Wait(day)
		now = now.Add(day)
		if night > 1 {
			for i, agreement := range agreements {
				agreement.Send(agreement.Checkpoint(held[i]))
			}
		}
		folder := filepath.Join(dir, nightFolder(night))
		check(os.Mkdir(folder, 0o777))
		// The provider's own export also writes out its rows.
		check(provider.Export(agreementID(0), filepath.Join(folder, agreementID(0)+bundle.Extension)))
		p.exportOthers(dir, folder, now)
	}
	check(provider.Close())
}

// sendFirstNight returns the write of the one copy that stays open.
func sendFirstNight(a *fixtures.Agreement) *fixtures.Report {
	original := a.Write("", nil)
	a.Send(a.Retrieve(), original, a.Start(original))
	for range (firstNightReports - 3) / 3 {
		child := a.Write("", original)
		a.Send(child, a.Start(child), a.End(child))
	}
	return original
}

func (p portfolio) exportOthers(dir, folder string, at time.Time) {
	ctx := context.Background()
	key := must(keyfile.Private(filepath.Join(dir, "service.pem")))
	source := must(bundle.OpenStore(ctx, filepath.Join(dir, "store.db")))
	defer source.Close()
	var exports errgroup.Group
	exports.SetLimit(runtime.GOMAXPROCS(0))
	for i := 1; i < p.agreements; i++ {
		exports.Go(func() error {
			var packed bytes.Buffer
			if _, err := source.Build(ctx, &packed, agreementID(i), key, bundle.BuildOptions{At: at}); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(folder, agreementID(i)+bundle.Extension), packed.Bytes(), 0o666)
		})
	}
	check(exports.Wait())
}

// night measures the check of one night's bundles.
func (b bench) night() {
	p := portfolio{agreements: 1000, nights: 1}
	dir := b.portfolioData(p)
	fmt.Println("\n1,000 bundles of 30 reports: processor time over the floor's, median of 5")
	for _, extra := range [][]string{nil, {"--reference-crypto"}} {
		args := append([]string{"verify", nightFolder(1)}, extra...)
		b.compareCPU(5, p.signaturesOfNight(1), dir, args...)
	}
}
