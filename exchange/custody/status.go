package custody

import (
	"cmp"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/siblings"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Medium is where a copy is held.
type Medium string

const (
	// Disk is a file in the custody folder, which outlives the executor.
	Disk = Medium(wire.Disk)
	// Memory is a buffer of the executor's own, which ends with it.
	Memory = Medium(wire.Memory)
)

// State is the stage that a copy has reached.
type State string

const (
	// Active means that it is held, and its write and start are signed.
	Active State = "active"
	// Ended means that it was removed, and its end is signed.
	Ended State = "ended"
	// Uncertain means that nothing more can be claimed of it until it is settled.
	Uncertain State = "uncertain"
	// Settled means that it is out of the folder, with no end report. Bytes that were moved or linked elsewhere are
	// still there, and are the operator's to delete.
	Settled State = "settled"
)

// Doubt is why a copy is, or was, uncertain.
type Doubt string

// The doubts. A file is exposed if it is whole, but open to other users.
const (
	WriteUnfinished  Doubt = inventory.WriteUnfinished
	DeleteUnfinished Doubt = inventory.DeleteUnfinished
	EndUnsigned      Doubt = inventory.EndUnsigned
	MemoryLost       Doubt = inventory.MemoryLost
	FileLost         Doubt = "file_lost"
	FileAltered      Doubt = "file_altered"
	FileUnreadable   Doubt = "file_unreadable"
	FileLinked       Doubt = "file_linked"
	FileExposed      Doubt = "file_exposed"
)

// Copy describes one copy at one moment. A time is zero until it has happened.
type Copy struct {
	ID            string `json:"copy_id"`
	ParentID      string `json:"parent_id,omitzero"`
	Depth         int    `json:"depth"` // 1 for a root
	Medium        Medium `json:"medium"`
	State         State  `json:"state"`
	Doubt         Doubt  `json:"doubt,omitzero"`
	Bytes         int64  `json:"bytes"`
	ContentDigest string `json:"content_digest"`
	// Elsewhere says that it was registered, and is not in the folder.
	Elsewhere bool `json:"elsewhere,omitzero"`
	// WriteEventID is the subject of an auditor's findings about this copy.
	WriteEventID string `json:"write_event_id,omitzero"`

	AcquiredAt time.Time `json:"acquired_at"`
	Deadline   time.Time `json:"deadline"`
	WrittenAt  time.Time `json:"written_at,omitzero"`
	// RemovedAt is the clock's own reading, and EndedAt the whole second reported.
	RemovedAt time.Time `json:"removed_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`

	MissedCheckpoints int64 `json:"missed_checkpoints"`
	// RetentionOverdue says that it was not known to be out of custody by its deadline.
	RetentionOverdue bool `json:"retention_overdue"`
	// EndMissing says that its write was reported and it was removed with no end, which an auditor flags after its
	// deadline.
	EndMissing bool `json:"end_missing"`
}

func stateOf(c *inventory.Copy) State {
	switch {
	case c.Ended:
		return Ended
	case c.Settled:
		return Settled
	case c.IsActive():
		return Active
	}
	return Uncertain
}

func describe(c *inventory.Copy, now time.Time) Copy {
	described := Copy{
		ID: string(c.ID), ParentID: string(c.Parent), Depth: c.Depth, Medium: Medium(c.Medium), State: stateOf(c),
		Doubt: Doubt(c.Doubt()),
		Bytes: int64(c.Bytes), ContentDigest: c.ContentDigest.String(), WriteEventID: string(c.Write.EventID),
		Elsewhere: c.Elsewhere != nil, AcquiredAt: c.AcquiredAt, Deadline: c.Deadline.Std(), WrittenAt: c.WrittenAt,
		RemovedAt:         c.RemovedAt,
		MissedCheckpoints: c.MissedDays,
		RetentionOverdue: cmp.Or(c.RemovedAt, now).After(c.Deadline.Std()) ||
			max(c.EndedAt, c.EarliestEnd) > c.Deadline,
		EndMissing: c.Written && !c.Ended && !c.RemovedAt.IsZero(),
	}
	switch described.State {
	case Ended:
		described.EndedAt = c.EndedAt.Std()
	case Active:
		described.MissedCheckpoints += c.SkippedDays(wire.TimeOf(now))
	}
	return described
}

// Status is all that an executor knows.
type Status struct {
	Copies  []Copy  `json:"copies"` // oldest first
	Reports Reports `json:"reports"`
	// Blocked says why new copies are refused, if they are: uncertain_custody until it is settled, reports_overdue,
	// unknown_files, and for good reports_late or checkpoints_missed.
	Blocked []string `json:"blocked"`
	// BlockedBy says which of those reasons come from another custody folder of the agreement.
	BlockedBy []Block `json:"blocked_by,omitempty"`
	// UnknownFiles are named like copies, but are not in the journal. Only [Keeper.Purge] deletes them.
	UnknownFiles []string `json:"unknown_files,omitempty"`
}

// Block is a reason for refusing new copies, and the custody folder that has it.
type Block struct {
	Dir    string `json:"custody_dir"`
	Reason string `json:"reason"`
}

// Flagged reports whether new copies are blocked, a report is overdue, or any copy was kept past its deadline or removed
// with no end report.
func (s Status) Flagged() bool {
	return len(s.Blocked) > 0 || s.Reports.Overdue > 0 ||
		slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.RetentionOverdue || c.EndMissing })
}

