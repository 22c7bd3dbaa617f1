package archive

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// CopyOptions adds to what [Archive.Copy] does. The zero value is ready.
type CopyOptions struct {
	// KeepUntrusted also takes the snapshots that are intact, but that the trust file refuses.
	KeepUntrusted bool
	// ReferenceCrypto is as in [verify.Options].
	ReferenceCrypto bool
	// Known is as in [CheckOptions], for forks and rollbacks alone.
	Known []string
}

// Copied is the result of [Archive.Copy].
type Copied struct {
	Added     int `json:"added"`
	Already   int `json:"already"`   // snapshots that the other archive had
	Untrusted int `json:"untrusted"` // among the added
	Departing int `json:"departing"` // among the added, those that fork from or roll back another
	Stamps    int `json:"stamps"`    // added
	// Merged says that the other archive had snapshots already.
	Merged bool `json:"merged"`
	// Divergences has the forks and rollbacks that the other archive did not show before.
	Divergences []CopiedDivergence `json:"divergences"`
	// Left has each snapshot that could not be taken whole.
	Left []Left `json:"left"`
	// Missing counts the imports of which the source has no trace but a gap in its chain.
	Missing int `json:"missing"`
	// Vanished says that the source has traces of stamps or last imports that are gone.
	Vanished bool `json:"vanished"`
	// Uncompared counts those added that damage in the other archive kept from being
	// compared with its snapshots. Repaired says that damage there was mended.
	Uncompared int  `json:"uncompared"`
	Repaired   bool `json:"repaired"`
	// Damage is what else was met in the source. It may have cost no snapshot.
	Damage verify.Faults `json:"damage"`

	FromHead string `json:"from_head"`
	ToHead   string `json:"to_head"`
	Upgraded bool   `json:"upgraded"` // the other archive was in format 1
}

// Complete reports whether the other archive now has all that the source should
// have, and each was compared with its history.
func (c *Copied) Complete() bool { return len(c.Left)+c.Missing+c.Uncompared == 0 && !c.Vanished }

// Left is a snapshot that a copy could not take, or took without one of its stamps.
type Left struct {
	SnapshotID string        `json:"snapshot_id"`
	Status     Status        `json:"status"` // damaged or untrusted
	Faults     verify.Faults `json:"faults"`
}

// Copy verifies and adds to another archive what it lacks of this one, in this
// one's order, so that a new archive ends with the same head. It carries on after
// damage. After an error the other archive has some of the snapshots, each whole.
func (a *Archive) Copy(ctx context.Context, to *Archive, roots *trust.Roots, options CopyOptions) (*Copied, error) {
	k, err := a.newCheck(ctx, roots, CheckOptions{ReferenceCrypto: options.ReferenceCrypto, Known: options.Known})
	if err != nil {
		return nil, err
	}
	c := &copying{
		check: k, to: to, keepUntrusted: options.KeepUntrusted, files: blobs.New(k.rows),
		passed: map[int64]Status{}, departing: map[int64]bool{}, lineages: map[string]sizedLineage{},
	}
	if _, err := to.Create(ctx); err != nil {
		return nil, err
	}
	c.target, err = to.read(ctx, storage.ReadOptions{})
	if err != nil {
		return nil, err
	}
	before, _, err := c.target.Last()
	if err != nil {
		return nil, err
	}
	c.Merged = before.Number > 0
	if err := c.verifyWhatIsLacking(); err != nil {
		return nil, err
	}
	if err := c.takeAll(); err != nil {
		return nil, err
	}
	if err := c.noteUnlisted(); err != nil {
		return nil, err
	}
	written, err := to.read(ctx, storage.ReadOptions{})
	if err != nil {
		return nil, err
	}
	if err := c.noteDivergences(written, before.Number); err != nil {
		return nil, err
	}
	last, _, err := written.Last()
	c.ToHead = last.Head().String()
	c.Damage = capped(append(c.Damage, k.rows.Damage()...))
	return &c.Copied, err
}

type copying struct {
	*check
	Copied
	to            *Archive
	target        storage.Reader // as it was at the start
	keepUntrusted bool
	files         *blobs.Store
	// passed has, by import, the snapshots whose evidence and derived rows were both verified.
	passed map[int64]Status
	// departing has the subjects of the added snapshots that fork from or roll back another.
	departing map[int64]bool

	lineages     map[string]sizedLineage
	lineageBytes int64

	waiting []*incoming
	weight  int64
}

