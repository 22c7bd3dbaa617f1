package collect

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const (
	retrievalFile   = "retrieval.json"
	retrievalFormat = "odexa-retrieval-1"
)

// retrievals is the file that records a fetch until it is reported, so that a crash loses no report.
type retrievals struct {
	Format string `json:"format"`
	// Owed is on disk from before the request until its report is acknowledged.
	Owed *owed `json:"owed,omitzero"`
	// Last is the latest fetch that was complete.
	Last *agent.Content `json:"last,omitzero"`

	path      string
	agreement *agent.Agreement
	clock     func() time.Time
}

// owed is a report that is still to be sent. It fixes the payload, so that sending it twice counts once.
type owed struct {
	EventID string    `json:"event_id"`
	At      time.Time `json:"at"`
	// Complete is false while it is not known whether the page arrived.
	Complete bool `json:"complete"`
}

func openRetrievals(folder string, agreement *agent.Agreement, clock func() time.Time) (*retrievals, error) {
	r := &retrievals{
		Format: retrievalFormat, path: filepath.Join(folder, retrievalFile), agreement: agreement, clock: clock,
	}
	text, err := files.ReadText(r.path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, r) != nil || r.Format != retrievalFormat {
		return nil, fmt.Errorf("%s does not have the format %s: it was changed, or made by a later release; "+
			"without it, the page is fetched again", r.path, retrievalFormat)
	}
	return r, nil
}

func (r *retrievals) save() error {
	// A server's content type need not be UTF-8.
	text, err := json.Marshal(r, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return files.WriteBytes(r.path, files.Mode{Replace: true, Private: true}, append(text, '\n'))
}

func (r *retrievals) begin() error {
	r.Owed = &owed{EventID: rand.Text(), At: r.clock().UTC()}
	return r.save()
}

func (r *retrievals) abandon() error {
	r.Owed = nil
	return r.save()
}

func (r *retrievals) complete(content agent.Content) error {
	r.Owed.At, r.Owed.Complete, r.Last = r.clock().UTC(), true, &content
	return r.save()
}

func (r *retrievals) report(ctx context.Context) error {
	event := agent.Event{
		EventID: r.Owed.EventID, Action: string(api.Retrieve), OccurredAt: r.Owed.At,
		AssetDigest: r.agreement.Details().AssetDigest,
	}
	_, err := r.agreement.Report(ctx, event)
	if err != nil && !api.IsPermanent(err) {
		return err
	}
	return errors.Join(err, r.abandon())
}

// recover sends all that waits. A fetch that a kill cut off is reported, since the page may have arrived; but no breach
// is signed for a use that may not have happened, so only while that report would be in time.
func (r *retrievals) recover(ctx context.Context) error {
	if _, err := r.agreement.Flush(ctx); err != nil || r.Owed == nil {
		return err
	}
	if !r.Owed.Complete && !r.isInTime() {
		return r.abandon()
	}
	return r.report(ctx)
}

func (r *retrievals) isInTime() bool {
	const sending = 2 * time.Second
	age := r.clock().Sub(r.Owed.At) + sending
	for _, duty := range r.agreement.Details().ReportUsage {
		if age.Seconds() > float64(duty.DeadlineSeconds) {
			return false
		}
	}
	return true
}
