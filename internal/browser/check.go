package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const confirmTrust = "Every verdict rests on its trust file, and whoever wrote that decides what counts as valid. " +
	"Confirm its digest with the publisher, unless you made it yourself."

// Request is all that the reader has chosen.
type Request struct {
	Version string
	Profile string // to demand, or empty
	Files   []File
}

// checker is one run over the chosen files.
type checker struct {
	Request
	*plan
	send func(Message)

	options verify.Options
	// related has the valid bundles that can contradict each other.
	related map[relation][]*validBundle
	totals  totals
}

// Check sends a [Plan], then the packs, then the results, then [Done]. It never calls
// send from two goroutines at once.
func Check(ctx context.Context, request Request, send func(Message)) {
	send(Progress{"progress", "Reading the files", 0})
	c := &checker{Request: request, plan: sortFiles(request.Files), send: send, related: map[relation][]*validBundle{}}
	trustFiles := c.handOutTrust()
	c.dropRepeats()
	used := c.describeTrust(trustFiles)
	send(Plan{"plan", c.skipped, used, confirmTrust})

	c.totals.unchecked = c.unopened
	for _, p := range c.packs {
		c.checkPack(ctx, p)
	}
	if err := c.prepare(ctx); err != nil {
		send(c.totals.nothingChecked(err))
		return
	}
	for position, next := range c.bundles {
		c.tell(position, c.judge(c.withProgress(ctx, position), next))
	}
	send(c.totals.done())
}

func (c *checker) prepare(ctx context.Context) error {
	if len(c.bundles) == 0 {
		return errors.New("there is no bundle yet; choose a pack, or a file whose name ends in " + bundle.Extension)
	}
	if !slices.ContainsFunc(c.bundles, func(b *stampedBundle) bool { return b.trust != nil }) {
		return c.bundles[0].noTrust
	}
	c.options = verify.Options{Profile: c.Profile, Batch: verify.NewBatch()}
	if len(c.kept) == 0 {
		return nil
	}
	c.options.KeptRecords = new(verify.KeptRecords)
	for _, f := range c.kept {
		if err := c.addKept(ctx, f); err != nil {
			return err
		}
	}
	for _, warning := range c.options.KeptRecords.Warnings() {
		c.totals.warnings = append(c.totals.warnings, sentence(warning))
	}
	return nil
}

func (c *checker) addKept(ctx context.Context, f *file) error {
	r, err := f.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	return c.options.KeptRecords.Add(ctx, f.Path, r)
}

// withProgress reports on the bundle at this position, from now on.
func (c *checker) withProgress(ctx context.Context, position int) context.Context {
	line := fmt.Sprintf("Bundle %s of %s: %s",
		text.Number(position+1), text.Number(len(c.bundles)), text.Plain(c.bundles[position].Path))
	tell := func(share float64) {
		c.send(Progress{"progress", line, (float64(position) + share) / float64(len(c.bundles))})
	}
	tell(0)
	var mu sync.Mutex
	var allFound, allDone int64
	return progress.With(ctx, func(found, done int64) {
		mu.Lock()
		defer mu.Unlock()
		allFound += found
		allDone += done
		if done > 0 {
			tell(float64(allDone) / float64(max(allFound, allDone)))
		}
	})
}

// judgement is how the check of one bundle went. It has evidence, an error, or both:
// the bundle is then valid, and the error is that of a stamp that was left aside.
type judgement struct {
	*stampedBundle
	evidence *verify.Evidence
	err      error
	// stampsRead has the stamps that went into the result.
	stampsRead []*file
}

// judge tries again without a stamp that is damaged, since that says nothing against
// the bundle and must not hide what it admits.
func (c *checker) judge(ctx context.Context, b *stampedBundle) judgement {
	j := judgement{stampedBundle: b, err: b.noTrust}
	if b.trust == nil {
		return j
	}
	if b.trust.roots.HasTimestampAuthority() { // as on the command line
		j.stampsRead = b.stamps
	}
	j.evidence, j.err = c.verify(ctx, b, j.stampsRead...)
	if !isOfStamp(j.err) {
		return j
	}
	sound := slices.DeleteFunc(slices.Clone(j.stampsRead), func(stamp *file) bool {
		if len(j.stampsRead) == 1 {
			return true
		}
		_, err := c.verify(ctx, b, stamp)
		return isOfStamp(err)
	})
	if evidence, err := c.verify(ctx, b, sound...); err == nil {
		j.evidence, j.stampsRead = evidence, sound
	}
	return j
}

var errUnreadStamp = errors.New("cannot read the stamp")

func isOfStamp(err error) bool {
	faults, _ := errors.AsType[verify.Faults](err)
	isBadStamp := func(fault verify.Fault) bool { return fault.Code == wire.BadStamp }
	return errors.Is(err, errUnreadStamp) || slices.ContainsFunc(faults, isBadStamp)
}

func (c *checker) verify(ctx context.Context, b *stampedBundle, stamps ...*file) (*verify.Evidence, error) {
	var tokens [][]byte
	for _, f := range stamps {
		data, err := files.ReadPrefix(f.Open, stamp.MaxBytes+1) // the verifier judges the size
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", errUnreadStamp, f.Path, err)
		}
		tokens = append(tokens, data)
	}
	options := c.options
	options.Stamps = verify.StampsOf(tokens...)
	r, err := b.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	src := bundle.NewReader(r)
	defer src.Close()
	return verify.Bundle(ctx, src, b.trust.roots, options)
}
