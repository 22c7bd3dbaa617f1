package custody

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/verify"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func TestThreeCopiesOverTLS(t *testing.T) {
	t.Parallel()
	for _, options := range []loopback.Options{
		{}, {Delegated: true}, {Profile: wire.Profile{Paid: true}},
		{Profile: wire.Profile{Paid: true, Asset: true}, Delegated: true},
	} {
		t.Run(fmt.Sprintf("paid=%t,delegated=%t", options.Profile.Paid, options.Delegated), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, options)
			w.at(1500 * time.Millisecond)
			acquired := w.fetch().AcquiredAt
			w.at(time.Minute)
			root := w.got(w.Store(article, acquired, Disk))
			w.at(2 * time.Minute)
			child := w.got(w.Copy(root.ID, Disk))
			w.restart()
			w.at(3 * time.Minute)
			third := w.got(w.Copy(child.ID, Memory))
			equal(t, "the files", len(w.copyFiles()), 2)
			w.at(4 * time.Minute)
			for i, c := range []Copy{root, child, third} {
				content, err := w.Read(c.ID)
				w.must(err)
				equal(t, "the content", string(content), loopback.Content)
				c = w.got(w.Release(c.ID))
				equal(t, "the acquisition", c.AcquiredAt, w.began.Add(1500*time.Millisecond))
				equal(t, "the deadline", c.Deadline, w.began.Add(time.Second+30*day))
				equal(t, "the depth", c.Depth, i+1)
				equal(t, "the state", c.State, Ended)
			}
			equal(t, "the files", len(w.copyFiles()), 0)
			equal(t, "the acknowledgements", w.flush(), 9)

			audit := w.auditFinds("within")
			equal(t, "the client's reports", audit.Reports.Client, 9)
			equal(t, "the ended copies", audit.Storage.Ended, 3)
			equal(t, "the lineage", audit.Storage.MaxLineage, 3)
			equal(t, "the byte seconds", audit.Storage.ByteSeconds, fmt.Sprint(len(article)*(180+120+60)))
			w.imports(audit)
			w.must(errorOf(w.agreement.Revoke(t.Context())))
			equal(t, "the state", w.auditFinds("within").State, "revoked")
			equal(t, "that the provider was called", w.Provider.Requests() > 0, options.Delegated)
		})
	}
}

func (w *world) imports(audit *loopback.Audit) {
	ctx := w.t.Context()
	kept, err := archive.OpenOrCreate(ctx, filepath.Join(w.dealDir, "archive.db"))
	w.must(err)
	defer kept.Close()
	roots, err := trust.Load(audit.TrustPath)
	w.must(err)
	source, err := bundle.Open(audit.BundlePath)
	w.must(err)
	defer source.Close()
	only := []types.Incoming{{Open: func() (verify.Source, *verify.Stamps, error) { return source, nil, nil }}}
	refuse := func(_ int, _ *types.Imported, err error) error { return err }
	w.must(kept.Import(ctx, only, roots, types.ImportOptions{}, refuse))
}

func TestScopeComesFromTheAgreement(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	rule := w.Rule()
	rule.Purposes = append(rule.Purposes, "model_training", "constraint_solving")
	w.must(w.SetPolicy(rule))
	for _, c := range []struct {
		actions         []string
		purpose, refuse string
	}{
		{[]string{"retrieve", "store", "transform"}, "search", "the actions"},
		{[]string{"retrieve"}, "search", "the actions"},
		{[]string{"store"}, "model_training", "undo training"},
		{[]string{"store"}, "constraint_solving", ""},
	} {
		request := w.Request()
		request.Actions, request.Purposes = c.actions, []string{"research", c.purpose}
		agreement, err := w.service.Accept(t.Context(), t.TempDir(), request)
		w.must(err)
		e, err := Open(filepath.Join(t.TempDir(), "c"), agreement, Options{})
		if c.refuse != "" {
			says(t, err, c.refuse)
		} else {
			w.must(err)
			w.must(e.Close())
			w.stop()
			says(t, errorOf(Open(w.dir, agreement, Options{})), "belongs to agreement")
		}
	}
	for _, unverified := range []*agent.Agreement{nil, new(agent.Agreement)} {
		says(t, errorOf(Open(w.dir, unverified, Options{})), "accepted or opened")
	}

	ordinary, err := loopback.Start(t.Context(), t.TempDir(), loopback.Options{})
	w.must(err)
	defer ordinary.Close()
	agreement, err := ordinary.Service.Agree(t.Context(), t.TempDir())
	w.must(err)
	says(t, errorOf(Open(w.dir, agreement, Options{})), "no storage reports")
}