// Newest returns the active copy in the folder whose content was stored last. A child is only as new as its root.
func (s Status) Newest() (newest Copy, found bool) {
	rootOrder := map[string]int{}
	for i, c := range s.Copies {
		rootOrder[c.ID] = i
		if c.ParentID != "" {
			rootOrder[c.ID] = rootOrder[c.ParentID]
		}
		if c.State == Active && !c.Elsewhere && rootOrder[c.ID] >= rootOrder[newest.ID] {
			newest, found = c, true
		}
	}
	return newest, found
}

// Reports counts reports. Pending and Overdue take in every report of the agreement that waits, a retrieval's too;
// Acknowledged and Late are of the copies' reports.
type Reports struct {
	Acknowledged int `json:"acknowledged"`
	Late         int `json:"late"` // acknowledged, but after their deadline
	Pending      int `json:"pending"`
	Overdue      int `json:"overdue"` // pending, and past their deadline
	// HeldUntil is the earliest time of a pending report that the clock has not reached, and so may not be sent yet.
	HeldUntil time.Time `json:"held_until,omitzero"`
}

// CountOutbox counts the reports that wait in an agreement's folder, apart from those of its copies.
func CountOutbox(agreementDir string, now time.Time) (reports Reports, err error) {
	waiting, err := agent.Outbox(agreementDir)
	for _, unsent := range waiting {
		if unsent.UnderWay {
			continue
		}
		reports.Pending++
		if !unsent.Due.IsZero() && !now.Before(unsent.Due) {
			reports.Overdue++
		}
	}
	return reports, err
}

// Status describes every copy and the outbox. It neither ticks nor uses the network.
func (e *Executor) Status() (Status, error) {
	status, err := e.ownStatus()
	if err != nil {
		return status, err
	}
	others, err := CountOutbox(e.agreementDir, e.now())
	status.Reports.Pending += others.Pending
	status.Reports.Overdue += others.Overdue
	// A degraded executor has said already that the agreement's folder cannot be read.
	if e.degradedCause != nil {
		return status, nil
	}
	return status, err
}

// ownStatus is Status with only the journal's reports.
func (e *Executor) ownStatus() (status Status, err error) {
	err = e.turn(func() error {
		now := e.now()
		second := wire.TimeOf(now)
		reports := Reports{
			Acknowledged: e.inventory.Reports - e.inventory.Pending(), Late: e.inventory.Late,
			Pending: e.inventory.Pending(),
		}
		for report := range e.inventory.Outbox() {
			switch at := report.OccurredAt; {
			case second > at.Add(e.inventory.Schedule.ReportSeconds):
				reports.Overdue++
			case at > second && (reports.HeldUntil.IsZero() || at.Std().Before(reports.HeldUntil)):
				reports.HeldUntil = at.Std()
			}
		}
		status = Status{Reports: reports, Blocked: e.blockReasons(second), UnknownFiles: e.folder.unknownFiles()}
		status.BlockedBy = e.blocksElsewhere(second)
		for _, block := range status.BlockedBy {
			if !slices.Contains(status.Blocked, block.Reason) {
				status.Blocked = append(status.Blocked, block.Reason)
			}
		}
		for _, c := range e.inventory.Copies {
			status.Copies = append(status.Copies, describe(c, now))
		}
		return nil
	})
	return status, err
}

func (e *Executor) blockReasons(now wire.Time) []string {
	return e.inventory.BlockReasons(now, len(e.folder.unknownFiles()) > 0)
}

// blocksElsewhere returns the reasons of each other custody folder of the agreement that blocks new copies. One whose
// journal is lost or damaged blocks nothing, since a new folder is the only way on from that. The caller has a turn.
func (e *Executor) blocksElsewhere(now wire.Time) (blocks []Block) {
	for _, dir := range siblings.Of(e.agreementDir, e.folder.dir) {
		if e.siblings[dir] == nil {
			sibling, err := siblings.Follow(dir, e.inventory.Schedule)
			if err != nil {
				continue
			}
			e.siblings[dir] = sibling
		}
		reasons, err := e.siblings[dir].BlockReasons(now)
		if err != nil {
			e.siblings[dir].Close()
			delete(e.siblings, dir)
		}
		for _, reason := range reasons {
			blocks = append(blocks, Block{dir, reason})
		}
	}
	return blocks
}
