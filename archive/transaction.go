package archive

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/archive/internal/shelf"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// transaction is one write. All that it stores is kept, or none of it.
type transaction struct {
	record.Writer
	ctx     context.Context
	stock   *shelf.Stocker
	version int64

	// thorough says to believe no stored copy unseen, and to end with a search for damage.
	thorough bool
	// mended says that a snapshot had to be repaired, so more may be damaged.
	mended    bool
	added     bool
	reindexed bool
	// recordedLoss says that missing stamps were set aside.
	recordedLoss bool
	// end is the chain's last link, once the chain is known to be whole.
	end *record.Link

	scarred      bool
	asidesSeen   int
	unsummarised []wire.Digest // nil until they are needed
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

func (a *Archive) write(ctx context.Context, options record.WriteOptions, change func(*transaction) error) (outcome record.Outcome, err error) {
	if !a.writable {
		return outcome, errReadOnly
	}
	err = a.home.Write(ctx, options, func(w record.Writer) error {
		t := &transaction{Writer: w, ctx: ctx, stock: shelf.NewStocker(w), version: a.derivation}
		if err := change(t); err != nil {
			return err
		}
		if err := t.finish(); err != nil {
			return err
		}
		outcome = w.Outcome()
		outcome.Mended = outcome.Mended || t.recordedLoss
		return nil
	})
	if err != nil {
		outcome = record.Outcome{}
	}
	if errors.Is(err, errNothingToAdd) {
		return outcome, nil
	}
	return outcome, err
}

// repair comes first, since an index may be what is damaged.
func (t *transaction) repair() error {
	t.thorough = true
	return t.Mend()
}

func (t *transaction) finish() error {
	if t.mended || t.thorough || len(t.Damage()) > 0 {
		if err := t.mend(); err != nil {
			return err
		}
	}
	if !t.Outcome().Upgraded {
		return nil
	}
	if !t.added && !t.mended && !t.thorough && !t.Outcome().Mended {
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
			if !newest.Brief() {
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
func (t *transaction) complete(brief *record.Summary, verifying *verifying, relatives []*record.Summary) error {
	d, err := verifying.derivationOf(t.stock.Shelf, brief.Snapshot)
	if wire.IsVerdict(err) {
		return nil
	}
	if err != nil {
		return err
	}
	log, err := t.Log(brief.Subject)
	if err != nil || !d.agrees(brief, log.Live(brief.LastDetail)) {
		return err
	}
	found, uncompared, err := divergences(t.stock.Shelf, relatives, nil)
	if err != nil {
		return err
	}
	if err := t.Replace(brief); err != nil {
		return err
	}
	return t.appendSummary(d, brief.Link, log, len(found)+len(uncompared) > 0, wire.Digest{})
}
