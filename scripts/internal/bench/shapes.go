//go:build unix

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
)

const (
	bundleFile = "main.odexa.tar.zst"
	day        = 24 * time.Hour
)

type shape func(p *fixtures.Provider, a *fixtures.Agreement, reports int)

var shapes = map[string]shape{
	"ordinary": ordinary,
	"limits":   ordinary,
	"agreements": func(p *fixtures.Provider, a *fixtures.Agreement, reports int) {
		ordinary(p, a, 10)
		for i := 1; i < reports/10; i++ {
			ordinary(p, p.Agree(fmt.Sprint("agreement-", i), fixtures.Terms{}), 10)
		}
	},
	"children": ofOneWrite(func(a *fixtures.Agreement, write *fixtures.Report) *fixtures.Report {
		return a.Write("", write)
	}),
	"checkpoints": ofOneWrite((*fixtures.Agreement).Checkpoint),
	"ends":        ofOneWrite((*fixtures.Agreement).End),
	"children-first": func(_ *fixtures.Provider, a *fixtures.Agreement, reports int) {
		writes := make([]*fixtures.Report, reports)
		for i := range writes {
			if i%64 == 0 {
				writes[i] = a.Write("", nil)
			} else {
				writes[i] = a.Write("", writes[i-1])
			}
		}
		slices.Reverse(writes)
		a.Send(writes...)
	},
	"revisions": func(p *fixtures.Provider, a *fixtures.Agreement, reports int) {
		for range 1000 {
			ordinary(p, a, reports/1000)
			p.Revise()
		}
	},
	"silent-decades": func(p *fixtures.Provider, a *fixtures.Agreement, reports int) {
		for range reports / 2 {
			write := a.Write("", nil)
			a.Send(write, a.Start(write))
		}
		p.Wait(40 * 365 * day)
	},
}

// ordinary is copies in chains of four, each written, started and ended.
func ordinary(p *fixtures.Provider, a *fixtures.Agreement, reports int) {
	for reports > 0 {
		var opening, ends []*fixtures.Report
		var write *fixtures.Report
		for range 4 {
			write = a.Write("", write)
			opening = append(opening, write, a.Start(write))
		}
		p.Wait(time.Second)
		for i := 0; i < len(opening); i += 2 {
			ends = append(ends, a.End(opening[i]))
		}
		batch := append(opening, ends...)
		a.Send(batch[:min(reports, len(batch))]...)
		reports -= len(batch)
	}
}

func ofOneWrite(claim func(*fixtures.Agreement, *fixtures.Report) *fixtures.Report) shape {
	return func(p *fixtures.Provider, a *fixtures.Agreement, reports int) {
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
		for range reports - 2 {
			p.Wait(time.Second)
			a.Send(claim(a, write))
		}
	}
}

func makeShape(name string, reports int, dir string) {
	var audited int
	if _, err := fmt.Sscanf(name, auditedShape, &audited); err == nil {
		makeAudited(audited, dir)
		return
	}
	if nightly, ok := parseChain(name); ok {
		nightly.make(dir)
		return
	}
	if many, ok := parsePortfolio(name); ok {
		many.make(dir)
		return
	}
	p := must(fixtures.NewProvider(context.Background(), dir, "storage-free", time.Now().Add(-5*day)))
	shapes[name](p, p.Agree("main", fixtures.Terms{Access: 5 * day}), reports)
	check(p.Export("main", filepath.Join(dir, bundleFile)))
	check(p.Close())
	if name == "limits" {
		makeLimits(dir)
	}
}
