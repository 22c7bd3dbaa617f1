package pack

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// judge verifies the files as they were written, as their reader will: first under
// the whole trust file, to learn what they need of it, and then under the cut.
func (p *packing) judge() error {
	needs, err := p.needs()
	if err != nil {
		return err
	}
	return p.reportUnder(needs.Cut(derive.Anchors(p.options.Roots)))
}

// needs returns what the bundles need of the trust file. It also notes each bundle's results under the whole trust file.
func (p *packing) needs() (*trustfile.Needs, error) {
	var mu sync.Mutex
	needs := new(trustfile.Needs)
	err := p.eachVerified(p.options.Roots, "the trust file", func(e *entry, j judgement) error {
		mu.Lock()
		defer mu.Unlock()
		needs.Add(sealed.Open(j.evidence))
		e.judged = j.digest
		return nil
	})
	return needs, err
}

// reportUnder writes the pack's trust file, and each bundle's report under it.
func (p *packing) reportUnder(trustText []byte) error {
	if err := p.folder.WriteBytes(packsums.TrustFile, trustText); err != nil {
		return err
	}
	p.trustDigest = new(wire.DigestOf(trustText))
	cut, err := trust.Parse(trustText)
	if err != nil {
		return err
	}
	return p.eachVerified(cut, "the cut-down trust file", func(e *entry, j judgement) error {
		if j.digest != e.judged {
			return fmt.Errorf("snapshot %s has another result under the cut-down trust file, so there is no pack; "+
				"hand it on with `archive export`", e.SnapshotID)
		}
		return p.writeReport(e, j)
	})
}

// judgement is a valid bundle's results under one trust file.
type judgement struct {
	evidence *verify.Evidence
	measured *metrics.Measurement
	digest   wire.Digest
}

// eachVerified calls each from several goroutines. under names roots in an error.
func (p *packing) eachVerified(roots *trust.Roots, under string, each func(*entry, judgement) error) error {
	group, ctx := errgroup.WithContext(p.ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	batch := verify.NewBatch()
	for _, e := range p.packed() {
		group.Go(func() error {
			j, err := p.verify(ctx, e, roots, verify.Options{Batch: batch})
			if err != nil {
				return fmt.Errorf("snapshot %s, under %s: %w", e.SnapshotID, under, err)
			}
			return each(e, j)
		})
	}
	return group.Wait()
}

func (p *packing) verify(
	ctx context.Context, e *entry, roots *trust.Roots, options verify.Options,
) (j judgement, err error) {
	if err := ctx.Err(); err != nil {
		return j, err
	}
	if p.readsStamp(e) {
		data, err := fs.ReadFile(p.folder.FS(), e.Stamp)
		if err != nil {
			return j, err
		}
		options.Stamps = verify.StampsOf(data)
	}
	file, err := p.folder.FS().Open(e.Bundle)
	if err != nil {
		return j, err
	}
	defer file.Close()
	src := container.NewReader(file)
	defer src.Close()
	j.evidence, err = verify.Bundle(ctx, src, roots, options)
	if err != nil {
		return j, err
	}
	j.measured, err = metrics.Measure(j.evidence, time.Time{})
	if err != nil {
		return j, err
	}
	verdict := report.ValidVerdict(e.Bundle, j.evidence, j.measured.Figures)
	j.digest = wire.DigestOf(wire.Encode([]any{verdict, verdict.Warnings, j.measured.Figures}))
	return j, nil
}

func (p *packing) readsStamp(e *entry) bool {
	return e.Stamp != "" && p.options.Roots.HasTimestampAuthority()
}

func (p *packing) writeReport(e *entry, j judgement) error {
	inputs := []report.Input{{
		Role: report.TrustInput, Name: packsums.TrustFile, Digest: p.trustDigest,
	}}
	if p.readsStamp(e) {
		inputs = append(inputs, report.Input{Role: report.StampInput, Name: e.Stamp, Digest: e.stampDigest})
	}
	run := report.NewRun(p.options.Version, e.Bundle, inputs...)
	run.Doubts = e.Doubts
	run.OnlyChecks = e.Doubts != metrics.Doubts{} // the bundle alone does not show them
	e.answer = packindex.AnswerOf(j.evidence, j.measured, run.Doubts)
	e.Report = "reports/" + e.stem() + ".html"
	return p.folder.Write(e.Report, func(w io.Writer) error { return report.Page(w, run, j.measured) })
}
