// Package audit runs one night of an auditor's archive with one call, [Run]. It keeps a small
// state in a folder, by which the next night notices what the archive has lost.
//
// A night that passes shows that the archive has all that it had, that what was verified is
// intact, and that no case is open. It does not show that any report is true.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// DefaultRota has a week of nights verify every snapshot.
const DefaultRota = 7

// Options describes a night. The first four are required.
type Options struct {
	// Archive and Inbox are each a path, or s3://BUCKET/PREFIX.
	Archive, Inbox string
	// State is a folder. Keep it where nothing else that can write the archive can change it.
	State     string
	TrustFile string

	// Fetch refreshes every origin of the trust file first, with Client unless that is nil.
	Fetch  bool
	Client *http.Client
	// TSA stamps the snapshots that have no trusted stamp. If it is nil, none is stamped.
	TSA *stamp.Authority
	// Rota is the number of nights that between them verify all the old snapshots again.
	// Zero means [DefaultRota], and a negative number that only what is new is verified.
	Rota int

	// These three are as in [types.CaseOptions].
	Decisions []types.Decision
	MaxAge    time.Duration
	Kept      *verify.KeptRecords
}

// Run holds the archive against the kept head, imports the inbox, stamps, checks what is new
// and a share of the rest, and finds the open cases. With no state it creates the folder, and
// the archive if there is none. Two runs on one state take turns.
//
// A step that fails is in the result, and the later steps still run. An error means that ctx
// ended, or that the night could not start: the archive and the state are then unchanged.
// It is a [verify.Faults] if the archive lacks what the kept head commits to.
func Run(ctx context.Context, options Options) (*Result, error) {
	if options.Archive == "" || options.Inbox == "" || options.State == "" || options.TrustFile == "" {
		return nil, errors.New("audit: Archive, Inbox, State and TrustFile are required")
	}
	n := &night{Options: options, invalid: map[string]string{}}
	n.Rota = cmp.Or(n.Rota, DefaultRota)
	if err := n.readTrust(ctx); err != nil {
		return nil, err
	}
	var err error
	if n.state, err = openState(ctx, n.State); err != nil {
		return nil, err
	}
	defer n.state.close()
	if n.db, err = archive.OpenOrCreate(ctx, n.Archive); err != nil {
		return nil, err
	}
	defer n.db.Close()
	n.db = n.db.WithDecisions(n.Decisions)
	if err := n.holdHead(ctx); err != nil {
		return nil, err
	}
	for _, step := range []struct {
		name Step
		run  func(context.Context) error
	}{{Importing, n.importInbox}, {Stamping, n.stamp}, {Checking, n.check}, {Judging, n.findCases}} {
		if err := step.run(ctx); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			n.fail(step.name, "", err)
		}
	}
	return &n.result, nil
}

// night is one run.
type night struct {
	Options
	roots *trust.Roots
	state *state
	db    *archive.Archive
	// keptImports is the number of imports that the kept head commits to.
	keptImports int
	// stampsAreSound says that the stamping met no damage.
	stampsAreSound bool
	// refused counts the refused snapshots of the agreement being checked, and outlived those of
	// the agreements whose newest is accepted. The latter are no case, since no answer rests on them.
	refused, outlived int
	// invalid has the snapshot's id for each name in the inbox that has a fault.
	invalid map[string]string
	result  Result
}

func (n *night) fail(step Step, name string, err error) {
	n.result.Failures = append(n.result.Failures, Failure{step, name, err})
}

func (n *night) warn(format string, args ...any) {
	n.result.Warnings = append(n.result.Warnings, fmt.Sprintf(format, args...))
}

// holdHead comes before any write. An import could otherwise rebuild what was lost, and a stamp date it anew.
func (n *night) holdHead(ctx context.Context) (err error) {
	if n.state.head == "" {
		n.result.FirstNight = true
		n.result.Created, err = n.db.Create(ctx)
		return err
	}
	n.keptImports, err = n.db.CheckHead(ctx, n.state.head)
	hint := fmt.Sprintf("nothing was written; check the archive's name, or restore it from a backup. "+
		"To accept the loss, with the dates of its stamps, empty the folder %s", n.State)
	if errors.Is(err, archive.ErrAbsent) {
		const message = "the archive %s is gone or empty, though %s holds its head %s"
		return storage.Damage(hint, message, n.Archive, n.state.headPath, n.state.head)
	}
	if faults, isLost := errors.AsType[wire.Faults](err); isLost && faults[0].Hint != cases.HintUncovered {
		faults[0].Hint = hint
	}
	return err
}

