// Package custody keeps copies of a resource for as long as a storage agreement allows, and reports each write, day and
// end to the agreement's collector. Start with [Open] and [Executor.Store]. Nothing happens in the background: leave
// [Executor.Run] running, or call [Executor.Flush] on a schedule of your own.
//
// A [Keeper] goes on deleting when a key or a folder is lost, and serves a whole workspace.
//
// It answers only for the copies that it made. Bytes that a caller passes in or reads out are the caller's own.
// Removing a file and zeroing a buffer do not erase backups, swap or freed blocks, and the journal's checksums show
// accidents, not an attacker or a restored backup. Reports have whole seconds, so they can overstate custody by less
// than one. docs/custody.md has the rules and limits.
package custody

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/siblings"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// The errors that a caller can act on. Match them with [errors.Is].
var (
	// ErrBusy says that another executor holds the folder.
	ErrBusy = errors.New("another executor holds the custody folder")
	// ErrBlocked says that new copies are refused, for the reasons in [Status].
	ErrBlocked = errors.New("new copies are blocked")
	// ErrUncertain says that a copy's custody is uncertain; see [Executor.Settle].
	ErrUncertain = errors.New("custody is uncertain")
	// ErrExpired says that the time for which content may be kept is spent.
	ErrExpired = errors.New("the retention interval is spent")
	// ErrLimit says that a new copy would pass one of the limits.
	ErrLimit = errors.New("a limit is reached")
	// ErrUnsigned says that the agent's key, credential or records are not at hand.
	ErrUnsigned = errors.New("nothing is signed or sent")
)

var errClosed = errors.New("the executor is closed")

// Options adjust an executor. The zero value is ready.
type Options struct {
	// Clock must be the agent's own. It is time.Now if nil. A step in it is noticed only if its times have a monotonic
	// reading, as those of time.Now do.
	Clock func() time.Time
	// TakeTurns, if positive, lets several processes use the folder. The lock is then held for each operation only, and
	// waited for this long. Memory copies are refused, since the others could not tell them from lost ones.
	//
	// If zero, the lock is held until Close. That shuts out a `custody run` on the same folder, so this executor must
	// itself Run.
	TakeTurns time.Duration
	// Context, if not nil, can end a wait for a turn early, with [ErrBusy].
	Context context.Context
	// MustExist refuses a folder that holds no journal, rather than begin one.
	MustExist bool
	// Log is told of every report, acknowledgement and doubt, and of the errors that [Executor.Run] outlives. It may be
	// nil.
	Log *slog.Logger

	// A running keeper shares these among the executors that it opens.
	clock    *clock
	removals *removals
	// poll is pollInterval, unless a test shortens it.
	poll time.Duration
	// pauseClock times the pauses after failures. It is time.Now, unless a test replaces it.
	pauseClock func() time.Time
}

func (o Options) withDefaults() Options {
	if o.Clock == nil {
		o.Clock = time.Now
	}
	if o.clock == nil {
		o.clock = newClock(o.Clock)
	}
	o.removals = cmp.Or(o.removals, &removals{byFolder: map[string]map[wire.ID]instant{}})
	o.Context = cmp.Or(o.Context, context.Background())
	o.poll = cmp.Or(o.poll, pollInterval)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return o
}

// Executor owns one folder of copies under one agreement. It is safe for concurrent use, and a slow collector never
// delays cleanup.
type Executor struct {
	// agreement and terms are nil if the executor is degraded, and reporter may be.
	agreement     *agent.Agreement
	terms         *rules.Agreement
	reporter      agent.Reporter
	degradedCause error
	// agreementDir is absolute. It holds the outbox of the reports that are not about a copy.
	agreementDir string

	options Options
	limits  limits
	// maxReportBytes bounds the journal bytes that one report takes.
	maxReportBytes int64
	// reached is told of each step after which a crash leaves something different.
	reached func(step string)
	// announce tells a workspace's keeper that the folder needs work at another time.
	announce func()
	running  atomic.Int32 // calls of Run

	mu        sync.Mutex
	folder    *folder
	journal   *journal.Journal
	inventory *inventory.Inventory
	siblings  map[string]*siblings.Follower // the agreement's other custody folders
	shutOut   bool                          // the log says that another executor holds the folder
	// failure is why no operation can go on: errClosed, or a damaged journal.
	failure error
}

