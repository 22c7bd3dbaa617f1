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
	return a.send(ctx, a.folder.path(name))
}

// post makes a report durable in the outbox.
func (f folder) post(name, jws string) error {
	if err := os.MkdirAll(f.path(outboxDir), 0o700); err != nil {
		return err
	}
	if err := files.SyncDir(f.dir); err != nil {
		return err
	}
	return f.write(name, []byte(jws))
}

// Flush publishes what waits in the outbox, oldest first, and returns the acknowledgements. It goes on past a report
// that is refused, and stops at an outage.
func (a *Agreement) Flush(ctx context.Context) (sent []Acknowledgement, err error) {
	entries, err := os.ReadDir(a.folder.path(outboxDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var errs []error
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".jws") {
			continue
		}
		acknowledgement, err := a.send(ctx, a.folder.path(filepath.Join(outboxDir, entry.Name())))
		switch {
		case err == nil:
			sent = append(sent, acknowledgement)
		case errors.Is(err, fs.ErrNotExist): // another process has sent it
		case api.AboutRecord(err):
			errs = append(errs, err)
		default:
			return sent, errors.Join(append(errs, err)...)
		}
	}
	return sent, errors.Join(errs...)
}

// send publishes one file of the outbox. A report that is refused for good is renamed, and never deleted.
func (a *Agreement) send(ctx context.Context, path string) (Acknowledgement, error) {
	jws, err := files.Read(path, api.MaxBodyBytes)
	if err != nil {
		return Acknowledgement{}, err
	}
	acknowledgement, err := a.Publish(ctx, string(jws))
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