// stamp skips the imports that an earlier night left all stamped, so that it costs only for what is new.
func (n *night) stamp(ctx context.Context) error {
	if n.TSA == nil {
		return nil
	}
	after := 0
	if n.state.stamped == stampedMark(n.state.head, n.roots) {
		after = n.keptImports
	}
	stamped, err := n.db.StampAfter(ctx, *n.TSA, n.roots, after)
	if stamped == nil {
		return err
	}
	n.result.Stamped, n.result.Upgraded = stamped, n.result.Upgraded || stamped.Upgraded
	n.stampsAreSound = err == nil // or the next night would not meet that damage again
	if stamped.Left > 0 {
		n.warn("one request stamps at most a million snapshots, so %s wait for the next night", text.Number(stamped.Left))
	}
	return err
}

// check moves the state on only if it could confirm all that it read. So a rerun reads the same, and fails again.
func (n *night) check(ctx context.Context) error {
	options := types.CheckOptions{
		Since: cmp.Or(n.state.head, wire.Digest{}.String()), Decisions: n.Decisions, Each: n.noteChecked,
	}
	if n.Rota > 0 {
		options.Part, options.Parts = n.state.partOf(n.Rota), n.Rota
	}
	report, err := n.db.Check(ctx, n.roots, options)
	if err != nil {
		return err
	}
	n.result.Checked = &Checked{Snapshots: report.Totals.Snapshots, Imports: report.Imports, Head: report.Head}
	if report.Partial {
		n.result.Checked.Part, n.result.Checked.Parts = options.Part, options.Parts
	}
	n.result.Checked.Whole = !report.Partial
	if n.outlived > 0 {
		n.warn("the trust file refuses %s, which later ones replace; `archive check` names them",
			text.Count(n.outlived, "old snapshot"))
	}
	if len(report.Faults) > 0 {
		return report.Faults
	}
	if report.NextHead() == "" || report.Totals.Unchecked > 0 {
		return nil
	}
	return n.moveOn(report, options.Part)
}

func (n *night) noteChecked(checked types.Checked) error {
	switch checked.Status {
	case types.StatusDamaged:
		n.fail(Checking, checked.SnapshotID, checked.Faults)
	case types.StatusUnchecked:
		n.fail(Checking, checked.SnapshotID,
			errors.New("a later release recorded other figures than this one gives; audit with that release"))
	case types.StatusUntrusted:
		if !checked.Known {
			n.refused++
		}
	}
	if checked.Newest {
		if checked.Status == types.StatusSound {
			n.outlived += n.refused
		}
		n.refused = 0
	}
	return nil
}

func (n *night) moveOn(report *types.Report, part int) error {
	n.state.head, n.state.stamped = report.Head, ""
	if s := n.result.Stamped; n.stampsAreSound && s.Already+s.Stamped+s.Discarded == report.Imports {
		n.state.stamped = stampedMark(report.Head, n.roots)
	}
	if report.Partial && part > 0 {
		n.state.lastPart = part
	}
	if err := n.state.save(); err != nil {
		return fmt.Errorf("the archive is intact, but its head could not be kept: %w", err)
	}
	return nil
}

func (n *night) findCases(ctx context.Context) (err error) {
	options := types.CaseOptions{Decisions: n.Decisions, MaxAge: n.MaxAge, Kept: n.Kept}
	n.result.Cases, err = n.db.Cases(ctx, n.roots, types.Filter{}, options)
	if err != nil {
		return err
	}
	n.excuse(n.result.Cases.Excused)
	if n.Kept != nil && !n.result.Cases.Kept.Applied() {
		return errors.New("no kept record is of a trusted service, so omissions were not checked; " +
			"see that it is the right file, and not empty")
	}
	return nil
}
