package archiving

import (
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// decideAgreements makes discards or holds. One agreement that may not be discarded stops no other,
// since no filter could leave it out.
func decideAgreements(c *cmdutil.Call, as types.CaseStatus) (made []types.Decision, err error) {
	all, err := chooseAgreements(c, as)
	if err != nil {
		return nil, err
	}
	refused := 0
	for _, d := range all {
		switch {
		case as == types.Discard && d.Obstacle != "":
			refused++
			c.Warn("%s is not discarded: %s", archivereport.NameOf(d), d.Obstacle)
		case as == types.Hold || !d.Decided:
			made = append(made, d.Decide(as))
		}
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("no agreement matches; nothing was decided")
	case refused == len(all):
		return nil, errors.New("no agreement that matches may be discarded; nothing was decided")
	case refused > 0:
		c.Warn("%s of %s may not be discarded", text.Number(refused), text.Count(len(all), "agreement"))
		c.Raise(cmdutil.ExitUnchecked)
	}
	return made, nil
}

func chooseAgreements(c *cmdutil.Call, as types.CaseStatus) (all []types.Disposal, err error) {
	switch {
	case c.Args().Present() || c.IsSet("kind"):
		return nil, c.UsageError("a %s is of whole agreements, so it takes filters, and no CASE or --kind", as)
	case as == types.Discard && c.IsSet("until"):
		return nil, c.UsageError("a discard cannot expire, so it takes no --until")
	}
	if err := c.Require("archive"); err != nil {
		return nil, err
	}
	q, err := readListing(c)
	if err != nil {
		return nil, err
	}
	if q.filter.IsZero() && !c.Bool("all") {
		return nil, c.UsageError("choose the agreements with filters, or with --all")
	}
	if as == types.Discard { // some cases show only under a trust file
		q.roots, err = c.Roots()
	} else {
		q.roots, err = inputs.RootsIfAny(c)
	}
	if err != nil {
		return nil, err
	}
	options, err := readCaseOptions(c)
	if err != nil {
		return nil, err
	}
	if options.Decisions, err = readDecidedSoFar(c); err != nil {
		return nil, err
	}
	var coverage types.Coverage
	err = inputs.WithArchive(c, func(db *archive.Archive) (err error) {
		all, coverage, err = db.Disposals(c.Ctx(), q.roots, q.filter, options)
		return err
	})
	if unknown := archivereport.Unknowns(coverage); err == nil && len(unknown) > 0 {
		return nil, fmt.Errorf("%s; nothing was decided", unknown[0])
	}
	return all, err
}
