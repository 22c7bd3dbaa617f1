package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const outboxDir = "outbox"

// Report drafts a report, keeps it in the folder's outbox and publishes it. If that fails, it stays there for
// [Agreement.Flush].
func (a *Agreement) Report(ctx context.Context, event Event) (Acknowledgement, error) {
	report, err := a.Draft(event)
	if err != nil {
		return Acknowledgement{}, err
	}
	// The real clock only orders the files, so that a report follows those that it names.
	name := filepath.Join(outboxDir,
		fmt.Sprintf("%019d-%s.jws", time.Now().UnixNano(), wire.DigestOf([]byte(report.JWS)).Hex()[:16]))
	if err := a.folder.post(name, report.JWS); err != nil {
		return Acknowledgement{}, fmt.Errorf("cannot keep the report, so it was not sent: %w", err)
	}
	acknowledgement, err := a.send(ctx, a.folder.path(name), report.JWS)
	if err != nil {
		workspace.Announce(a.folder.dir)
	}
	return acknowledgement, err
}

// makeOutbox makes the outbox, which the folder of an earlier release may lack.
func (f folder) makeOutbox() error {
	if f.has(outboxDir) {
		return nil
	}
	if err := os.MkdirAll(f.path(outboxDir), 0o700); err != nil {
		return err
	}
	return files.SyncDir(f.dir)
}

// post makes a file durable in the outbox.
func (f folder) post(name, jws string) error {
	if err := f.makeOutbox(); err != nil {
		return err
	}
	return f.write(name, []byte(jws))
}

