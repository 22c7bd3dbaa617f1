package collect

import (
	"context"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Flush sends every report that waits in dir, those of its copies included. dir is a workspace, or one agreement's
// folder. It goes on past a folder that does not verify or that the service refuses, and stops at an outage.
func Flush(ctx context.Context, dir string, client *agent.Client) ([]agent.Acknowledgement, error) {
	f := flusher{client: client}
	err := f.flushAll(ctx, dir)
	return f.sent, err
}

// Resend is [Flush] that first sends every acknowledged report again, for a service that may have lost some. Of those,
// it returns only the ones that were lost.
func Resend(ctx context.Context, dir string, client *agent.Client) ([]agent.Acknowledgement, error) {
	f := flusher{client: client, resends: true}
	err := f.flushAll(ctx, dir)
	return f.sent, err
}

// drain is [Flush] for only the folders that seem to need it, so that it verifies no others.
func drain(ctx context.Context, dir string, client *agent.Client) error {
	return (&flusher{client: client, skipsIdle: true}).flushAll(ctx, dir)
}

type flusher struct {
	client             *agent.Client
	resends, skipsIdle bool
	sent               []agent.Acknowledgement
}

func (f *flusher) flushAll(ctx context.Context, dir string) error {
	if !workspace.Is(dir) {
		agreement, err := f.client.Open(dir)
		if err != nil {
			return err
		}
		return f.flush(ctx, agreement)
	}
	folders, err := workspace.Workspace(dir).Folders()
	errs := []error{err}
	for _, folder := range folders {
		if f.skipsIdle && !f.client.NeedsFlush(folder) && !(custody.Place{Agreement: folder}).HasUnsent() {
			continue
		}
		agreement, err := f.client.Resume(ctx, folder)
		if err != nil {
			if !errors.Is(err, agent.ErrNotAccepted) {
				errs = append(errs, err)
			}
			continue
		}
		if err := f.flush(ctx, agreement); err != nil {
			errs = append(errs, fmt.Errorf("in %s: %w", folder, err))
			if isOutage(err) || ctx.Err() != nil {
				break
			}
		}
	}
	return errors.Join(errs...)
}

// isOutage reports whether the next folder would fail as this one did.
func isOutage(err error) bool {
	return api.Transient(err) || errors.Is(err, context.DeadlineExceeded) || api.IsRefusal(err) && !api.AboutAgreement(err)
}

func (f *flusher) flush(ctx context.Context, agreement *agent.Agreement) error {
	note := func(sent []agent.Acknowledgement, err error) error {
		f.sent = append(f.sent, sent...)
		return err
	}
	if f.resends {
		if err := note(agreement.Resend(ctx)); err != nil {
			return err
		}
	}
	place := custody.Place{Agreement: agreement.Dir()}
	if !place.HasUnsent() {
		return note(agreement.Flush(ctx))
	}
	executor, err := custody.Open(place.Dir(), agreement, custody.Options{Clock: f.client.Now, TakeTurns: wait})
	if err != nil {
		return errors.Join(note(agreement.Flush(ctx)), err)
	}
	defer executor.Close()
	return executor.FlushAll(ctx, wait, func(sent agent.Acknowledgement) { f.sent = append(f.sent, sent) })
}
