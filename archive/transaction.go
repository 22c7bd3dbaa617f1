package archive

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// transaction is one write. All that it stores is kept, or none of it.
type transaction struct {
	storage.Writer
	ctx     context.Context
	stock   *blobs.Writer
	version int64

	// thorough says to believe no stored copy unseen, and to end with a search for damage.
	thorough bool
	// repaired says that a snapshot had to be repaired, so more may be damaged.
	repaired  bool
	added     bool
	reindexed bool
	// recordedLoss says that missing stamps were set aside.
	recordedLoss bool
	// end is the chain's last link, once the chain is known to be whole.
	end *storage.Link

	scarred        bool
	tombstonesSeen int
	unsummarised   []wire.Digest // nil until they are needed
}

var errReadOnly = errors.New("archive: an archive from Open is read-only; use OpenOrCreate")

// errNothingToAdd ends a write that would only have upgraded the archive.
var errNothingToAdd = errors.New("nothing to add")

// largeSnapshotBytes pack into about as much as a home's cache holds.
const largeSnapshotBytes = 128 << 20

func (in *incoming) isLarge() bool {
	return in.manifest != nil && bytesListed(in.manifest) > largeSnapshotBytes
}

func bytesListed(manifest *wire.Manifest) (total int64) {
	for _, listed := range manifest.Members {
		total += int64(listed.Bytes)
	}
	return total
}

func (a *Archive) write(ctx context.Context, options storage.WriteOptions, change func(*transaction) error) (outcome storage.Outcome, err error) {
	if !a.writable {
		return outcome, errReadOnly
	}
	err = a.backend.Write(ctx, options, func(w storage.Writer) error {
		t := &transaction{Writer: w, ctx: ctx, stock: blobs.NewWriter(w), version: a.derivation}
		if err := change(t); err != nil {
			return err
		}
		if err := t.finish(); err != nil {
			return err
		}
		outcome = w.Outcome()
		outcome.Repaired = outcome.Repaired || t.recordedLoss
		return nil
	})
	if err != nil {
		outcome = storage.Outcome{}
	}
	if errors.Is(err, errNothingToAdd) {
		return outcome, nil
	}
	return outcome, err
}

// repair comes first, since an index may be what is damaged.
func (t *transaction) repair() error {
	t.thorough = true
	return t.Repair()
}

func (t *transaction) finish() error {
	if t.repaired || t.thorough || len(t.Damage()) > 0 {
		if err := t.finishRepair(); err != nil {
			return err
		}
	}
	if !t.Outcome().Upgraded {
		return nil
	}
	if !t.added && !t.repaired && !t.thorough && !t.Outcome().Repaired {
		return errNothingToAdd
	}
	return t.completeNewest()
}

// completeNewest gives each agreement's newest snapshot the rows that format 1
// lacked, so that no later question has to verify it again.
func (t *transaction) completeNewest() error {
	verifying := newVerifying(t.ctx, nil, false)
	return eachFamily(t, func(f *family) error {
		summaries, err := f.summaries(t)
		if err != nil {
			return err
		}
		for _, newest := range f.newestOfEach(summaries) {
			if !newest.IsLegacy() {
				continue
			}
			if err := t.complete(newest, verifying, summaries); err != nil {
				return err
			}
		}
		return nil
	})
}

// complete leaves a damaged snapshot as it is, for a check to name.
func (t *transaction) complete(brief *storage.Summary, verifying *verifying, relatives []*storage.Summary) error {
	d, err := verifying.derivationOf(t.stock.Store, brief.Snapshot)
	if wire.IsVerdict(err) {
		return nil
	}
	if err != nil {
		return err
	}
	log, err := t.Log(brief.AgreementRow)
	if err != nil || !d.agrees(brief, log.Live(brief.LastDetail)) {
		return err
	}
	found, uncompared, err := divergences(t.stock.Store, relatives, nil)
	if err != nil {
		return err
	}
	if err := t.Replace(brief); err != nil {
		return err
	}
	return t.appendSummary(d, brief.Link, log, len(found)+len(uncompared) > 0, wire.Digest{})
}
