package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// A retrieval waits in the outbox as an empty file, TIME-EVENT.STAGE, so a full disk cannot lose it. The name fixes the
// report's payload, so sending it twice counts once.
type retrieval struct {
	at    time.Time
	event string
	stage string
}

// The stages of a retrieval.
const (
	// stageFetching is under way for as long as its file is locked. The lock dies with its process.
	stageFetching = ".fetching"
	// stageUnsure may have been delivered. It is reported, but only in time: no breach is signed for a use that may
	// not have happened.
	stageUnsure  = ".unsure"
	stageFetched = ".fetched"
)

func (r retrieval) name() string {
	return filepath.Join(outboxDir, fmt.Sprintf("%019d-%s%s", r.at.UnixNano(), r.event, r.stage))
}

func parseRetrieval(name string) (r retrieval, ok bool) {
	r.stage = filepath.Ext(name)
	digits, event, _ := strings.Cut(strings.TrimSuffix(name, r.stage), "-")
	nanoseconds, err := strconv.ParseInt(digits, 10, 64)
	r.at, r.event = time.Unix(0, nanoseconds), event
	return r, err == nil && (r.stage == stageFetching || r.stage == stageUnsure || r.stage == stageFetched)
}

// Retrieve is [Agreement.Fetch] that leaves a report in the outbox, for [Agreement.Flush], of each delivery that the
// gateway may have counted. That includes one which was broken off, whose answer was lost, or during which this process
// was killed. Once the time for use is over, it asks for nothing and returns [ErrUseEnded].
func (a *Agreement) Retrieve(ctx context.Context, w io.Writer, only Conditions) (Content, error) {
	request, err := a.newRequest(ctx, nil)
	if err != nil {
		return Content{}, err
	}
	begun := retrieval{a.client.service.Clock(), rand.Text(), stageFetching}
	lastUse := a.records.Receipt.Body.UseExpiresAt.Add(-1)
	if wire.TimeOf(begun.at) > lastUse {
		return Content{}, ErrUseEnded
	}
	underWay, err := a.folder.beginRetrieval(ctx, begun)
	if err != nil {
		return Content{}, fmt.Errorf("cannot note the retrieval, so nothing was fetched: %w", err)
	}
	defer underWay.Close()
	var requests requestCount
	content, status, err := a.download(request.WithContext(requests.trace(ctx)), w, only)

	// A long download is dated at its end, or its report could be late at once. It began within the time for use.
	at := a.client.service.Clock()
	if at.After(lastUse.Std()) {
		at = lastUse.Std()
	}
	var ended []retrieval
	for _, stage := range requests.deliveries(status, err) {
		ended = append(ended, retrieval{at, rand.Text(), stage})
	}
	return content, errors.Join(err, a.folder.endRetrieval(ctx, begun, underWay, ended))
}

// QueueRetrieval leaves in the outbox the report of a fetch that was made otherwise than by [Agreement.Retrieve]. Unless
// it is known to have been delivered, it is sent only while that is in time.
func (a *Agreement) QueueRetrieval(eventID string, at time.Time, delivered bool) error {
	if _, err := wire.Parse[wire.ID](eventID); err != nil || filepath.Base(eventID) != eventID {
		return fmt.Errorf("the event id %s must be an id that can name a file", wire.Quote(eventID))
	}
	r := retrieval{at, eventID, stageUnsure}
	if delivered {
		r.stage = stageFetched
	}
	return a.folder.post(r.name(), "")
}

// requestCount counts what a transport sends for one request, since it repeats one whose connection it had used before.
type requestCount struct {
	isTraced   atomic.Bool
	isAnswered atomic.Bool
	unanswered atomic.Int32
}

func (c *requestCount) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { c.isTraced.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { c.unanswered.Add(1) },
		GotFirstResponseByte: func() {
			c.isAnswered.Store(true)
			c.unanswered.Add(-1)
		},
	})
}

// deliveries returns the stage of each delivery that a download with that outcome may have been.
func (c *requestCount) deliveries(status int, err error) (stages []string) {
	unanswered := int(c.unanswered.Load())
	for range unanswered {
		stages = append(stages, stageUnsure)
	}
	// A proxy answers in this way when it has lost the gateway's answer.
	fromProxy := status > http.StatusNotImplemented && !api.IsRefusal(err)
	// The head of an answer was cut short, or the transport does not say what it sent.
	brokenOff := status == 0 && unanswered == 0 && api.Delay(err) == 0 && (c.isAnswered.Load() || !c.isTraced.Load())
	switch {
	case status/100 == 2:
		return append(stages, stageFetched)
	case fromProxy || brokenOff:
		return append(stages, stageUnsure)
	}
	return stages
}

// beginRetrieval makes a retrieval durable before its request, and returns the lock that shows it to be under way.
func (f folder) beginRetrieval(ctx context.Context, r retrieval) (*flock.Flock, error) {
	unlock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := f.makeOutbox(); err != nil {
		return nil, err
	}
	underWay := flock.New(f.path(r.name()), flock.SetPermissions(0o600))
	err = underWay.Lock()
	if err == nil {
		err = files.SyncDir(f.path(outboxDir))
	}
	if err != nil {
		underWay.Close()
		os.Remove(underWay.Path())
		return nil, err
	}
	workspace.Announce(f.dir)
	return underWay, nil
}

// endRetrieval replaces a retrieval that was under way by those that are to be reported. It syncs nothing: after a
// power cut the first is back, as one that may have been delivered.
func (f folder) endRetrieval(ctx context.Context, begun retrieval, underWay *flock.Flock, ended []retrieval) error {
	unlock, err := f.lock(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	defer unlock()
	underWay.Close()
	if len(ended) == 0 {
		return os.Remove(f.path(begun.name()))
	}
	for _, r := range ended[1:] {
		if err := os.WriteFile(f.path(r.name()), nil, 0o600); err != nil {
			return err
		}
	}
	return files.Rename(f.path(begun.name()), f.path(ended[0].name()))
}

// isUnderWay reports whether a process is still fetching.
func (f folder) isUnderWay(r retrieval) bool {
	if r.stage != stageFetching {
		return false
	}
	probe := flock.New(f.path(r.name()), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && !free
}

// reportOfRetrieval drafts the report of a retrieval in the outbox. It returns [fs.ErrNotExist] if there is none to
// send.
func (a *Agreement) reportOfRetrieval(ctx context.Context, r retrieval) (jws string, err error) {
	if r.stage == stageFetching {
		// A retrieval begins and ends under this lock, so with it a file that is there and free has lost its process.
		unlock, err := a.folder.lock(ctx)
		if err != nil {
			return "", err
		}
		defer unlock()
	}
	if a.folder.isUnderWay(r) || !a.folder.has(r.name()) {
		return "", fs.ErrNotExist
	}
	offer := &a.records.Offer.Body
	if r.stage != stageFetched && !canBeInTime(offer, r.at, a.client.service.Clock()) {
		return "", errors.Join(fs.ErrNotExist, os.Remove(a.folder.path(r.name())))
	}
	event := Event{EventID: r.event, Action: string(api.Retrieve), OccurredAt: r.at}
	if offer.AssetDigest != nil {
		event.AssetDigest = offer.AssetDigest.String()
	}
	report, err := a.Draft(event)
	return report.JWS, err
}

// canBeInTime reports whether a report that is sent now has time to arrive by its deadline.
func canBeInTime(offer *wire.Offer, occurred, now time.Time) bool {
	due := dueAt(offer, wire.TimeOf(occurred))
	sending := min(2*time.Second, due.Sub(occurred)/4)
	return due.IsZero() || now.Add(sending).Before(due)
}
