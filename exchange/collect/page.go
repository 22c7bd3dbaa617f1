package collect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// page is the work on one URL.
type page struct {
	*run
	Result
	resource wire.URL
}

// errSpent says that an agreement can give no more, so that a new one is due.
var errSpent = errors.New("the agreement can give no more")

// collect uses the URL's newest agreement, and makes another only if that is spent. An agreement is left only once
// nothing in it can be sent, so no older one is looked at.
func (p *page) collect(ctx context.Context) error {
	agreement, number, err := p.newest(ctx)
	if agreement != nil {
		err = p.use(ctx, agreement)
	}
	_, hasFaults := errors.AsType[wire.Faults](err)
	isVoid := agreement == nil && hasFaults
	isLost := isVoid || api.AgreementRevoked.Matches(err) || api.AboutAgreement(err)
	isDue := number == 0 || errors.Is(err, errSpent) || isLost && p.AgreeAgain
	if !isDue && isLost {
		return fmt.Errorf("%w; --agree-again makes a new agreement", err)
	} else if !isDue {
		return err
	}
	agreement, err = p.agree(ctx, number+1)
	if err != nil {
		return err
	}
	return p.use(ctx, agreement)
}

func (p *page) enter(number int) {
	p.Result = Result{ResourceURL: string(p.resource), Folder: p.space.FolderOf(p.resource, number)}
}

// newest opens the URL's newest agreement, and returns its number, or 0 if there is none. It skips a folder that got no
// further than an offer.
func (p *page) newest(ctx context.Context) (*agent.Agreement, int, error) {
	for number := len(p.space.FoldersOf(p.resource)); number > 0; number-- {
		p.enter(number)
		agreement, err := p.Client.Resume(ctx, p.Folder)
		if !errors.Is(err, agent.ErrNotAccepted) {
			return agreement, number, err
		}
	}
	return nil, 0, nil
}

func (p *page) agree(ctx context.Context, number int) (*agent.Agreement, error) {
	p.enter(number)
	request := p.Request
	request.ResourceURL = string(p.resource)
	offer, err := p.Client.Offer(ctx, p.Folder, request)
	if err != nil {
		return nil, err
	}
	if offer.TermsDigest != p.TermsDigest {
		return nil, fmt.Errorf("the offer's terms have the digest %s, not %s, so nothing was signed; "+
			"`odexa-evidence agent offer` fetches them for you to read (re-saving a file can change its digest)",
			offer.TermsDigest, p.TermsDigest)
	}
	if offer.Price != nil {
		return nil, errors.New(
			"the offer has a price, so nothing was signed; agree with `odexa-evidence agent offer` and `agent accept`")
	}
	if p.stores {
		if err := checkStorable(offer.Terms); err != nil {
			return nil, err
		}
	}
	return p.Client.Accept(ctx, p.Folder, agent.Assent{TermsDigest: p.TermsDigest})
}

func checkStorable(terms agent.Terms) error {
	if terms.RetentionSeconds == 0 {
		return errors.New("the offer's retention_seconds is 0, so nothing may be kept and nothing was signed; " +
			"leave out the action store")
	}
	return custody.CheckScope(terms)
}

// fits reports whether an agreement is what this run would ask for.
func (p *page) fits(terms agent.Terms) bool {
	return terms.TermsDigest == p.TermsDigest && sameSet(terms.Actions, p.Request.Actions) &&
		sameSet(terms.Purposes, p.Request.Purposes)
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// use finishes what an earlier run began, and then fetches unless there is no need.
func (p *page) use(ctx context.Context, agreement *agent.Agreement) error {
	details := agreement.Details()
	p.AgreementID = details.AgreementID
	log, err := openRetrievals(p.Folder, agreement, p.Clock)
	if err != nil {
		return err
	}
	destination := p.destinationFor(agreement)
	defer destination.close()
	// The destination comes first, so that no outage keeps a half-written copy.
	if err := destination.recover(ctx); err != nil {
		return err
	}
	if err := log.recover(ctx); err != nil {
		return err
	}
	if !p.fits(details.Terms) {
		return errSpent
	}
	if log.Last != nil && destination.has(log.Last) && !p.Refresh {
		p.Outcome, p.Content = Kept, log.Last
		return nil
	}
	if !p.Clock().Before(details.AccessExpiresAt) {
		return fmt.Errorf("%w: its access has ended", errSpent)
	}
	if err := destination.checkOpen(); err != nil {
		return err
	}
	return p.fetch(ctx, agreement, log, destination)
}

func (p *page) fetch(ctx context.Context, agreement *agent.Agreement, log *retrievals, destination destination) error {
	if err := log.begin(); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	content, err := destination.fetch(limited)
	switch {
	case api.PolicyChanged.Matches(err) || api.AgreementExpired.Matches(err):
		return errors.Join(fmt.Errorf("%w: %w", errSpent, err), log.abandon())
	case err != nil:
		return errors.Join(err, log.abandon())
	}
	p.Outcome, p.Content = Collected, &content
	if err := log.complete(content); err != nil {
		return err
	}
	// The bytes are saved even if the report must wait, or they would be fetched again.
	reported := log.report(ctx)
	return errors.Join(reported, destination.save(ctx, content))
}