// listOutbox returns the names of the reports and retrievals in the outbox, oldest first.
func (f folder) listOutbox() (names []string, err error) {
	entries, err := os.ReadDir(f.path(outboxDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if _, isRetrieval := parseRetrieval(entry.Name()); isRetrieval || strings.HasSuffix(entry.Name(), ".jws") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Unsent is a report in an outbox.
type Unsent struct {
	// Due is the first moment at which it would be received late. It is zero if there is no deadline, or none can be
	// read.
	Due time.Time
	// UnderWay says that it is for a fetch that has not ended, and so cannot be sent yet.
	UnderWay bool
}

// Outbox lists the reports that wait in an agreement's folder. It needs no key, and verifies nothing.
func Outbox(dir string) (waiting []Unsent, err error) {
	l := &loader{folder: folder{dir: dir}}
	names, err := l.listOutbox()
	if len(names) == 0 {
		return nil, err
	}
	offer := load(l, offerFile, wire.ParseDoc[wire.Offer])
	for _, name := range names {
		var unsent Unsent
		r, isDated := parseRetrieval(name)
		occurred := wire.TimeOf(r.at)
		if isDated {
			unsent.UnderWay = l.isUnderWay(r)
		} else if report := loadSigned[wire.Report](l, filepath.Join(outboxDir, name)); report != nil {
			occurred, isDated = report.Body.OccurredAt, true
		}
		if isDated && offer != nil {
			unsent.Due = dueAt(&offer.Body, occurred)
		}
		waiting = append(waiting, unsent)
	}
	return waiting, err
}

// dueAt returns the first moment at which a report would be late under any of an offer's duties, or zero with none.
func dueAt(offer *wire.Offer, occurred wire.Time) (due time.Time) {
	for _, duty := range offer.ReportUsage {
		if late := occurred.Add(duty.DeadlineSeconds + 1).Std(); due.IsZero() || late.Before(due) {
			due = late
		}
	}
	return due
}

// Flush publishes what waits in the outbox, oldest first, and returns the acknowledgements. It goes on past a report
// that is refused, and stops at an outage. If the service may have lost reports, it first sends those again.
func (a *Agreement) Flush(ctx context.Context) ([]Acknowledgement, error) {
	return a.FlushWith(ctx, nil)
}

// FlushWith is [Agreement.Flush] that tries to send some reports of the caller's in the same request, after those of the
// outbox. Any of them that it returns no acknowledgement of are left for [Agreement.Publish].
func (a *Agreement) FlushWith(ctx context.Context, others []string) (sent []Acknowledgement, err error) {
	ctx = api.Operation(ctx)
	names, err := a.folder.listOutbox()
	if err != nil {
		return nil, err
	}
	sent, err = a.resendIfLost(ctx)
	if err != nil && !api.AboutRecord(err) {
		return sent, err
	}
	errs := []error{err}
	if together, err := a.sendTogether(ctx, names, others); len(together) > 0 || err != nil {
		return append(sent, together...), errors.Join(append(errs, err)...)
	}
	for _, name := range names {
		var acknowledgement Acknowledgement
		jws, err := a.readWaiting(ctx, name)
		if err == nil {
			acknowledgement, err = a.send(ctx, a.folder.outboxPath(name), jws)
		}
		switch {
		case err == nil:
			sent = append(sent, acknowledgement)
		case errors.Is(err, fs.ErrNotExist): // another process has sent it, or is still fetching
		case api.AboutRecord(err):
			errs = append(errs, err)
		default:
			return sent, errors.Join(append(errs, err)...)
		}
	}
	return sent, errors.Join(errs...)
}

// sendTogether sends the outbox's files of those names, and other reports, in one request. It returns an error only for
// an outage, or an answer that does not verify. After a refusal it returns nothing, since each report must then get its
// own answer.
func (a *Agreement) sendTogether(ctx context.Context, names, others []string) ([]Acknowledgement, error) {
	if count := len(names) + len(others); count < 2 || count > api.MaxReports || a.client.takesNoLists.Load() {
		return nil, nil
	}
	var reports []string
	for _, name := range names {
		jws, err := a.readWaiting(ctx, name)
		if err != nil {
			return nil, nil
		}
		reports = append(reports, jws)
	}
	sent, showsLoss, err := a.publishAll(ctx, append(reports, others...))
	_, isSigners := errors.AsType[*es256.SignerError](err)
	_, isUntrusted := errors.AsType[wire.Faults](err)
	switch {
	case api.Transient(err) || isSigners || isUntrusted:
		return nil, fmt.Errorf("each report of %s still waits: %w", a.folder.dir, err)
	case api.MalformedRequest.Matches(err):
		a.client.takesNoLists.Store(true)
		return nil, nil
	case err != nil:
		return nil, nil
	}
	if showsLoss {
		a.Resend(ctx) // if the lost ones do not arrive, the next flush tries again
	}
	for _, name := range names {
		os.Remove(a.folder.outboxPath(name)) // a file that stays is only sent again
	}
	return sent, nil
}

func (f folder) outboxPath(name string) string { return f.path(filepath.Join(outboxDir, name)) }

// readWaiting returns the report of a file in the outbox, or [fs.ErrNotExist] if there is none to send.
func (a *Agreement) readWaiting(ctx context.Context, name string) (string, error) {
	if r, isRetrieval := parseRetrieval(name); isRetrieval {
		return a.reportOfRetrieval(ctx, r)
	}
	jws, err := files.Read(a.folder.outboxPath(name), api.MaxBodyBytes)
	return string(jws), err
}

// send publishes the report of one file of the outbox. One that is refused for good is renamed, and never deleted.
func (a *Agreement) send(ctx context.Context, path, jws string) (Acknowledgement, error) {
	acknowledgement, err := a.Publish(ctx, jws)
	switch {
	case err == nil:
		// A file that stays is only sent again.
		os.Remove(path)
		return acknowledgement, nil
	case api.IsPermanent(err) && files.Rename(path, path+".refused") == nil:
		return acknowledgement, fmt.Errorf("the report was refused, and is set aside as %s.refused: %w", path, err)
	}
	return acknowledgement, fmt.Errorf("the report waits in %s for `odexa-evidence agent flush`: %w", path, err)
}
