// Package collect takes many pages of one site into a workspace, with one agreement a URL. Start with [Run]. It can be
// stopped or killed at any moment and run again. It deletes nothing when the time comes: leave
// custody.Keeper.RunWorkspace running for that. docs/crawler.md has the rules.
package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

const (
	defaultJobs = 4
	// grace lets the pages under way finish after an interrupt.
	grace = 3 * time.Second
	// reportGrace is how much longer their reports have.
	reportGrace = 2 * time.Second
)

// Config says what to ask for, and how.
type Config struct {
	Client *agent.Client
	// Request is made for each URL. Its ResourceURL is not read.
	Request agent.Request
	// TermsDigest is that of the only human terms to agree to.
	TermsDigest string
	// Jobs is how many pages are downloaded at once. It is 4 if zero. Unless it is 1, up to seven times as many URLs are
	// being agreed or reported meanwhile, which the service commits together.
	Jobs int
	// Rate, if positive, is the most pages a second that are asked for.
	Rate float64
	// Retry is for how long a failure that can pass is tried again. It is 30 seconds if zero; if negative, none is.
	Retry time.Duration
	// Payer, if not nil, lets priced offers be accepted.
	Payer *Payer
	// Refresh asks for a URL again although it has been collected.
	Refresh bool
	// AgreeAgain makes a new agreement where one was revoked, no longer verifies, is refused by the service, or had a
	// price and ended unused.
	AgreeAgain bool
	// OutDir, if not empty, gets a file for each page. It is for a request without the action store, whose bytes are
	// otherwise dropped.
	OutDir string
	// Timeout bounds one fetch. It is 10 minutes if zero.
	Timeout time.Duration
	// Clock must be the client's own. It is time.Now if nil.
	Clock func() time.Time
	// Warn, if not nil, is told of trouble that is no one URL's: other reports that cannot be sent, and copies that
	// nothing is running to delete.
	Warn func(error)
}

// Outcome is what became of a URL.
type Outcome string

const (
	// Collected means that this run fetched it and reported that.
	Collected Outcome = "collected"
	// Kept means that an earlier run's fetch is still there, or that a new one gave the same bytes.
	Kept Outcome = "kept"
	// AwaitingPayment means that it is agreed, and that a later run fetches it once the price is recorded as paid.
	AwaitingPayment Outcome = "awaiting_payment"
	// Redirected means that the site named another URL, which was not followed.
	Redirected Outcome = "redirected"
	// Failed means that Err says what is left for another run to do.
	Failed Outcome = "failed"
)

// Result is one URL's. It has as much as is known, whatever the outcome.
type Result struct {
	URL         string         `json:"url"` // as it was given
	Outcome     Outcome        `json:"outcome"`
	ResourceURL string         `json:"resource_url,omitzero"` // as it was agreed
	Folder      string         `json:"folder,omitzero"`
	AgreementID string         `json:"agreement_id,omitzero"`
	Price       *agent.Price   `json:"price,omitzero"` // of the agreement
	Content     *agent.Content `json:"content,omitzero"`
	Copy        *custody.Copy  `json:"copy,omitzero"`
	File        string         `json:"file,omitzero"` // in OutDir
	RedirectTo  string         `json:"redirect_to,omitzero"`
	Err         error          `json:"-"`
}