// verifyWhatIsLacking goes by family, not in the chain's order, so that each line is verified once.
func (c *copying) verifyWhatIsLacking() error {
	inspection, err := c.rows.Inspect(storage.Thorough)
	if err != nil {
		return err
	}
	c.Damage = inspection.Faults
	c.Vanished = inspection.WritesLost
	if err := c.noteLostStamps(); err != nil {
		return err
	}
	c.check.report.Imports = math.MaxInt
	if err := c.checkStamps(); err != nil {
		return err
	}
	all, err := families(c.rows)
	if err != nil {
		return err
	}
	c.only = c.canRepeat
	c.options.Each = func(result Checked) error {
		if !result.Outdated && (result.Status == StatusSound || result.Status == StatusUntrusted && c.keepUntrusted) {
			c.passed[result.Recorded.Import] = result.Status
		}
		return nil
	}
	return c.checkFamilies(all)
}

// canRepeat reports whether the other archive lacks a snapshot whose rows it could
// take over. It leaves an error for the second asking to meet.
func (c *copying) canRepeat(summary *storage.Summary) bool {
	entry, _ := c.target.Entry(summary.Snapshot)
	return len(entry.Faults()) > 0 && !summary.IsLegacy()
}

// takeAll puts a snapshot that has lost both its rows back in its place, if the chain shows that.
func (c *copying) takeAll() error {
	restored, rest, err := c.lostLinks()
	if err != nil {
		return err
	}
	var walk chainWalk
	step := func(entry storage.Entry) error {
		c.Missing += int(max(entry.Number-walk.last.Number-1, 0))
		walk.step(entry.Link)
		return c.take(entry)
	}
	takeRestoredBefore := func(number int64) error {
		for ; len(restored) > 0 && restored[0].Number < number; restored = restored[1:] {
			if err := step(storage.Entry{Link: restored[0]}); err != nil {
				return err
			}
		}
		return nil
	}
	err = eachEntry(c.rows, 1, func(entry storage.Entry) error {
		if err := takeRestoredBefore(entry.Number); err != nil {
			return err
		}
		return step(entry)
	})
	if err != nil {
		return err
	}
	if err := takeRestoredBefore(math.MaxInt64); err != nil {
		return err
	}
	c.FromHead = walk.last.Head().String()
	c.Damage = append(c.Damage, walk.faults...)
	c.Missing = max(c.Missing-len(rest), 0)
	for _, id := range rest {
		if err := c.take(storage.Entry{Link: storage.Link{Snapshot: id}}); err != nil {
			return err
		}
	}
	return c.commit()
}

func (c *copying) take(entry storage.Entry) error {
	there, err := c.target.Entry(entry.Snapshot)
	if err != nil {
		return err
	}
	var in *incoming
	if len(there.Faults()) == 0 {
		c.Already++
		in, err = c.newStampsOf(entry.Link, there.Number)
	} else {
		in, err = c.snapshotOf(entry)
	}
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		c.leave(entry.Snapshot, faults)
		return nil
	}
	if err != nil || in == nil {
		return err
	}
	c.waiting = append(c.waiting, in)
	if in.derivation != nil {
		c.weight += in.Unresolved + in.Findings + in.Gaps + in.Copies
	}
	const maxItems = 100_000
	if len(c.waiting) < batchBundles && c.weight < maxItems {
		return nil
	}
	return c.commit()
}

func (c *copying) leave(id wire.Digest, faults wire.Faults) {
	status := StatusUntrusted
	if faults[0].Code == storage.Damaged {
		status = StatusDamaged
	}
	c.Left = append(c.Left, Left{SnapshotID: id.String(), Status: status, Faults: capped(faults)})
}

func (c *copying) commit() error {
	if len(c.waiting) == 0 {
		return nil
	}
	var results []Imported
	options := storage.WriteOptions{Large: slices.ContainsFunc(c.waiting, (*incoming).isLarge)}
	outcome, err := c.to.write(c.ctx, options, func(t *transaction) error {
		results = make([]Imported, len(c.waiting))
		for i, in := range c.waiting {
			if err := t.storeCopied(in, &results[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, result := range results {
		c.Stamps += result.Stamps
		c.Uncompared += min(result.Uncompared, 1)
		c.Repaired = c.Repaired || result.Repaired || outcome.Repaired
		if c.waiting[i].derivation != nil {
			c.Added++
		}
		if len(result.Divergences) > 0 {
			c.Departing++
			c.departing[c.waiting[i].subject.ID] = true
		}
	}
	c.waiting, c.weight = nil, 0
	c.Upgraded = c.Upgraded || outcome.Upgraded
	if outcome.Upgraded { // the old reader's tables are gone
		c.target, err = c.to.read(c.ctx, storage.ReadOptions{})
	}
	return err
}

// storeCopied takes one without a derivation for its stamps alone.
func (t *transaction) storeCopied(in *incoming, result *Imported) error {
	if in.derivation != nil {
		return t.store(in, nil, result)
	}
	entry, err := t.Entry(in.id)
	if err != nil {
		return err
	}
	result.Repaired, err = t.storeStamps(entry.Link, in.stamps, &result.Stamps)
	t.repaired = t.repaired || result.Repaired
	return err
}
