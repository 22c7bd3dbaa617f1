// Package collect takes many pages of one site into a workspace, with one agreement a URL. Start with [Run]. It can be
// stopped or killed at any moment and run again. It deletes nothing when the time comes: leave
// custody.Keeper.RunWorkspace running for that. docs/crawler.md has the rules.
package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

const (
	defaultJobs = 4
	// maxRetryAfter is the longest Retry-After that a run waits for.
	maxRetryAfter = 5 * time.Minute
	// attempts bounds how often one URL is tried after such a pause, or a stale offer.
	attempts = 3
	// grace lets the pages under way finish after an interrupt.
	grace = 3 * time.Second
)

// Config says what to ask for, and how.
type Config struct {
	Client *agent.Client
	// Request is made for each URL. Its ResourceURL is not read.
	Request agent.Request
	// TermsDigest is that of the only human terms to agree to.
	TermsDigest string
	// Jobs is how many URLs are worked on at once. It is 4 if zero.
	Jobs int
	// Refresh fetches a URL again although it has been collected.
	Refresh bool
	// AgreeAgain makes a new agreement where one was revoked, no longer verifies, or is refused by the service.
	AgreeAgain bool
	// OutDir, if not empty, gets a file for each page. It is for a request without the action store, whose bytes are
	// otherwise dropped.
	OutDir string
	// Timeout bounds one fetch. It is 10 minutes if zero.
	Timeout time.Duration
	// Clock must be the client's own. It is time.Now if nil.
	Clock func() time.Time
}

// Outcome is what became of a URL.
type Outcome string

const (
	// Collected means that this run fetched it and reported that.
	Collected Outcome = "collected"
	// Kept means that an earlier run's fetch is still there, or that a new one gave the same bytes.
	Kept Outcome = "kept"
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

	underWay, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cutOff) })()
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
	var jobs errgroup.Group
	jobs.SetLimit(r.Jobs)
	for _, resource := range resources {
		jobs.Go(func() error {
			if ctx.Err() == nil {
				finish(r.collect(underWay, resource), spellings[resource]...)
			}
			return nil
		})
	}
	jobs.Wait()
	return ctx.Err()
}

// run is what the URLs of one call share.
type run struct {
	Config
	space  workspace.Workspace
	origin wire.Origin
	stores bool

	mu sync.Mutex
	// No request is begun before quietUntil, as a server has asked with quietCause.
	quietUntil time.Time
	quietCause error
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
	r.Jobs = cmp.Or(r.Jobs, defaultJobs)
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
	if err == nil && r.OutDir != "" {
		err = os.MkdirAll(r.OutDir, 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock.Close, nil
}

// collect works on one URL, and tries again after a Retry-After or a stale offer. That is safe, since each attempt
// begins from what is on disk.
func (r *run) collect(ctx context.Context, resource wire.URL) Result {
	p := &page{run: r, resource: resource}
	var err error
	for range attempts {
		p.Result = Result{ResourceURL: string(resource)}
		err = r.waitOutRetryAfter(ctx)
		if err != nil {
			break
		}
		err = p.collect(ctx)
		isStale := api.OfferExpired.Matches(err) || api.OfferStale.Matches(err)
		if !r.noteRetryAfter(err) && !isStale {
			break
		}
	}
	if redirect, ok := errors.AsType[*api.Redirect](err); ok && redirect.From == string(resource) {
		p.Outcome, p.RedirectTo = Redirected, redirect.Location
	} else if err != nil {
		p.Outcome, p.Err = Failed, err
	}
	return p.Result
}

// noteRetryAfter applies one job's Retry-After to all, and reports whether err has one.
func (r *run) noteRetryAfter(err error) bool {
	delay := api.Delay(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	until := time.Now().Add(delay)
	if delay > 0 && until.After(r.quietUntil) {
		r.quietUntil, r.quietCause = until, err
	}
	return delay > 0
}

func (r *run) waitOutRetryAfter(ctx context.Context) error {
	r.mu.Lock()
	pause, cause := time.Until(r.quietUntil), r.quietCause
	r.mu.Unlock()
	if pause > maxRetryAfter {
		return cause
	}
	return api.Sleep(ctx, pause)
}