// Open takes over the custody folder dir, which by default it creates if need be, and checks every copy on disk against
// the journal. It does not use the network. The agreement must be for storage, with no action but retrieve and store
// and no purpose of training a model.
func Open(dir string, agreement *agent.Agreement, options Options) (*Executor, error) {
	if agreement == nil || sealed.Open(agreement) == nil {
		return nil, errors.New("custody needs an agreement that an agent.Client has accepted or opened")
	}
	terms := sealed.Open(agreement)
	if err := CheckScope(agreement.Details().Terms); err != nil {
		return nil, err
	}
	reportSeconds, _ := terms.Due() // every storage agreement has one
	e := newExecutor(journal.NewSchedule(&terms.Offer.Body, terms.Receipt, reportSeconds), options)
	e.agreement, e.terms, e.reporter = agreement, terms, agreement
	var err error
	e.maxReportBytes, err = e.measureReport()
	if err != nil {
		return nil, err
	}
	if err := e.takeOver(Place{agreement.Dir(), dir}); err != nil {
		return nil, err
	}
	// A full disk must not hinder a deletion, so only a new copy insists on this.
	siblings.Register(e.agreementDir, e.folder.dir)
	return e, nil
}

func newExecutor(s journal.Schedule, options Options) *Executor {
	return &Executor{
		options: options.withDefaults(), limits: standardLimits, maxReportBytes: unmeasuredReport,
		reached: func(string) {}, inventory: inventory.New(s), siblings: map[string]*siblings.Follower{},
	}
}

func (e *Executor) takeOver(place Place) (err error) {
	e.agreementDir, err = files.Resolve(place.Agreement)
	if err != nil {
		// The agreement's folder may be lost, which stops no deletion.
		e.agreementDir = place.Agreement
	}
	e.folder, err = openFolder(place.Dir(), e.options.MustExist, e.degradedCause != nil)
	if err != nil {
		return err
	}
	e.announce = func() { workspace.Announce(filepath.Dir(e.folder.dir)) }
	err = e.load()
	// A degraded executor only ends copies, and checks each when it does.
	if err == nil && e.degradedCause == nil {
		err = e.resume()
	}
	if err != nil {
		return errors.Join(err, e.closeFiles())
	}
	return nil
}

func (e *Executor) takesTurns() bool { return e.options.TakeTurns > 0 }

func (e *Executor) load() (err error) {
	if err := e.acquire(); err != nil {
		return err
	}
	if e.takesTurns() {
		defer e.folder.lock.Unlock()
	}
	e.journal, err = e.folder.openJournal(e.inventory.Schedule.Header())
	if err != nil {
		return err
	}
	if err := e.journal.CatchUp(e.inventory.Apply); err != nil {
		return err
	}
	if e.degradedCause == nil {
		if err := e.inventory.Schedule.Save(e.folder.dir); err != nil {
			return err
		}
	}
	e.recallRemovals()
	if err := e.readRemovalMarks(); err != nil {
		return err
	}
	// An intent precedes every file, so for any other the journal has lost records, or the file is someone else's.
	ids, err := idsIn(e.folder.dir, copySuffix)
	for _, id := range ids {
		if name := string(id) + copySuffix; e.inventory.ByID[id] == nil {
			e.folder.unknown = append(e.folder.unknown, name)
			e.options.Log.Warn(
				"the journal does not know this file, so only a purge deletes it, and it blocks new copies",
				"file", e.folder.path(name))
		}
	}
	return err
}

