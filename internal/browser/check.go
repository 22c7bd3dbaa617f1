package browser

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// maxTrustBytes is less than the command line's limit, since a browser has less memory.
const maxTrustBytes = 64 << 20

const confirmTrust = "Every verdict rests on this file, and whoever wrote it decides what counts as valid. Confirm its digest with the publisher, unless you made it yourself."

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

	roots   *trust.Roots
	options verify.Options
	shared  []report.Input // the files that every bundle is held against

	byAgreement map[agreementKey][]*validBundle
	totals      totals
}

// Check sends a [Plan], then results, then [Done]. It never calls send from two
// goroutines at once.
func Check(ctx context.Context, request Request, send func(Message)) {
	c := &checker{Request: request, plan: sortFiles(request.Files), send: send, byAgreement: map[agreementKey][]*validBundle{}}
	trustFile, err := c.readTrust()
	send(Plan{"plan", c.passedOver, trustFile})
	if err == nil {
		err = c.prepare(ctx)
	}
	if err != nil {
		send(Done{"done", report.Warning, "Nothing was checked.", sentence(err.Error())})
		return
	}
	for position, next := range c.bundles {
		evidence, err := c.verify(c.withProgress(ctx, position), next)
		c.tell(position, evidence, err)
	}
	send(c.totals.done())
}

func (c *checker) readTrust() (*TrustFile, error) {
	file, err := c.trustFile()
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(files.Text(file.Open()), maxTrustBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", file.Path, err)
	}
	if len(text) > maxTrustBytes {
		return nil, fmt.Errorf("the trust file %s is over this page's limit of 64 MiB; check that it is the right one", file.Path)
	}
	c.roots, err = trust.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as the %w", file.Path, err)
	}
	input := describe(report.TrustInput, file)
	if input.Digest == nil {
		return nil, fmt.Errorf("cannot read %s a second time; choose it again", file.Path)
	}
	c.shared = append(c.shared, input)
	return &TrustFile{report.Plain(file.Path), input.Digest.String(), confirmTrust}, nil
}

func (c *checker) prepare(ctx context.Context) error {
	if len(c.bundles) == 0 {
		return errors.New("there is no bundle yet; choose a file whose name ends in " + bundle.Extension)
	}
	c.options = verify.Options{Profile: c.Profile, Batch: verify.NewBatch()}
	if len(c.kept) > 0 {
		c.options.KeptRecords = new(verify.KeptRecords)
	}
	for _, file := range c.kept {
		if err := c.options.KeptRecords.Add(ctx, file.Path, file.Open()); err != nil {
			return err
		}
		c.shared = append(c.shared, describe(report.KeptInput, file))
	}
	return nil
}

// withProgress reports on the bundle at this position, from now on.
func (c *checker) withProgress(ctx context.Context, position int) context.Context {
	text := fmt.Sprintf("Bundle %s of %s: %s", report.Number(position+1), report.Number(len(c.bundles)), report.Plain(c.bundles[position].Path))
	tell := func(share float64) {
		c.send(Progress{"progress", text, (float64(position) + share) / float64(len(c.bundles))})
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

// stampsToRead follows the command line: with no authority pinned, none is read.
func (c *checker) stampsToRead(b stampedBundle) []File {
	if !c.roots.HasTimestampAuthority() {
		return nil
	}
	return b.stamps
}

func (c *checker) verify(ctx context.Context, b stampedBundle) (*verify.Evidence, error) {
	var stamps [][]byte
	for _, file := range c.stampsToRead(b) {
		// One byte too many lets the verifier judge the size.
		data, err := io.ReadAll(io.LimitReader(file.Open(), stamp.MaxBytes+1))
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", file.Path, err)
		}
		stamps = append(stamps, data)
	}
	options := c.options
	options.Stamps = verify.StampsOf(stamps...)
	src := bundle.NewReader(b.Open())
	defer src.Close()
	return verify.Bundle(ctx, src, c.roots, options)
}

func describe(role string, file File) report.Input {
	input := report.Input{Role: role, Name: file.Path}
	hash := sha256.New()
	if _, err := io.Copy(hash, file.Open()); err == nil {
		input.Digest = new(wire.Digest(hash.Sum(nil)))
	}
	return input
}
