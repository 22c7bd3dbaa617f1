package collect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// page is the work on one URL.
type page struct {
	*run
	Result
	resource wire.URL

	// agreement is the one that was last used, and destination is its own.
	agreement   *agent.Agreement
	destination destination
	// mayOwe says that the page was asked for under that agreement, so that reports may wait.
	mayOwe bool
	// hasAsked says that this attempt has asked for the page.
	hasAsked bool
	// hasJob says that it holds one of the run's downloads.
	hasJob bool
}

var (
	// errSpent says that an agreement can give no more, so that a new one is due.
	errSpent = errors.New("the agreement can give no more")
	// errNotBegun says that an interrupt came while a URL waited for its turn.
	errNotBegun = errors.New("the URL was not begun")
	errTimedOut = errors.New("the fetch took longer than the timeout")
)

// obtain uses the URL's newest agreement, and makes another only if that is spent.
func (p *page) obtain(ctx context.Context) error {
	p.Result, p.hasAsked = Result{ResourceURL: string(p.resource)}, false
	defer p.leaveJob()
	agreement, number, err := p.newest(ctx)
	if agreement != nil {
		err = p.resume(ctx, agreement, number)
	}
	isSpent := errors.Is(err, errSpent)
	_, hasFaults := errors.AsType[wire.Faults](err)
	isVoid := agreement == nil && hasFaults
	isLost := isVoid || api.AgreementRevoked.Matches(err) || api.AboutAgreement(err)
	if isSpent && p.Price != nil && !hasRecord(p.Folder) {
		// To agree again unasked would be to owe the price twice for one page.
		isSpent, isLost, err = false, true, fmt.Errorf("%w, and it gave no page for its price", err)
	}
	isDue := number == 0 || isSpent || isLost && p.AgreeAgain
	if !isDue && isLost {
		return fmt.Errorf("%w; --agree-again makes a new agreement", err)
	} else if !isDue {
		return err
	}
	err = p.useNew(ctx, number+1)
	if errors.Is(err, errSpent) && p.Price == nil {
		// It ended while the page waited for a job. The page has kept that job, so it does not wait again.
		return p.useNew(ctx, number+2)
	}
	return err
}

// useNew makes the URL's agreement with that number, and fetches under it.
func (p *page) useNew(ctx context.Context, number int) error {
	agreement, err := p.agree(ctx, number)
	if err != nil {
		return err
	}
	if err := p.open(agreement); err != nil {
		return err
	}
	return p.use(ctx, newRecord(p.Folder), number)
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
		p.recount()
	}
	return nil, 0, nil
}

func (p *page) agree(ctx context.Context, number int) (*agent.Agreement, error) {
	if p.running.Err() != nil || p.agreeing.wait(p.running) != nil {
		return nil, errNotBegun
	}
	p.enter(number)
	request := p.Request
	request.ResourceURL = string(p.resource)
	defer p.recount()
	return p.Client.Agree(ctx, p.Folder, request, p.assent)
}

// assent says yes to an offer with the run's terms, and a price within its budget.
func (p *page) assent(offer *agent.Offer) (assent agent.Assent, err error) {
	if offer.TermsDigest != p.TermsDigest {
		return assent, fmt.Errorf("the offer's terms have the digest %s, not %s, so nothing was signed; "+
			"`odexa-evidence agent offer` fetches them for you to read (re-saving a file can change its digest)",
			offer.TermsDigest, p.TermsDigest)
	}
	if p.stores {
		if err := checkStorable(offer.Terms); err != nil {
			return assent, err
		}
	}
	assent.TermsDigest = p.TermsDigest
	if offer.Price != nil {
		assent.Mandate, err = p.mandate(offer)
	}
	if err == nil && p.stores {
		// Made now, its name is synced with the acceptance's. If this fails, so does opening it.
		os.Mkdir(workspace.CustodyDir(p.Folder), 0o700)
	}
	return assent, err
}

func (p *page) mandate(offer *agent.Offer) (string, error) {
	if p.budget == nil {
		return "", fmt.Errorf("the offer has a price of %s, so nothing was signed; "+
			"to accept it, give --payer, --payer-key, --currency, --max-price and --budget",
			rules.Money(offer.Price.Amount, offer.Price.Currency))
	}
	return p.budget.mandate(p.Folder, offer, p.Clock())
}

// recount gives back to the budget what was set aside for the folder, if it was not accepted after all.
func (p *page) recount() {
	if p.budget != nil {
		p.budget.recount(p.Folder) // if that cannot be told, it stays set aside
	}
}

func checkStorable(terms agent.Terms) error {
	if terms.RetentionSeconds == 0 {
		return errors.New("the offer's retention_seconds is 0, so nothing may be kept and nothing was signed; " +
			"leave out the action store")
	}
	return custody.CheckScope(terms)
}