// acquire takes the folder's lock. It logs that it is shut out as soon as it has waited longer than a turn should take.
func (e *Executor) acquire() error {
	brief := min(e.options.TakeTurns, pollInterval)
	err := e.folder.acquire(e.options.Context, brief)
	if errors.Is(err, ErrBusy) && e.takesTurns() {
		if !e.shutOut {
			e.options.Log.Warn("another executor holds the folder; this one deletes and sends nothing until it lets go",
				"dir", e.folder.dir)
		}
		e.shutOut, err = true, e.folder.acquire(e.options.Context, e.options.TakeTurns-brief)
	}
	if err == nil && e.shutOut {
		e.shutOut = false
		e.options.Log.Info("the folder is free again", "dir", e.folder.dir)
	}
	return err
}

// resume finds the files that were lost or altered while no one was looking. It reads them without the lock, so that it
// delays no other process's cleanup.
func (e *Executor) resume() error {
	for _, c := range slices.Clone(e.inventory.Open) {
		if !c.IsActive() {
			continue
		}
		if doubt, _ := e.folder.inspect(c, nil); doubt == "" {
			continue
		}
		err := e.turn(func() error {
			if !c.IsActive() {
				return nil
			}
			return e.confirm(c, nil)
		})
		if err != nil && !errors.Is(err, ErrUncertain) {
			return err
		}
	}
	return nil
}

// turn runs one operation as the folder's only owner, with the inventory up to date.
func (e *Executor) turn(operation func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure != nil {
		return e.failure
	}
	if e.takesTurns() {
		if err := e.acquire(); err != nil {
			return err
		}
		defer e.folder.lock.Unlock()
	}
	e.failure = e.journal.CatchUp(e.inventory.Apply)
	if e.failure != nil {
		return e.failure
	}
	e.recallRemovals()
	return operation()
}

// commit makes records durable, and then applies them to the inventory.
func (e *Executor) commit(records ...journal.Record) error {
	if err := e.journal.Append(records...); err != nil {
		return err
	}
	var errs []error
	for _, r := range records {
		errs = append(errs, e.inventory.Apply(&r))
		if r.Op != journal.Acknowledged && r.Op != journal.Deleting {
			e.announce()
		}
		e.reached(string(r.Op))
	}
	return errors.Join(errs...)
}

// record commits what has happened to a copy, with any reports that were signed for it.
func (e *Executor) record(op journal.Op, c *inventory.Copy, at time.Time, reports ...journal.Report) error {
	return e.commit(journal.Record{Op: op, Copy: c.ID, At: at, Reports: reports})
}

func (e *Executor) now() time.Time { return e.options.clock.now() }

// deletionTime is the time with which deadlines are compared. The caller holds the lock.
func (e *Executor) deletionTime() time.Time { return e.options.clock.deletionTime(e.inventory.Open) }

// Close releases every memory copy and gives up the folder. Disk copies stay, and so do reports that wait: open the
// folder again before any of them is due. Calling it again does nothing.
func (e *Executor) Close() error {
	var err error
	if !e.takesTurns() {
		err = e.turn(func() error {
			var errs []error
			for _, c := range slices.Clone(e.inventory.Open) {
				if c.Memory != nil || c.OwesEnd && !c.Unsigned {
					errs = append(errs, e.release(c))
				}
			}
			return errors.Join(errs...)
		})
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure == errClosed {
		return nil
	}
	e.failure = errClosed
	// Bytes must not outlive their owner, even if their end could not be recorded.
	for _, c := range e.inventory.Open {
		c.Zero()
	}
	return errors.Join(err, e.closeFiles())
}

func (e *Executor) closeFiles() error {
	var err error
	if e.journal != nil {
		err = e.journal.Close()
	}
	for _, sibling := range e.siblings {
		sibling.Close()
	}
	return errors.Join(err, e.folder.lock.Close(), e.folder.root.Close())
}

// failed returns why no operation can go on, or nil.
func (e *Executor) failed() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failure
}
