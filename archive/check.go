package archive

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/check"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Check reads every byte of the archive, verifies every snapshot against roots,
// and recomputes every derived row. It carries on after damage, and imports may
// run meanwhile. What it finds is in the report; an error means that it could not
// check, or that the archive is too damaged to read at all.
func (a *Archive) Check(ctx context.Context, roots *trust.Roots, options types.CheckOptions) (*types.Report, error) {
	checker, err := a.checker(ctx, roots, options)
	if err != nil {
		return nil, err
	}
	found, err := checker.Run()
	if err != nil {
		return nil, err
	}
	expectsEmpty := options.AllowEmpty || options.Head != "" || options.Since != ""
	if found.Imports+found.Totals.Snapshots+len(found.Faults) == 0 && found.Shipments == nil && !expectsEmpty {
		return nil, storage.EmptyError(a.backend)
	}
	return found, nil
}

func (a *Archive) checker(ctx context.Context, roots *trust.Roots, options types.CheckOptions) (*check.Checker, error) {
	if roots == nil {
		return nil, errNoRoots
	}
	options.Decisions = a.decided(options.Decisions)
	return check.New(ctx, a.backend, roots, options, a.version)
}

// CheckHead requires that the archive still has every import, stamp and shipment that an earlier
// head commits to, and returns the number of those imports. It verifies none, so it is quick
// enough to come before a write. If the archive is not there, the error matches [ErrAbsent].
func (a *Archive) CheckHead(ctx context.Context, head string) (imports int, err error) {
	digest, err := history.ParseHead(head)
	if err != nil {
		return 0, err
	}
	rows, err := a.backend.Read(ctx, storage.ReadOptions{Checking: true})
	if err != nil {
		return 0, err
	}
	known, err := cases.NewBook(a.decisions)
	if err != nil {
		return 0, err
	}
	number, err := check.Head(rows, digest, known)
	return int(number), err
}

// Head returns the digest that commits to every import, stamp and shipment so far, and the number of imports.
// Keep it elsewhere, for [types.CheckOptions]. An empty archive's is all zeros.
func (a *Archive) Head(ctx context.Context) (head string, imports int, err error) {
	rows, err := a.read(ctx)
	if err != nil {
		return "", 0, err
	}
	chain, err := history.WalkChain(rows)
	if err != nil {
		return "", 0, err
	}
	postings, err := ledger.Read(rows)
	if err != nil {
		return "", 0, err
	}
	uncovered, err := a.uncovered(rows)
	if err != nil {
		return "", 0, err
	}
	if err := storage.AsError(rows.Damage(), chain.Faults, postings.Broken, uncovered); err != nil {
		return "", 0, err
	}
	return postings.Last().HeadAt(chain.Last).String(), int(chain.Last.Number), nil
}