// fits reports whether an agreement is what this run would ask for.
func (r *run) fits(terms agent.Terms) bool {
	return terms.TermsDigest == r.TermsDigest && sameSet(terms.Actions, r.Request.Actions) &&
		sameSet(terms.Purposes, r.Request.Purposes)
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// open makes an agreement the one in use.
func (p *page) open(agreement *agent.Agreement) error {
	details := agreement.Details()
	p.agreement, p.AgreementID, p.Price = agreement, details.AgreementID, details.Price
	p.closeDestination()
	p.destination, p.mayOwe = p.destinationFor(agreement), false
	return p.destination.open()
}

// resume finishes what an earlier attempt began under an agreement, and then uses it.
func (p *page) resume(ctx context.Context, agreement *agent.Agreement, number int) error {
	// The destination comes first, so that no outage keeps a half-written copy.
	if err := p.open(agreement); err != nil {
		return err
	}
	record, err := openRecord(p.Folder)
	if err != nil {
		return err
	}
	if err := p.destination.flush(ctx); err != nil {
		return err
	}
	if err := record.settleOwed(ctx, agreement); err != nil {
		return err
	}
	if err := p.destination.reload(); err != nil {
		return err
	}
	return p.use(ctx, record, number)
}

// use fetches under the agreement in use, which has that record and number, unless there is no need.
func (p *page) use(ctx context.Context, record *record, number int) error {
	details := p.agreement.Details()
	if !p.fits(details.Terms) {
		return errSpent
	}
	last := p.lastFetch(record, number)
	if last != nil && !p.Refresh {
		return p.keep(last)
	}
	if now := p.Clock(); !now.Before(details.AccessExpiresAt) || !now.Before(details.UseExpiresAt) {
		return fmt.Errorf("%w: its access has ended", errSpent)
	}
	if err := p.destination.checkOpen(); err != nil {
		return err
	}
	return p.fetch(ctx, record, last)
}

func (p *page) closeDestination() {
	if p.destination != nil {
		p.destination.close()
	}
}

// report sends what the fetch has left in the outbox.
func (p *page) report(ctx context.Context) error { return p.destination.flush(ctx) }

// fetch asks for the page. last, which may be nil, is kept if the page has not changed, since a new copy would restart
// its retention.
func (p *page) fetch(ctx context.Context, record *record, last *holding) error {
	var held *agent.Content
	if last != nil {
		held = last.Last
	}
	content, err := p.download(ctx, held)
	if api.PolicyChanged.Matches(err) || api.AgreementExpired.Matches(err) || errors.Is(err, agent.ErrUseEnded) {
		return fmt.Errorf("%w: %w", errSpent, err)
	}
	p.leaveJob()
	switch {
	case errors.Is(err, agent.ErrNotModified):
		return errors.Join(p.noteUse(record), p.keep(last))
	case errors.Is(err, agent.ErrTooLarge):
		return errors.Join(p.errTooLarge(), record.save(content, true))
	case err != nil:
		return err
	case last != nil && last.copy != nil && last.Last.Digest == content.Digest:
		return errors.Join(last.save(content, false), p.noteUse(record), p.keep(last))
	}
	p.Outcome, p.Content = Collected, &content
	if err := record.save(content, false); err != nil {
		return err
	}
	place, err := p.destination.save(ctx, content)
	p.Copy, p.File = place.copy, place.file
	return err
}

// download takes one of the run's jobs, waits for its turn under the rate, and retrieves the page.
func (p *page) download(ctx context.Context, held *agent.Content) (agent.Content, error) {
	// A job that is free is taken even after an interrupt, so that a page which was agreed is finished.
	if !p.hasJob && !p.downloads.TryAcquire(1) && p.downloads.Acquire(p.running, 1) != nil {
		return agent.Content{}, errNotBegun
	}
	p.hasJob = true
	if p.fetching.wait(p.running) != nil {
		return agent.Content{}, errNotBegun
	}
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	p.mayOwe, p.hasAsked = true, true
	content, err := p.destination.fetch(ctx, held)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return content, fmt.Errorf("%w: %w", errTimedOut, err)
	}
	return content, err
}

func (p *page) leaveJob() {
	if p.hasJob {
		p.hasJob = false
		p.downloads.Release(1)
	}
}

// noteUse records that an agreement with a price has served, though it gave no new content.
func (p *page) noteUse(record *record) error {
	if p.Price == nil || hasRecord(p.Folder) {
		return nil
	}
	return record.write()
}

func (p *page) errTooLarge() error {
	return fmt.Errorf("%w: a copy holds at most 16 MiB; use `odexa-evidence agent fetch %s`, `agent report` and "+
		"`custody register`, and take it off the list. Only --refresh asks for it again", custody.ErrLimit, p.Folder)
}
