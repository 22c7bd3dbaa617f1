package collect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const (
	recordFile   = "retrieval.json"
	recordFormat = "odexa-retrieval-1"
)

// record is the file that says what an agreement has fetched.
type record struct {
	Format string `json:"format"`
	// Owed is only in the file of an earlier release, which kept here what is now in the outbox.
	Owed *owed `json:"owed,omitzero"`
	// Last is the latest fetch that was complete, or was too large.
	Last     *agent.Content `json:"last,omitzero"`
	TooLarge bool           `json:"too_large,omitzero"`

	path string
}

// owed is a report that is still to be sent. It fixes the payload, so that sending it twice counts once.
type owed struct {
	EventID string    `json:"event_id"`
	At      time.Time `json:"at"`
	// Complete is false while it is not known whether the page arrived.
	Complete bool `json:"complete"`
}

func hasRecord(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, recordFile))
	return err == nil
}

func newRecord(folder string) *record {
	return &record{Format: recordFormat, path: filepath.Join(folder, recordFile)}
}

func openRecord(folder string) (*record, error) {
	r := newRecord(folder)
	text, err := files.ReadText(r.path, 1<<20)
	// A crash can leave the first write empty.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, r) != nil || r.Format != recordFormat {
		return nil, fmt.Errorf("%s does not have the format %s: it was changed, or made by a later release; "+
			"without it, the page is fetched again", r.path, recordFormat)
	}
	return r, nil
}

func (r *record) save(content agent.Content, isTooLarge bool) error {
	r.Last, r.TooLarge = &content, isTooLarge
	return r.write()
}

func (r *record) write() error {
	// A server's content type need not be UTF-8.
	text, err := json.Marshal(r, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	text = append(text, '\n')
	// The first write replaces nothing, and to lose it costs only a fetch, so it is not worth a sync.
	if !hasRecord(filepath.Dir(r.path)) {
		return os.WriteFile(r.path, text, 0o600)
	}
	return files.WriteBytes(r.path, files.Mode{Replace: true, Private: true}, text)
}

// settleOwed moves the report that an earlier release owed into the outbox, and sends it.
func (r *record) settleOwed(ctx context.Context, agreement *agent.Agreement) error {
	if r.Owed == nil {
		return nil
	}
	if err := agreement.QueueRetrieval(r.Owed.EventID, r.Owed.At, r.Owed.Complete); err != nil {
		return err
	}
	r.Owed = nil
	if err := r.write(); err != nil {
		return err
	}
	_, err := agreement.Flush(ctx)
	return err
}
