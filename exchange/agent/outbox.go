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
func (a *Agreement) Flush(ctx context.Context) (sent []Acknowledgement, err error) {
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
	for _, name := range names {
		acknowledgement, err := a.sendWaiting(ctx, name)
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

func (a *Agreement) sendWaiting(ctx context.Context, name string) (Acknowledgement, error) {
	path := a.folder.path(filepath.Join(outboxDir, name))
	if r, isRetrieval := parseRetrieval(name); isRetrieval {
		jws, err := a.reportOfRetrieval(ctx, r)
		if err != nil {
			return Acknowledgement{}, err
		}
		return a.send(ctx, path, jws)
	}
	jws, err := files.Read(path, api.MaxBodyBytes)
	if err != nil {
		return Acknowledgement{}, err
	}
	return a.send(ctx, path, string(jws))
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