func TestPlainSpellingsOfTraining(t *testing.T) {
	t.Parallel()
	for want, purposes := range map[bool]wire.Words{
		true: {
			"model_training", "fine-tuning", "ai-train", "pretraining", "finetune", "finetuned", "fine_tuned_model",
			"mltraining", "trained", "trainset",
			"fine__tune", "instruction_tuning", "featurestraining", "constrained_training", "train_timetables",
		},
		false: {"search", "constraint_solving", "trade.restraints", "fortune_telling", "smart_rain"},
	} {
		for _, purpose := range purposes {
			equal(t, "that "+string(purpose)+" names training", namesTraining(purpose), want)
		}
	}
}

func TestRefusedCopiesLeaveNoTrace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Hour})
	w.at(10 * time.Minute)
	root := w.store(Disk)
	w.flush()
	before := w.journalBytes()

	is(t, errorOf(w.Store(make([]byte, MaxCopyBytes+1), w.began, Disk)), ErrLimit)
	says(t, errorOf(w.Store(article, w.began, "tape")), "the medium")
	says(t, errorOf(w.Store(article, time.Time{}, Disk)), "did not come under this agreement")
	says(t, errorOf(w.Store(article, w.began.Add(-61*time.Second), Disk)), "did not come under this agreement")
	says(t, errorOf(w.Store(article, w.clock.Now().Add(time.Nanosecond), Disk)), "the clock reads only")
	says(t, errorOf(w.Copy("../journal", Disk)), "has no copy")
	says(t, errorOf(w.Settle(root.ID)), "nothing to settle")
	w.at(9 * time.Minute)
	says(t, errorOf(w.Copy(root.ID, Disk)), "gone back")

	w.at(10 * time.Minute)
	w.must(errorOf(w.agreement.Revoke(t.Context())))
	w.at(time.Hour)
	says(t, errorOf(w.Store(article, w.began.Add(11*time.Minute+time.Second), Disk)),
		"did not come under this agreement")
	is(t, errorOf(w.Store(article, w.began, Disk)), ErrExpired)
	is(t, errorOf(w.Copy(root.ID, Disk)), ErrExpired)
	is(t, errorOf(w.Read(root.ID)), ErrExpired)
	equal(t, "that the journal is unchanged", bytes.Equal(w.journalBytes(), before), true)

	// What was fetched before the revocation may still be stored.
	w.got(w.Store(article, w.began.Add(11*time.Minute), Disk))
	w.flush()
	w.auditFinds("pending")
	says(t, errorOf(w.Read(root.ID)), "no longer held")
}

func TestZeroRetentionAndUseExpiry(t *testing.T) {
	t.Parallel()
	none := newWorld(t, loopback.Options{Retention: time.Nanosecond})
	err := errorOf(none.Store(article, none.began, Disk))
	is(t, err, ErrExpired)
	says(t, err, "retention_seconds is 0")

	long := newWorld(t, loopback.Options{Retention: 200 * day})
	equal(t, "the deadline", long.store(Disk).Deadline, long.agreement.Details().UseExpiresAt)
}

func TestMemoryIsOwnedAndZeroed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	given := bytes.Clone(article)
	released, closed := w.got(w.Store(given, w.began, Memory)), w.store(Memory)
	empty, kept := w.got(w.Store(nil, w.began, Memory)), w.got(w.Copy(closed.ID, Disk))
	equal(t, "an empty copy's state", empty.State, Active)
	clear(given)
	for range 2 {
		content, err := w.Read(released.ID)
		w.must(err)
		equal(t, "the content", string(content), loopback.Content)
		clear(content)
	}
	first, second, zeros := w.inventory.ByID[wire.ID(released.ID)].Memory, w.inventory.ByID[wire.ID(closed.ID)].Memory,
		string(make([]byte, len(article)))
	w.got(w.Release(released.ID))
	equal(t, "the released buffer", string(first), zeros)

	old := w.Executor
	w.restart()
	equal(t, "the buffer after Close", string(second), zeros)
	is(t, errorOf(old.Tick()), errClosed)
	equal(t, "the memory copy after Close", w.current(closed).State, Ended)
	equal(t, "the disk copy after Close", w.current(kept).State, Active)
	equal(t, "the acknowledgements", w.flush(), 11)
	w.auditFinds("pending")
}

func TestLostAcknowledgementIsRetriedExactly(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	w.store(Disk)
	var mu sync.Mutex
	var bodies []string
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost {
			next.ServeHTTP(reply, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		mu.Lock()
		defer mu.Unlock()
		switch bodies = append(bodies, string(body)); len(bodies) {
		case 1:
			next.ServeHTTP(httptest.NewRecorder(), r)
			reply.WriteHeader(http.StatusBadGateway)
		case 2:
			reply.Write([]byte(`{"received":true}`))
		default:
			next.ServeHTTP(reply, r)
		}
	})
	for range 2 {
		says(t, errorOf(w.Flush(t.Context())), "still waits")
		equal(t, "the reports", w.status().Reports, Reports{Pending: 2})
		w.restart()
	}
	// The first attempt was received in time, and its intake is the one that counts.
	w.at(59 * time.Minute)
	sent, err := w.Flush(t.Context())
	w.must(err)
	equal(t, "the time of receipt", sent[0].ReceivedAt, w.began)
	mu.Lock()
	defer mu.Unlock()
	equal(t, "that the retries are exact", bodies[0] == bodies[1] && bodies[1] == bodies[2], true)
	equal(t, "the reports collected", w.auditFinds("pending").Reports.Client, 2)
}