// Run collects urls into the workspace dir, which it makes if need be. Each is a URL of the client's origin, or a path.
// It calls tell once for each, never twice at once, as they finish. The error is one that stopped the whole run.
func Run(ctx context.Context, dir string, urls []string, config Config, tell func(Result)) error {
	r, err := newRun(config)
	if err != nil {
		return err
	}
	unlock, err := r.takeOver(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()

	r.running = ctx
	underWay, stopPages := outlast(ctx, grace)
	defer stopPages()
	reporting, stopReports := outlast(ctx, grace+reportGrace)
	defer stopReports()
	// What an earlier run has left is due sooner than anything new.
	unsent := drain(underWay, dir, r.Client)

	advance := progress.Of(ctx)
	advance(int64(len(urls)), 0)
	var telling sync.Mutex
	finish := func(result Result, spellings ...string) {
		telling.Lock()
		defer telling.Unlock()
		for _, typed := range spellings {
			result.URL = typed
			tell(result)
			advance(0, 1)
		}
	}

	var resources []wire.URL
	spellings := map[wire.URL][]string{}
	for _, typed := range urls {
		resource, err := workspace.Spell(r.origin, typed)
		if err != nil {
			finish(Result{Outcome: Failed, Err: err}, workspace.WithoutPassword(typed))
			continue
		}
		if spellings[resource] == nil {
			resources = append(resources, resource)
		}
		spellings[resource] = append(spellings[resource], typed)
	}
	r.inWaves(ctx, resources, func(resource wire.URL) {
		if result := r.collect(underWay, reporting, resource); !errors.Is(result.Err, errNotBegun) {
			finish(result, spellings[resource]...)
		}
	})
	if unsent != nil && ctx.Err() == nil && !r.outage.hasLasted(r.Retry) {
		unsent = drain(ctx, dir, r.Client)
	}
	r.warnOfLeftovers(dir, unsent)
	return ctx.Err()
}

// inWaves calls work for each URL until ctx ends, with two waves of them under way. Those of a wave begin together, so
// that they share their fetches from the origin and their commits at the service.
func (r *run) inWaves(ctx context.Context, resources []wire.URL, work func(wire.URL)) {
	wave, atOnce := 4*r.Jobs, 8*r.Jobs
	if r.Jobs == 1 {
		wave, atOnce = 1, 1
	}
	var working sync.WaitGroup
	defer working.Wait()
	room := semaphore.NewWeighted(int64(atOnce))
	for next := range slices.Chunk(resources, wave) {
		if room.Acquire(ctx, int64(len(next))) != nil {
			return
		}
		for _, resource := range next {
			working.Go(func() {
				defer room.Release(1)
				work(resource)
			})
		}
	}
}

// outlast returns a context that ends some time after ctx does.
func outlast(ctx context.Context, extra time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(extra, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

func (r *run) warnOfLeftovers(dir string, unsent error) {
	if r.Warn == nil {
		return
	}
	if unsent != nil {
		r.Warn(fmt.Errorf("reports of an earlier run still wait: %w", unsent))
	}
	if copies, _ := custody.Unwatched(dir); copies > 0 {
		r.Warn(fmt.Errorf("%s holds %s that nothing will delete in time; leave `odexa-evidence custody run %[1]s` running",
			dir, text.Count(copies, "copy")))
	}
}

// run is what the URLs of one call share.
type run struct {
	Config
	space  workspace.Workspace
	origin wire.Origin
	stores bool

	// running ends at an interrupt, after which nothing is begun or waited for.
	running context.Context
	// Each is paced by itself, or pages whose agreements were held up would all be asked for at once.
	agreeing, fetching pacer
	downloads          *semaphore.Weighted
	budget             *budget // nil without a payer
	outage             outage
}

func newRun(config Config) (*run, error) {
	if config.Client == nil || config.Jobs < 0 {
		return nil, errors.New("collecting needs a client, and a number of jobs that is not negative")
	}
	if _, err := wire.Parse[wire.Digest](config.TermsDigest); err != nil {
		return nil, fmt.Errorf("the digest of the terms %w", err)
	}
	r := &run{Config: config, stores: slices.Contains(config.Request.Actions, string(wire.Store))}
	if !slices.Contains(config.Request.Actions, string(api.Retrieve)) {
		return nil, errors.New("collecting needs the action retrieve; ask for it beside the others")
	}
	if r.stores && r.OutDir != "" {
		return nil, errors.New("with the action store, pages go into custody and no other folder; " +
			"`odexa-evidence custody read` gives their bytes")
	}
	if r.Rate < 0 || math.IsNaN(r.Rate) {
		return nil, errors.New("the rate must be a number of pages a second, and not negative")
	}
	r.agreeing, r.fetching = newPacer(r.Rate), newPacer(r.Rate)
	r.Retry = cmp.Or(r.Retry, defaultRetry)
	r.Jobs = cmp.Or(r.Jobs, defaultJobs)
	r.downloads = semaphore.NewWeighted(int64(r.Jobs))
	r.Timeout = cmp.Or(r.Timeout, 10*time.Minute)
	if r.Clock == nil {
		r.Clock = time.Now
	}
	return r, nil
}

// takeOver makes and locks the workspace, since two runs could each agree for one URL.
func (r *run) takeOver(ctx context.Context, dir string) (unlock func() error, err error) {
	r.space, err = workspace.Create(dir)
	if err != nil {
		return nil, err
	}
	lock := flock.New(r.space.LockPath())
	if err := files.Lock(ctx, lock, "the workspace "+dir); err != nil {
		return nil, err
	}
	origin, service, client := r.Client.Identity()
	r.origin = wire.Origin(origin)
	err = r.space.Claim(r.origin, wire.ID(service), wire.ID(client))
	if err == nil && r.Payer != nil {
		r.budget, err = openBudget(r.space, r.Payer, origin, service)
	}
	if err == nil && r.OutDir != "" {
		err = os.MkdirAll(r.OutDir, 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock.Close, nil
}

// collect works on one URL, and then sends its reports. Trying again is safe, since each attempt begins from what is on
// disk.
func (r *run) collect(ctx, reporting context.Context, resource wire.URL) Result {
	p := &page{run: r, resource: resource, Result: Result{ResourceURL: string(resource)}}
	defer p.closeDestination()
	retrier := retrier{r.Retry, &r.outage, r.running}
	err := retrier.retry(ctx, p.obtain)
	if p.mayOwe {
		err = errors.Join(err, retrier.retry(reporting, p.report))
	}
	if err == nil && p.hasAsked {
		r.outage.note(nil)
	}
	redirect, isRedirect := errors.AsType[*api.Redirect](err)
	switch {
	case isRedirect && redirect.From == string(resource):
		p.Outcome, p.RedirectTo = Redirected, redirect.Location
	case api.PaymentRequired.Matches(err):
		p.Outcome = AwaitingPayment
	case err != nil:
		p.Outcome, p.Err = Failed, err
	}
	return p.Result
}
