package agent

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	keptfile "github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// kept is the append-only file of what the service has signed. Each call reads only the lines added since the last, by
// this process or another.
type kept struct {
	folder folder

	mu      sync.Mutex
	read    int64 // the end of the last whole line seen
	digests map[wire.Digest]bool
	final   *wire.Status
	latest  *wire.Intake // the one with the highest sequence, since the service last lost any
}

// add makes a record durable, unless the file already holds it.
func (k *kept) add(ctx context.Context, record *wire.Envelope) error {
	return k.update(ctx, func(file *os.File) error {
		if !k.digests[record.Digest] {
			if _, err := file.WriteAt([]byte(record.Token+"\n"), k.read); err != nil {
				return err
			}
		}
		// Even a line that is there may be one whose writer died before syncing it.
		return file.Sync()
	})
}

// addIntakes is add for intakes, each with its report and the credential's fingerprint. It also reports whether one takes
// the place of a kept one, as it does when the service has lost reports.
func (k *kept) addIntakes(ctx context.Context, published []api.Published, credential string) (replaces bool, err error) {
	err = k.update(ctx, func(file *os.File) error {
		for _, p := range published {
			if k.digests[p.Intake.Digest] {
				continue
			}
			kept := api.KeptReport{
				Acknowledgement: api.Acknowledge(p.Intake), Report: p.Report.Token, Credential: credential,
			}
			line := append(wire.Encode(kept), '\n')
			if _, err := file.WriteAt(line, k.read); err != nil {
				return err
			}
			replaces = replaces || k.replacesKept(p.Intake.Body)
			k.read += int64(len(line))
			k.digests[p.Intake.Digest] = true
			k.noteIntake(p.Intake.Body)
		}
		return file.Sync()
	})
	return replaces, err
}

// replacesKept reports whether a new intake cannot be in one log with the latest. A lower sequence alone does not show
// that, since an answer may have been delayed.
func (k *kept) replacesKept(intake *wire.Intake) bool {
	return k.latest != nil && (intake.Sequence == k.latest.Sequence ||
		intake.Sequence < k.latest.Sequence && intake.ReceivedAt > k.latest.ReceivedAt)
}

// lifecycle returns the status that ended the agreement, if one was kept.
func (k *kept) lifecycle(ctx context.Context) (*rules.AgreementState, error) {
	lifecycle := new(rules.AgreementState)
	return lifecycle, k.update(ctx, func(*os.File) error {
		lifecycle.Final = k.final
		return nil
	})
}

func (k *kept) update(ctx context.Context, change func(*os.File) error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	unlock, err := k.folder.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	file, err := os.OpenFile(k.folder.path(keptFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	err = k.catchUp(file)
	if err == nil {
		err = change(file)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the service's statement in %s: %w", file.Name(), err)
	}
	return nil
}

func (k *kept) catchUp(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if k.digests == nil || info.Size() < k.read {
		k.read, k.digests, k.latest = 0, map[wire.Digest]bool{}, nil
	}
	lines := bufio.NewReader(io.NewSectionReader(file, k.read, info.Size()-k.read))
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil && err != io.EOF {
			return err
		}
		whole := k.note(line)
		switch {
		case err == nil && !whole && len(bytes.TrimSpace(line)) > 0:
			return fmt.Errorf(
				"the line at byte %d is no record; save the file as plain UTF-8, or restore it from a copy", k.read)
		case err == nil:
			k.read += int64(len(line))
		case len(line) == 0:
			return nil
		case whole: // only its line end is missing
			k.read += int64(len(line)) + 1
			_, err = file.WriteAt([]byte{'\n'}, k.read-1)
			return err
		default: // cut by a crash, before any caller was told that it was kept
			return file.Truncate(k.read)
		}
	}
}

// note indexes a line, and reports whether it is a whole record.
func (k *kept) note(line []byte) bool {
	record, err := keptfile.ParseLine(string(line))
	if err != nil {
		return false
	}
	k.digests[record.Digest] = true
	if record.Kind == wire.KindIntake {
		if intake, err := wire.Open[wire.Intake](record); err == nil {
			k.noteIntake(intake.Body)
		}
	}
	if record.Kind == wire.KindStatus && k.final == nil {
		if status, err := wire.Open[wire.Status](record); err == nil && status.Body.State != wire.Active {
			k.final = status.Body
		}
	}
	return true
}

func (k *kept) noteIntake(intake *wire.Intake) {
	if k.latest == nil || intake.Sequence > k.latest.Sequence || k.replacesKept(intake) {
		k.latest = intake
	}
}