func TestARefusedReportHoldsBackOnlyItsDependants(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	refused := w.store(Disk)
	w.got(w.Copy(refused.ID, Disk))
	w.store(Disk)
	var posts atomic.Int64
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		// The first request has all the reports, and the second the oldest alone.
		if r.Method == http.MethodPost && posts.Add(1) <= 2 {
			api.WriteProblem(reply, api.Postpone(wire.Faultf(wire.BadChronology, "not yet")))
			return
		}
		next.ServeHTTP(reply, r)
	})
	sent, err := w.Flush(t.Context())
	says(t, err, refused.WriteEventID)
	equal(t, "the acknowledgements", len(sent), 2)
	equal(t, "the requests", posts.Load(), 4)
	equal(t, "the rest", w.flush(), 4)
	w.auditFinds("pending")
}

func TestASecondOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	held := w.store(Memory)
	is(t, errorOf(w.tryOpen(Options{})), ErrBusy)
	is(t, errorOf(w.tryOpen(Options{TakeTurns: 20 * time.Millisecond})), ErrBusy)
	equal(t, "the first owner's copy", w.current(held).State, Active)
	w.stop()

	sharer := w.another(Options{TakeTurns: 20 * time.Millisecond})
	says(t, errorOf(sharer.Store(article, w.began, Memory)), "does not take turns")
	w.Executor = w.another(Options{})
	is(t, errorOf(sharer.Tick()), ErrBusy)
	w.stop()
	w.must(errorOf(sharer.Tick()))
}

// logLines hands each line of a log to a test.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) { l <- string(line); return len(line), nil }

func TestBeingShutOutIsLoggedWhileItLasts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	w.stop()
	log, ticked := make(logLines, 8), make(chan error)
	sharer := w.another(Options{TakeTurns: time.Minute, Log: slog.New(slog.NewTextHandler(log, nil))})
	w.Executor = w.another(Options{})
	go func() { ticked <- errorOf(sharer.Tick()) }()
	says(t, errors.New(<-log), "deletes and sends nothing")
	w.stop()
	w.must(<-ticked)
	says(t, errors.New(<-log), "free again")
}

func TestExecutorsTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	root := w.store(Disk)
	w.stop()
	var workers sync.WaitGroup
	for range 2 {
		e := w.another(Options{TakeTurns: time.Minute})
		w.Executor = e
		for range 2 {
			workers.Go(func() {
				for range 3 {
					child, err := e.Copy(root.ID, Disk)
					if err = errors.Join(err, errorOf(e.Flush(t.Context())), errorOf(e.Release(child.ID))); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	workers.Wait()
	w.got(w.Release(root.ID))
	w.flush()
	equal(t, "the reports", w.status().Reports, Reports{Acknowledged: 39})
	equal(t, "the ended copies", w.auditFinds("within").Storage.Ended, 13)
}

func TestAFailedWriteLeavesNoDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	w.reached = func(step string) {
		if step == string(journal.Writing) {
			w.must(os.Mkdir(w.folder.path(fileName(w.inventory.Copies[0])), 0o700))
		}
	}
	says(t, errorOf(w.Store(article, w.began, Disk)), "cannot write the copy")
	w.restart()
	equal(t, "the state", w.status().Copies[0].State, Settled)
	w.store(Disk)
	equal(t, "the acknowledgements", w.flush(), 2)
}

func TestAFlusherOnlyTicksOnceTheServiceIsSilent(t *testing.T) {
	t.Parallel()
	silent, other := newWorld(t, loopback.Options{}), newWorld(t, loopback.Options{Retention: time.Minute})
	silent.store(Disk)
	silent.Origin.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { <-t.Context().Done() })
	flusher := Flusher{Timeout: 20 * time.Millisecond}
	is(t, flusher.Flush(t.Context(), silent.Executor), context.DeadlineExceeded)
	says(t, flusher.Outage(), "only ticked")

	other.store(Disk)
	other.at(time.Minute)
	other.must(flusher.Flush(t.Context(), other.Executor))
	equal(t, "the files", len(other.copyFiles()), 0)
	equal(t, "the reports", other.status().Reports, Reports{Pending: 3})
}
